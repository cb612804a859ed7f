//! Decides whether a call may run.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    Review,
    emitter::Emitter,
    events::{
        AgentEvent, ApprovalId, ApprovalMode, ApprovalRequest, EventKind, RunError, RunState,
        StepFailure, StepId, ToolCall,
    },
    run::contain,
    step::Fault,
};

/// Answers requests for approval, for the whole tree of agents.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Decides on one call. The run's callback has seen the request by now. Dropping the future
    /// withdraws the question.
    async fn decide(&self, request: &ApprovalRequest) -> Decision;
}

/// An [`Approver`]'s answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Run the call.
    Approve,
    /// Do not run it. The model is told, with this reason if there is one.
    Deny(Option<String>),
    /// Nobody is there to answer.
    Unavailable,
}

pub(crate) async fn obtain(
    emitter: &Emitter,
    step_id: StepId,
    call: &ToolCall,
    review: Review,
) -> Result<(), Fault> {
    let config = &emitter.run.config;
    let decision = match (config.settings.approval_mode, &config.approver) {
        _ if !review.needs_approval => Decision::Approve,
        (ApprovalMode::ApproveAll, _) => Decision::Approve,
        (ApprovalMode::RejectAll, _) | (ApprovalMode::Prompt, None) => Decision::Unavailable,
        (ApprovalMode::Prompt, Some(approver)) => {
            ask(approver.as_ref(), emitter, step_id, call, review).await?
        }
    };
    let denied = |message| Err(Fault { failure: StepFailure::Denied, message });
    match decision {
        Decision::Approve => Ok(()),
        Decision::Deny(None) => denied("the user denied this call".into()),
        Decision::Deny(Some(reason)) => denied(format!("the user denied this call: {reason}")),
        Decision::Unavailable => {
            let error = RunError::NeedsApproval { tool: call.name.clone() };
            let message = error.to_string();
            if config.settings.return_permission_errors {
                return denied(message);
            }
            emitter.run.halt(error);
            Err(Fault { failure: StepFailure::NeedsApproval, message })
        }
    }
}

async fn ask(
    approver: &dyn Approver,
    emitter: &Emitter,
    step_id: StepId,
    call: &ToolCall,
    review: Review,
) -> Result<Decision, Fault> {
    let run = &emitter.run;
    let (receipt, shown) = tokio::sync::oneshot::channel();
    let mut request =
        ApprovalRequest::new(ApprovalId::new(0), step_id, &call.name, call.args.clone());
    request.agent_path = vec![emitter.scope.agent.clone()];
    request.description = review.description.unwrap_or(request.description);
    request.edit = review.edit;
    if let Some(edit) = &mut request.edit {
        edit.old_text
            .iter_mut()
            .chain([&mut edit.new_text])
            .for_each(|text| emitter.secrets().mask(text));
    }
    let request = {
        let mut tail = run.queue.tail();
        tail.counters().approvals += 1;
        tail.counters().open_approvals += 1;
        request.approval_id = ApprovalId::new(tail.counters().approvals);
        let request = Arc::new(request);
        tail.push_with_receipt(
            emitter.scoped(AgentEvent::ApprovalRequested(request.clone())),
            Some(receipt),
        );
        if tail.counters().open_approvals == 1 {
            tail.push(EventKind::StateChanged(RunState::AwaitingApproval));
        }
        request
    };

    let answered = run.unless_stopped(async {
        shown.await.ok()?;
        Some(contain(approver.decide(&request)).await.unwrap_or(Decision::Unavailable))
    });
    let decision = answered.await.ok().flatten();

    let (approval_id, tool) = (request.approval_id, call.name.clone());
    let approved = decision == Some(Decision::Approve);
    let resolved = emitter.emit_with(|tail| {
        tail.push(emitter.scoped(AgentEvent::ApprovalResolved {
            step_id,
            approval_id,
            tool,
            approved,
        }));
        tail.counters().open_approvals -= 1;
        if tail.counters().open_approvals == 0 {
            tail.push(EventKind::StateChanged(RunState::Running));
        }
    });
    resolved.await;
    decision.ok_or_else(|| Fault::stopped(run))
}
