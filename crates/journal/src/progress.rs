//! Computes a run's usage and its waiting calls from its events.

use std::{collections::BTreeMap, sync::Arc};

use llm_do_runtime_events::{
    AgentEvent, AgentScope, ApprovalId, ApprovalMode, ApprovalRequest, EventKind, Outcome,
    RunError, RuntimeEvent, StepFailure, StepId, ToolCall, UnaskedCall, Usage,
};
use serde::Deserialize;

use crate::Status;

/// A call that cannot go on until someone answers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WaitingCall {
    /// Its step, by which it is answered.
    pub step_id: StepId,
    /// The agent that makes it.
    pub agent: String,
    /// The tool and the arguments.
    pub call: ToolCall,
    /// True if it waits for an approval, and false if for the result of a tool that the run's caller executes.
    pub needs_approval: bool,
    /// The request for approval. A run that had nobody to ask has made none.
    pub request: Option<Arc<ApprovalRequest>>,
    /// Why a hook wants a person to be asked, if one does.
    pub hook_reason: Option<String>,
    /// Why a rerun wants a person to be asked, if it does.
    pub rerun_reason: Option<String>,
}

impl WaitingCall {
    /// Its request, or for a call that nobody was asked about, one made of what is known.
    #[doc(hidden)]
    pub fn to_request(&self) -> ApprovalRequest {
        if let Some(request) = &self.request {
            return ApprovalRequest::clone(request);
        }
        let ToolCall { name, args, .. } = &self.call;
        let mut request =
            ApprovalRequest::new(ApprovalId::new(0), self.step_id, name, args.clone());
        request.agent_path = vec![self.agent.clone()];
        request.description = args.to_string();
        request.hook_reason.clone_from(&self.hook_reason);
        request.rerun_reason.clone_from(&self.rerun_reason);
        request
    }
}

/// Accumulates a run's events, for [`RunInfo::new`](crate::RunInfo::new).
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub(crate) usage: Usage,
    pub(crate) earlier_usage: Option<Usage>,
    pub(crate) ending: Option<Status>,
    pub(crate) last_event_ms: u64,
    /// The run has had a side effect, spent something or taken a no.
    pub(crate) binds_task: bool,
    /// The run has no input of its own.
    pub(crate) is_resume: bool,
    rejects_all: bool,
    /// The steps that are open.
    steps: BTreeMap<StepId, Step>,
    /// The calls whose steps ended without an answer, each with the nearest step above it that is still
    /// open. They can be answered once the run has ended.
    stopped: Vec<(WaitingCall, Option<StepId>)>,
}

#[derive(Clone, Debug)]
struct Step {
    call: WaitingCall,
    above: Option<StepId>,
    is_waiting: bool,
    has_executed: bool,
    has_children: bool,
}

impl Progress {
    /// Applies the next event.
    pub fn apply(&mut self, event: &RuntimeEvent) {
        self.last_event_ms = event.timestamp_ms;
        match &event.kind {
            EventKind::RunStarted { settings, input, .. } => {
                self.is_resume = input.is_null();
                self.rejects_all = settings.approval_mode == ApprovalMode::RejectAll;
            }
            EventKind::Agent { scope, event } => drop(self.apply_agent(scope, event)),
            EventKind::RunFinished { outcome, usage, .. } => {
                (self.ending, self.usage) = (Some(outcome.into()), *usage);
                let waits = match outcome {
                    Outcome::Paused => true,
                    Outcome::Failed(RunError::NeedsApproval { .. }) => !self.rejects_all,
                    _ => false,
                };
                self.stopped.retain(|_| waits);
                self.stopped.sort_by_key(|(call, _)| call.step_id);
            }
            _ => {}
        }
    }

    fn apply_agent(&mut self, scope: &AgentScope, event: &AgentEvent) -> Option<()> {
        self.binds_task |=
            event.starts_side_effect() || event.usage().is_some() || event.is_denial();
        match event {
            AgentEvent::ModelReplied { usage, .. } | AgentEvent::Spent { usage, .. } => {
                self.usage += *usage;
            }
            AgentEvent::TaskResumed { earlier_usage } => self.earlier_usage = Some(*earlier_usage),
            &AgentEvent::StepStarted { step_id, ref call, within, .. } => {
                let (agent, call) = (scope.agent.clone(), call.clone());
                let call = WaitingCall {
                    step_id,
                    agent,
                    call,
                    needs_approval: true,
                    request: None,
                    hook_reason: None,
                    rerun_reason: None,
                };
                let above = within.or(scope.parent_step_id);
                self.steps.insert(
                    step_id,
                    Step {
                        call,
                        above,
                        is_waiting: false,
                        has_executed: false,
                        has_children: false,
                    },
                );
                self.steps.get_mut(&above?)?.has_children = true;
            }
            AgentEvent::ApprovalRequested(request) => {
                let step = self.steps.get_mut(&request.step_id)?;
                (step.is_waiting, step.call.request) = (true, Some(request.clone()));
                step.call.hook_reason.clone_from(&request.hook_reason);
                step.call.rerun_reason.clone_from(&request.rerun_reason);
                if request.form.is_none() {
                    step.call.call.args.clone_from(&request.args);
                }
            }
            AgentEvent::ApprovalResolved { step_id, .. }
            | AgentEvent::ApprovalDeferred { step_id, .. } => {
                self.steps.get_mut(step_id)?.is_waiting = false;
            }
            // If a hook has changed the arguments, the approver must see the changed call.
            AgentEvent::HookFinished { run, outcome, .. } => {
                self.steps.get_mut(&run.step_id?)?.call.call.args = outcome.args.clone()?;
            }
            AgentEvent::Noted { key, value } if key == UnaskedCall::NOTE => {
                let unasked = UnaskedCall::deserialize(value).ok()?;
                let waiting = &mut self.steps.get_mut(&unasked.step_id)?.call;
                waiting.call.args = unasked.args;
                waiting.hook_reason = unasked.hook_reason;
                waiting.rerun_reason = unasked.rerun_reason;
            }
            AgentEvent::ToolExecuting { step_id, .. } => {
                self.steps.get_mut(step_id)?.has_executed = true;
            }
            AgentEvent::StepFinished { step_id, failure, .. } => {
                let mut step = self.steps.remove(step_id)?;
                // The steps above a call that waits end in the same way, but need no answer themselves.
                let waits = match failure {
                    Some(StepFailure::Paused) => !step.has_children,
                    Some(StepFailure::NeedsApproval) => !step.has_executed,
                    _ => false,
                };
                if waits {
                    step.call.needs_approval = !step.has_executed;
                    self.stopped.push((step.call, step.above));
                } else if step.has_children {
                    // Code that has failed needs no answer for the calls that it has left waiting.
                    let goes_on = failure.is_some_and(StepFailure::leaves_unfinished);
                    self.stopped.retain(|(_, above)| goes_on || *above != Some(*step_id));
                    let below = self.stopped.iter_mut().filter(|call| call.1 == Some(*step_id));
                    below.for_each(|(_, above)| *above = step.above);
                }
            }
            _ => {}
        }
        Some(())
    }

    pub(crate) fn waiting(&self) -> Vec<WaitingCall> {
        if self.ending.is_some() {
            return self.stopped.iter().map(|(call, _)| call.clone()).collect();
        }
        self.steps.values().filter(|step| step.is_waiting).map(|step| step.call.clone()).collect()
    }
}
