//! What a trial's events say about its replies, and about where they are from.

use llm_do_batch::Ended;
use llm_do_host::project::{
    RuntimeEvent,
    events::{AgentEvent, AssistantTurn, EventKind, Reason, RunId},
    journal::digest,
};
use serde_json::json;

use super::{
    report::{Figures, TrialReuse},
    skipped_time::SkippedTime,
    source::{Recorded, Unusable},
};
use crate::report::sum;

const NO_MATCH: &str = "the source has no trial with this input, model and repeat";

#[derive(Default)]
pub(crate) struct Observed {
    first_run: Option<RunId>,
    /// The host has found the recorded trial's run.
    is_rerun: bool,
    /// The digest of each reply.
    replies: Vec<String>,
    /// Why a model was first asked anew, and by which agent.
    first_anew: Option<(Reason, String)>,
    /// The first tool whose recorded result has stood in for a call.
    pub(crate) unexecuted_tool: Option<String>,
    skipped: SkippedTime,
}

fn digest_of(turn: &AssistantTurn) -> String {
    let calls: Vec<_> = turn.tool_calls().map(|call| (&call.name, &call.args)).collect();
    digest(json!([turn.text(), turn.refusal(), calls]).to_string().as_bytes())
}

impl Observed {
    pub(crate) fn apply(&mut self, event: &RuntimeEvent) {
        self.skipped.apply(event);
        match &event.kind {
            EventKind::RunStarted { rerun, .. } => {
                self.first_run.get_or_insert_with(|| event.run_id.clone());
                self.is_rerun |= rerun.is_some();
            }
            EventKind::Agent { scope, event } => match event {
                AgentEvent::ModelReplied { turn, .. } => self.replies.push(digest_of(turn)),
                AgentEvent::NotReused { step_id: None, reason } => {
                    self.first_anew.get_or_insert_with(|| (reason.clone(), scope.agent.clone()));
                }
                AgentEvent::CallReused { tool, .. } => {
                    self.unexecuted_tool.get_or_insert_with(|| tool.clone());
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// Equal for trials whose models have said the same, in whichever order their agents ran.
    pub(crate) fn replies_digest(&self) -> String {
        let mut replies: Vec<_> = self.replies.iter().map(String::as_str).collect();
        replies.sort_unstable();
        digest(replies.concat().as_bytes())[..16].into()
    }

    /// The run with which the line of trials began that this one may have replies of.
    pub(crate) fn origin(&self, recorded: Option<&Recorded>) -> Option<RunId> {
        let inherited = recorded.filter(|_| self.is_rerun).and_then(|trial| trial.origin.clone());
        inherited.or_else(|| self.first_run.clone())
    }

    /// Why the trial could take nothing from `recorded`, whatever the project is like.
    pub(crate) fn unusable(&self, recorded: &Recorded) -> Option<Unusable> {
        match (&recorded.run, &self.first_anew) {
            (Err(why), _) => Some(*why),
            _ if self.first_run.is_some() && !self.is_rerun => Some(Unusable::NotStored),
            (_, Some((Reason::NotRecorded, _))) => Some(Unusable::NotRecorded),
            _ => None,
        }
    }

    /// What the trial that has `ended` took from `recorded`, apart from its judges' verdicts.
    pub(crate) fn reuse(&self, recorded: Option<&Recorded>, ended: &Ended) -> TrialReuse {
        let why_anew = match recorded.map(|recorded| self.unusable(recorded)) {
            None => Some(NO_MATCH.into()),
            Some(Some(unusable)) => Some(unusable.reason().into()),
            Some(None) => self.first_anew.as_ref().map(|(reason, agent)| reason.describe(agent)),
        };
        let original = match recorded.and_then(|recorded| recorded.replies.as_ref()) {
            // Only the recorded trial knows of its retries, and of its waits for a rate limit.
            Some((digest, figures)) if why_anew.is_none() && *digest == self.replies_digest() => {
                *figures
            }
            _ => Figures {
                usage: sum([ended.saving.usage, ended.usage].into_iter()),
                duration_ms: ended.duration_ms.saturating_add(self.skipped.ms()),
            },
        };
        TrialReuse { saved: ended.saving.usage, original, why_anew, ..TrialReuse::default() }
    }
}
