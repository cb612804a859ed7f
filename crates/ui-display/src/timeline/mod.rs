//! A run as a tree of spans of time, which [`terminal`] and [`html`] draw.

mod html;
mod terminal;

use std::collections::HashMap;

use llm_do_ui_adapter::{
    AgentUpdate, RunStatus, StepFailure, StepId, TokenUsage, UiAgentEvent, UiEvent, UiPayload,
};
use serde_json::Value;

use crate::{Tally, clean, preview::one_line};

const LABEL_COLUMNS: usize = 200;
/// Of each argument list, result and text. The journal has the rest.
const DETAIL_BYTES: usize = 100_000;
const SLOWEST: usize = 5;

/// Where a run's time and money went. Give it the events of a run, after those of any runs that it
/// carried on; the time between runs is left out.
#[derive(Default)]
pub struct Timeline {
    spans: Vec<Span>,
    runs: Vec<usize>,
    tally: Tally,
    /// The timeline's own clock, and what a timestamp of the newest run is ahead of it.
    now_ms: u64,
    ahead_ms: u64,
    run_id: String,
    steps: HashMap<StepId, usize>,
    /// By the step that an agent runs under: its wait for a model, and its compaction.
    waits: HashMap<Option<StepId>, usize>,
    compactions: HashMap<Option<StepId>, usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Run,
    Agent,
    Model,
    Tool,
    Approval,
    Retry,
    Compaction,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Fine,
    Failed,
    /// The run stopped, or is still going.
    Unfinished,
}

struct Span {
    kind: Kind,
    /// Clean, and on one line.
    label: String,
    start_ms: u64,
    end_ms: Option<u64>,
    ending: Ending,
    children: Vec<usize>,
    usage: Option<TokenUsage>,
    /// Clean text under headings.
    details: Vec<(&'static str, String)>,
}

impl Span {
    fn duration_ms(&self, now_ms: u64) -> u64 {
        self.end_ms.unwrap_or(now_ms).min(now_ms).saturating_sub(self.start_ms)
    }

    fn add_text(&mut self, heading: &'static str, text: &str) {
        let kept = text.floor_char_boundary(DETAIL_BYTES);
        let mut shown = clean(&text[..kept]);
        if kept < text.len() {
            shown += &format!("\n… and {} more bytes", text.len() - kept);
        }
        self.details.push((heading, shown));
    }

    fn add_json(&mut self, heading: &'static str, value: &Value) {
        match value {
            Value::String(text) => self.add_text(heading, text),
            _ => self.add_text(heading, &format!("{value:#}")),
        }
    }
}

impl Timeline {
    /// Takes the next event.
    pub fn push(&mut self, event: &UiEvent) {
        if self.runs.is_empty() || self.run_id != event.run_id.as_str() {
            self.begin_run(event);
        }
        self.now_ms = self.now_ms.max(event.timestamp.saturating_sub(self.ahead_ms));
        self.tally.apply(event);
        let run = self.runs[self.runs.len() - 1];
        match &event.payload {
            UiPayload::Status(update) if update.status.is_terminal() => {
                let ending = match update.status {
                    RunStatus::Completed => Ending::Fine,
                    RunStatus::Error => Ending::Failed,
                    _ => Ending::Unfinished,
                };
                let span = self.end(run, ending);
                span.usage = update.usage;
                update.error.iter().for_each(|error| span.add_text("Error", &error.message));
            }
            UiPayload::Agent(update) => self.push_agent(update, run),
            _ => {}
        }
    }

    fn begin_run(&mut self, event: &UiEvent) {
        let first_open = self.runs.last().copied().unwrap_or_default();
        for span in &mut self.spans[first_open..] {
            span.end_ms.get_or_insert(self.now_ms);
        }
        (self.steps, self.waits, self.compactions) = Default::default();
        self.run_id = event.run_id.to_string();
        self.ahead_ms = event.timestamp.saturating_sub(self.now_ms);
        let run = self.add(None, Kind::Run, &format!("run {}", crate::short_id(&event.run_id)));
        self.runs.push(run);
    }

    fn push_agent(&mut self, AgentUpdate { scope, event }: &AgentUpdate, run: usize) {
        let under = scope.parent_step_id;
        let agent = under.and_then(|step| self.steps.get(&step).copied()).unwrap_or(run);
        match event {
            UiAgentEvent::AgentStart { .. } => {
                let span = &mut self.spans[agent];
                match span.kind {
                    Kind::Run => {
                        span.label = format!("{} · {}", one_line(&scope.agent, 64), span.label)
                    }
                    _ => span.kind = Kind::Agent,
                }
            }
            UiAgentEvent::AgentComplete { usage, .. } => {
                self.end_wait(under, Ending::Unfinished);
                self.spans[agent].usage = Some(*usage);
            }
            UiAgentEvent::UserMessage { content, .. } if under.is_none() => {
                self.spans[run].add_text("Input", content);
            }
            UiAgentEvent::Final { content } => self.spans[run].add_text("Answer", content),
            UiAgentEvent::Warning { message } => self.spans[agent].add_text("Warning", message),
            UiAgentEvent::ModelRequest { model, .. } => {
                self.end_wait(under, Ending::Fine);
                let parent = self.compactions.get(&under).copied().unwrap_or(agent);
                let wait = self.add(Some(parent), Kind::Model, model);
                self.waits.insert(under, wait);
            }
            UiAgentEvent::Text { content, .. } | UiAgentEvent::Refusal { content } => {
                if let Some(&wait) = self.waits.get(&under) {
                    self.spans[wait].add_text("Text", content);
                }
            }
            UiAgentEvent::Usage { usage, .. } => {
                if let Some(wait) = self.end_wait(under, Ending::Fine) {
                    wait.usage = Some(*usage);
                }
            }
            UiAgentEvent::Retry { attempt, reason, .. } => {
                self.end_wait(under, Ending::Failed);
                let wait = self.add(Some(agent), Kind::Retry, &format!("wait for retry {attempt}"));
                self.spans[wait].add_text("Reason", reason);
                self.waits.insert(under, wait);
            }
            UiAgentEvent::RateLimit { delay_ms, .. } => self.add_rate_limit(under, *delay_ms),
            UiAgentEvent::ModelFallback { from, to, .. } => {
                self.spans[agent].add_text("Fallback", &format!("from {from} to {to}"));
            }
            UiAgentEvent::Repair { detail, .. } => self.spans[agent].add_text("Repair", detail),
            UiAgentEvent::CompactionStart { .. } => {
                let compaction = self.add(Some(agent), Kind::Compaction, "compaction");
                self.compactions.insert(under, compaction);
            }
            UiAgentEvent::CompactionComplete { compacted, .. } => {
                if let Some(compaction) = self.compactions.remove(&under) {
                    self.end(compaction, if *compacted { Ending::Fine } else { Ending::Failed });
                }
            }
            UiAgentEvent::StepStart { step_id, title, within_step_id, .. } => {
                let code = within_step_id.and_then(|step| self.steps.get(&step).copied());
                let step = self.add(code.or(Some(agent)), Kind::Tool, title);
                self.steps.insert(*step_id, step);
            }
            _ => drop(self.push_step(event)),
        }
    }

    /// Shows the wait under the request that it holds back.
    fn add_rate_limit(&mut self, under: Option<StepId>, delay_ms: u64) {
        let Some(&request) = self.waits.get(&under) else { return };
        let known = self.spans[request].children.last().copied();
        let wait =
            known.unwrap_or_else(|| self.add(Some(request), Kind::Retry, "wait for rate limit"));
        self.end(wait, Ending::Fine).end_ms = Some(self.now_ms.saturating_add(delay_ms));
    }

    fn push_step(&mut self, event: &UiAgentEvent) -> Option<()> {
        match event {
            UiAgentEvent::ToolCall { step_id, args, .. } => {
                self.spans[*self.steps.get(step_id)?].add_json("Arguments", args);
            }
            UiAgentEvent::ApprovalRequest { step_id, description, .. } => {
                let step = *self.steps.get(step_id)?;
                let approval = self.add(Some(step), Kind::Approval, "wait for approval");
                self.spans[approval].add_text("Question", description);
            }
            UiAgentEvent::ApprovalResult { step_id, approved, .. } => {
                let step = *self.steps.get(step_id)?;
                let approval = *self.spans[step].children.last()?;
                self.end(approval, if *approved { Ending::Fine } else { Ending::Failed });
                // The wait has its own bar, and must not make the tool look slow.
                self.spans[step].start_ms = self.now_ms;
            }
            UiAgentEvent::ApprovalDeferred { step_id, .. } => {
                let approval = *self.spans[*self.steps.get(step_id)?].children.last()?;
                self.end(approval, Ending::Unfinished);
            }
            UiAgentEvent::ToolResult { step_id, result, is_error, .. } => {
                let heading = if *is_error { "Error" } else { "Result" };
                self.spans[*self.steps.get(step_id)?].add_json(heading, result);
            }
            UiAgentEvent::StepComplete { step_id, reason, .. } => {
                let ending = match reason.map(StepFailure::leaves_unfinished) {
                    None => Ending::Fine,
                    Some(false) => Ending::Failed,
                    Some(true) => Ending::Unfinished,
                };
                let step = self.steps.remove(step_id)?;
                self.end(step, ending);
            }
            _ => {}
        }
        Some(())
    }

    fn add(&mut self, parent: Option<usize>, kind: Kind, label: &str) -> usize {
        let index = self.spans.len();
        self.spans.push(Span {
            kind,
            label: one_line(label, LABEL_COLUMNS),
            start_ms: self.now_ms,
            end_ms: None,
            ending: Ending::Unfinished,
            children: Vec::new(),
            usage: None,
            details: Vec::new(),
        });
        parent.into_iter().for_each(|parent| self.spans[parent].children.push(index));
        index
    }

    fn end(&mut self, index: usize, ending: Ending) -> &mut Span {
        let span = &mut self.spans[index];
        (span.end_ms, span.ending) = (Some(self.now_ms), ending);
        span
    }

    fn end_wait(&mut self, under: Option<StepId>, ending: Ending) -> Option<&mut Span> {
        let wait = self.waits.remove(&under)?;
        Some(self.end(wait, ending))
    }

    /// Each span's index and depth, every parent ahead of its children.
    fn rows(&self) -> impl Iterator<Item = (usize, usize)> {
        let mut pending: Vec<_> = self.runs.iter().rev().map(|&run| (run, 0)).collect();
        std::iter::from_fn(move || {
            let (index, depth) = pending.pop()?;
            pending
                .extend(self.spans[index].children.iter().rev().map(|&child| (child, depth + 1)));
            Some((index, depth))
        })
    }

    /// Agents are left out: their time is that of what they did.
    fn slowest_steps(&self) -> Vec<usize> {
        let mut steps: Vec<_> =
            (0..self.spans.len()).filter(|&at| self.spans[at].kind == Kind::Tool).collect();
        steps.sort_by_key(|&at| std::cmp::Reverse(self.spans[at].duration_ms(self.now_ms)));
        steps.truncate(SLOWEST);
        steps
    }

    /// Where the span begins and ends, from 0 to 1.
    fn extent(&self, span: &Span) -> (f64, f64) {
        let share = |ms: u64| ms as f64 / self.now_ms.max(1) as f64;
        (share(span.start_ms), share(span.end_ms.unwrap_or(self.now_ms).min(self.now_ms)))
    }
}
