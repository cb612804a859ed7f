//! What a task's events add up to.

use std::collections::{BTreeSet, HashMap};

use llm_do_project::{
    Outcome, RuntimeEvent,
    events::{AgentEvent, EventKind, Limit, RunError, RunId, RunNote, StepId, Usage},
};

const MAX_WARNINGS: usize = 5;

/// The one fold over a task's events, stored or live.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Facts {
    /// Its newest run.
    pub run_id: Option<RunId>,
    /// How that has ended, if it has.
    pub outcome: Option<Outcome>,
    /// What all its runs have used.
    pub usage: Usage,
    /// How long they took, without the time between them.
    pub duration_ms: u64,
    /// How many calls with side effects have begun.
    pub side_effects: usize,
    /// The tools of the calls that have ended with an unknown outcome.
    cut_off: BTreeSet<String>,
    /// The tools of the newest run's calls with side effects that have not ended.
    executing: HashMap<StepId, String>,
    /// Whether a person has denied a call.
    pub has_refusal: bool,
    /// The first few warnings about the task itself, such as that its answer was cut off.
    pub warnings: Vec<String>,
    /// Why a model could not be used at all, by any agent of the newest run.
    unusable_model: Option<String>,
    last_event_ms: u64,
    /// Whether an agent has started. Earlier warnings are about the project, not about this task.
    has_agent: bool,
}

impl Facts {
    /// Applies the task's next event.
    pub fn apply(&mut self, event: &RuntimeEvent) {
        let before = std::mem::replace(&mut self.last_event_ms, event.timestamp_ms);
        if let EventKind::RunStarted { .. } = event.kind {
            self.run_id = Some(event.run_id.clone());
            self.outcome = None;
            self.unusable_model = None;
            self.has_agent = false;
            self.executing.clear();
            return;
        }
        self.duration_ms += event.timestamp_ms.saturating_sub(before);
        if let EventKind::RunFinished { outcome, .. } = &event.kind {
            self.outcome = Some(outcome.clone());
        }
        let Some(event) = event.agent_event() else { return };
        if let Some(usage) = event.usage() {
            self.usage += usage;
        }
        self.side_effects += usize::from(event.starts_side_effect());
        if let Some(RunNote::NotExecuted(_)) = event.run_note() {
            self.side_effects = self.side_effects.saturating_sub(1);
        }
        self.has_refusal |= event.is_denial();
        match event {
            AgentEvent::ToolExecuting { step_id, tool, .. } if event.starts_side_effect() => {
                self.executing.insert(*step_id, tool.clone());
            }
            AgentEvent::ModelUnusable { reason, .. } => self.unusable_model = Some(reason.clone()),
            AgentEvent::Started { .. } => self.has_agent = true,
            AgentEvent::Warning(message)
                if self.has_agent
                    && self.warnings.len() < MAX_WARNINGS
                    && !self.warnings.contains(message) =>
            {
                self.warnings.push(message.clone());
            }
            AgentEvent::StepFinished { step_id, result, .. } => {
                self.executing.remove(step_id);
                if result.has_unknown_outcome() {
                    self.cut_off.insert(result.tool.clone());
                }
            }
            _ => {}
        }
    }

    /// The tools that have had a call which may or may not have taken effect. If the task is still
    /// running, those that are executing are among them.
    pub fn unknown_outcomes(&self) -> BTreeSet<&String> {
        self.cut_off.iter().chain(self.executing.values()).collect()
    }

    /// The error that its newest run has ended with.
    pub fn error(&self) -> Option<&RunError> {
        match &self.outcome {
            Some(Outcome::Failed(error)) => Some(error),
            _ => None,
        }
    }

    /// The fault in its newest run that would stop any task, such as a wrong key.
    pub fn blocked_by(&self) -> Option<String> {
        match self.error() {
            Some(error @ (RunError::Toolset(_) | RunError::InvalidProject(_))) => {
                Some(error.to_string())
            }
            _ => self.unusable_model.clone(),
        }
    }

    /// Whether its newest run has stopped at a limit on tokens or money.
    pub fn is_out_of_budget(&self) -> bool {
        matches!(self.error(), Some(RunError::Limit(Limit::MaxTokens(_) | Limit::MaxCost(_))))
    }

    /// Whether starting the task anew would repeat a side effect, forget a no or spend a used-up
    /// budget again.
    pub(super) fn forbid_a_new_start(&self) -> bool {
        self.side_effects > 0 || self.has_refusal || self.is_out_of_budget()
    }
}
