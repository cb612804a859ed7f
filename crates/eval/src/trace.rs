//! What checks need to know of a run.

use llm_do_host::project::{
    RuntimeEvent,
    events::{AgentEvent, EventKind, StepId, StepOrigin},
};
use serde_json::Value;

/// A call that was asked for, whether or not it was allowed and went well.
pub(crate) struct Call {
    pub(crate) by: String,
    pub(crate) tool: String,
    /// The agent that it started, if any.
    pub(crate) agent: Option<String>,
    pub(crate) args: Value,
    /// The ids of the calls that lead to this one, and its own. They stay the same when the run is
    /// resumed.
    pub(crate) path: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Trace {
    /// At any depth, in the order in which they began.
    pub(crate) calls: Vec<Call>,
    pub(crate) turns: u64,
    pub(crate) steps: CallPaths,
}

/// Tells the agent calls of a tree apart, across the runs that resume it.
#[derive(Default)]
pub(crate) struct CallPaths(std::collections::HashMap<StepId, Vec<String>>);

impl CallPaths {
    pub(crate) fn apply(&mut self, event: &RuntimeEvent) {
        match &event.kind {
            EventKind::RunStarted { .. } => self.0.clear(),
            EventKind::Agent {
                scope,
                event: AgentEvent::StepStarted { step_id, call, within, .. },
            } => {
                let path =
                    [self.of(within.or(scope.parent_step_id)), std::slice::from_ref(&call.id)]
                        .concat();
                self.0.insert(*step_id, path);
            }
            _ => {}
        }
    }

    /// Empty for no step, which stands for the entry agent.
    pub(crate) fn of(&self, step: Option<StepId>) -> &[String] {
        step.and_then(|step| self.0.get(&step)).map_or(&[], Vec::as_slice)
    }
}

impl Trace {
    /// Adds the next turn of a conversation.
    pub(crate) fn add(&mut self, next: Self) {
        self.calls.extend(next.calls);
        self.turns += next.turns;
    }

    pub(crate) fn apply(&mut self, event: &RuntimeEvent) {
        self.steps.apply(event);
        let EventKind::Agent { scope, event } = &event.kind else { return };
        match event {
            AgentEvent::ModelReplied { .. } => self.turns += 1,
            AgentEvent::StepStarted { step_id, call, origin, .. }
                if *origin != StepOrigin::Entry =>
            {
                let path = self.steps.of(Some(*step_id)).to_vec();
                // A step that was cut off is opened again by the run that resumes it.
                if !self.calls.iter().any(|known| known.path == path && known.args == call.args) {
                    let by = scope.agent.clone();
                    let tool = call.name.clone();
                    self.calls.push(Call { by, tool, agent: None, args: call.args.clone(), path });
                }
            }
            AgentEvent::Started { .. } => {
                let path = self.steps.of(scope.parent_step_id);
                if let Some(call) = self.calls.iter_mut().rfind(|call| call.path == path) {
                    call.agent = Some(scope.agent.clone());
                }
            }
            _ => {}
        }
    }
}
