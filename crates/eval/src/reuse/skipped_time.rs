//! How much longer a task would have taken, if models had written the replies that it has reused.
//! Their times cannot simply be added, since agents work at the same time.

use std::collections::HashMap;

use llm_do_host::project::{
    RuntimeEvent,
    events::{AgentEvent, EventKind, StepId},
};

/// A step, with any agent that it has called.
#[derive(Clone, Copy, Default)]
struct Branch {
    above: Option<StepId>,
    /// How much later than in fact it would have got this far.
    lag_ms: u64,
    /// When the last of its own steps would have ended.
    steps_end_ms: u64,
}

/// The branches of the newest run by their steps. `None` is the entry agent.
#[derive(Default)]
pub(super) struct SkippedTime(HashMap<Option<StepId>, Branch>);

impl SkippedTime {
    pub(super) fn ms(&self) -> u64 {
        self.0.values().map(|branch| branch.lag_ms).max().unwrap_or(0)
    }

    pub(super) fn apply(&mut self, event: &RuntimeEvent) {
        let now = event.timestamp_ms;
        match &event.kind {
            EventKind::RunStarted { .. } => {
                self.0 = [(None, Branch { lag_ms: self.ms(), ..Branch::default() })].into();
            }
            EventKind::Agent { scope, event } => self.apply_agent(scope.parent_step_id, event, now),
            _ => _ = self.wait_for_steps(None, now),
        }
    }

    fn apply_agent(&mut self, agent: Option<StepId>, event: &AgentEvent, now: u64) {
        if let Some(saving) = event.saving() {
            let branch = self.wait_for_steps(agent, now);
            branch.lag_ms = branch.lag_ms.saturating_add(saving.duration_ms);
        }
        match *event {
            AgentEvent::ModelRequested { .. } => _ = self.wait_for_steps(agent, now),
            AgentEvent::StepStarted { step_id, within, .. } => {
                let above = within.or(agent);
                // The calls of one turn begin together, but code may have waited for its last call.
                let lag_ms = match within {
                    Some(_) => self.wait_for_steps(above, now).lag_ms,
                    None => self.0.entry(above).or_default().lag_ms,
                };
                self.0.insert(Some(step_id), Branch { above, lag_ms, steps_end_ms: 0 });
            }
            AgentEvent::StepFinished { step_id, .. } => {
                let ended = *self.wait_for_steps(Some(step_id), now);
                self.0.remove(&Some(step_id));
                let above = self.0.entry(ended.above).or_default();
                above.steps_end_ms = above.steps_end_ms.max(now.saturating_add(ended.lag_ms));
            }
            _ => {}
        }
    }

    /// The branch of `step`, which could not have gone on before its own steps had ended.
    fn wait_for_steps(&mut self, step: Option<StepId>, now: u64) -> &mut Branch {
        let branch = self.0.entry(step).or_default();
        branch.lag_ms = branch.lag_ms.max(branch.steps_end_ms.saturating_sub(now));
        branch
    }
}
