//! What a rerun has taken from the earlier task, and why it has not taken the rest.

use std::collections::{BTreeMap, HashMap, HashSet};

use llm_do_ui_adapter::{
    ResultSource, RunId, StepId, TokenUsage, UiAgentEvent, UiEvent, UiPayload,
};

use crate::preview::{counted, one_line, usage_words};

/// The most reasons, or tools, that a display names. A wide tree may have one for each agent.
pub const MAX_NAMED: usize = 10;
const NAME_COLUMNS: usize = 64;
const REASON_COLUMNS: usize = 300;

/// The word that marks a call which was not executed.
pub fn source_word(source: ResultSource) -> &'static str {
    match source {
        ResultSource::Given => "given",
        _ => "recorded",
    }
}

/// Such as `2 replies`.
pub fn replies(count: u64) -> String {
    format!("{count} {}", if count == 1 { "reply" } else { "replies" })
}

/// How many calls there were of each tool.
#[derive(Clone, Debug, Default)]
struct Calls(BTreeMap<String, u64>);

impl Calls {
    fn add(&mut self, tool: &str) {
        *self.0.entry(one_line(tool, NAME_COLUMNS)).or_default() += 1;
    }

    /// Such as `2 calls of send_mail, 1 call of pay`. `None` if there were none.
    fn words(&self) -> Option<String> {
        let named = self.0.iter().take(MAX_NAMED);
        let mut parts: Vec<_> =
            named.map(|(tool, &count)| format!("{} of {tool}", counted(count, "call"))).collect();
        let others: u64 = self.0.values().skip(MAX_NAMED).sum();
        parts.extend((others > 0).then(|| format!("and {}", counted(others, "more call"))));
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

/// The reuse in a run, or in the runs of one task. All text that it gives is clean.
#[derive(Clone, Debug, Default)]
pub struct Reuse {
    of: Option<RunId>,
    replies: u64,
    saved: TokenUsage,
    recorded: Calls,
    /// Those of the recorded results that are errors.
    recorded_errors: Calls,
    given: Calls,
    /// The steps whose recorded result is yet to come.
    awaited: HashSet<StepId>,
    /// Each reason's place in the order in which they first came, and how often it has come.
    reasons: HashMap<String, (usize, u64)>,
}

impl Reuse {
    /// Takes the next event.
    pub fn apply(&mut self, event: &UiEvent) {
        match &event.payload {
            UiPayload::Status(update) if update.rerun_of.is_some() => {
                self.of.clone_from(&update.rerun_of);
            }
            UiPayload::Agent(update) => self.apply_agent(&update.event),
            _ => {}
        }
    }

    fn apply_agent(&mut self, event: &UiAgentEvent) {
        match event {
            UiAgentEvent::ReplyReused { saved, .. } => {
                if self.replies == 0 {
                    self.saved = *saved;
                } else {
                    crate::tally::add_usage(&mut self.saved, saved);
                }
                self.replies += 1;
            }
            UiAgentEvent::CallReused { tool, source: ResultSource::Given, .. } => {
                self.given.add(tool);
            }
            UiAgentEvent::CallReused { step_id, tool, .. } => {
                self.recorded.add(tool);
                self.awaited.insert(*step_id);
            }
            UiAgentEvent::ToolResult { step_id, tool, is_error, failed_command, .. } => {
                let is_recorded = self.awaited.remove(step_id);
                if is_recorded && *is_error && failed_command.is_none() {
                    self.recorded_errors.add(tool);
                }
            }
            UiAgentEvent::NotReused { reason, .. } => {
                let next = self.reasons.len();
                self.reasons.entry(reason.clone()).or_insert((next, 0)).1 += 1;
            }
            _ => {}
        }
    }

    /// The run that is rerun.
    pub fn of(&self) -> Option<&RunId> {
        self.of.as_ref()
    }

    /// Whether `reason` has come once so far, and is among the first [`MAX_NAMED`].
    pub fn is_news(&self, reason: &str) -> bool {
        self.reasons.get(reason).is_some_and(|&(place, count)| count == 1 && place < MAX_NAMED)
    }

    /// How many reasons have come after the first [`MAX_NAMED`].
    pub fn unnamed_reasons(&self) -> usize {
        self.reasons.len().saturating_sub(MAX_NAMED)
    }

    /// The first `most` reasons, each with how often it has come, and then a count of the others.
    pub fn reasons(&self, most: usize) -> Vec<String> {
        let mut named: Vec<_> = self.reasons.iter().filter(|(_, (at, _))| *at < most).collect();
        named.sort_by_key(|(_, (place, _))| *place);
        let line = |(reason, &(_, count)): (&String, &(usize, u64))| {
            let times = if count > 1 { format!(" ({count} times)") } else { String::new() };
            one_line(reason, REASON_COLUMNS) + &times
        };
        let others = (self.reasons.len() - named.len()) as u64;
        let others = (others > 0).then(|| format!("and {}", counted(others, "more reason")));
        named.into_iter().map(line).chain(others).collect()
    }

    /// What reuse has saved, and which calls were not made. It is empty unless this is a rerun.
    /// `repeater` names the flag or the control that has a failed call made again.
    pub fn summary(&self, repeater: &str) -> Vec<String> {
        let saving = match usage_words(&self.saved) {
            _ if self.replies == 0 => self.of.as_ref().map(|_| "reused no reply".into()),
            Some(words) => Some(format!("reused {}, which saved {words}", replies(self.replies))),
            None => Some(format!("reused {}", replies(self.replies))),
        };
        let lines = [
            saving,
            self.recorded.words().map(|calls| {
                format!("not made again, since the recorded result was used: {calls}")
            }),
            self.recorded_errors.words().map(|calls| {
                format!("the recorded result was an error for {calls}; {repeater} tries again")
            }),
            self.given.words().map(|calls| format!("not made, since a result was given: {calls}")),
        ];
        lines.into_iter().flatten().collect()
    }
}
