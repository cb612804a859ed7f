//! Sends one request to the run's approver, and emits its events.

use std::sync::Arc;

use crate::{
    call::approver::{Approver, Decision},
    events::{
        AgentEvent, AnswerChannel, Answerer, ApprovalId, ApprovalRequest, EventKind, Rule,
        RunState, StepId,
    },
    run::{emitter::Emitter, panics::contain},
};
use serde_json::Value;

/// Builds a request for this agent's step. It gets its id when it is emitted.
pub(super) fn request(
    emitter: &Emitter,
    step_id: StepId,
    tool: &str,
    args: Value,
) -> ApprovalRequest {
    let mut request = ApprovalRequest::new(ApprovalId::new(0), step_id, tool, args);
    let agents = emitter.ancestors.iter().map(|(agent, _)| agent).chain([&emitter.scope.agent]);
    request.agent_path = agents.cloned().collect();
    request
}

/// Returns the answer, or `None` if the call was stopped first. The request also counts as approved
/// if an allow rule is added that satisfies `is_allowed`.
pub(super) async fn ask(
    emitter: &Emitter,
    approver: &dyn Approver,
    mut request: ApprovalRequest,
    is_allowed: &(dyn Fn(&Vec<Rule>) -> bool + Sync),
) -> Option<Decision> {
    let run = &emitter.run;
    let (receipt, shown) = tokio::sync::oneshot::channel();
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

    let answered = emitter.unless_stopped(async {
        shown.await.ok()?;
        let mut rules = run.allow.subscribe();
        let decided = async {
            let decision = approver.decide(&request).await;
            let is_answer = !matches!(decision, Decision::Later | Decision::Unavailable);
            let answerer = is_answer.then(|| approver.answerer(&request));
            // An approver may keep allow rules of its own, and those cannot take back a no either.
            let is_by_rule = answerer.as_ref().is_some_and(|by| by.via == AnswerChannel::Rule);
            if (request.was_denied || request.rerun_reason.is_some()) && is_by_rule {
                return (Decision::Unavailable, None);
            }
            (decision, answerer)
        };
        Some(tokio::select! {
            biased;
            // The answer to another request may add a rule that allows this call too.
            _ = async { rules.wait_for(is_allowed).await.map(drop) } => {
                (Decision::Approve, Some(Answerer::new(AnswerChannel::Rule)))
            }
            answer = contain(decided) => answer.unwrap_or((Decision::Unavailable, None)),
        })
    });
    let (decision, answered_by) = answered.await.ok().flatten().unzip();
    let remembered = request.rule.clone().filter(|_| decision == Some(Decision::ApproveForRun));
    if let Some(rule) = &remembered {
        run.allow.send_modify(|rules| rules.push(rule.clone()));
    }

    let (step_id, approval_id, tool) = (request.step_id, request.approval_id, request.tool.clone());
    let approved = decision.as_ref().is_some_and(Decision::is_yes);
    let resolved = match decision {
        // A tool that is running cannot wait for a later run.
        Some(Decision::Later) if request.form.is_none() => {
            AgentEvent::ApprovalDeferred { step_id, approval_id, tool }
        }
        _ => AgentEvent::ApprovalResolved {
            step_id,
            approval_id,
            tool,
            approved,
            remembered,
            answered_by: answered_by.flatten(),
        },
    };
    let emitted = emitter.emit_with(|tail| {
        tail.push(emitter.scoped(resolved));
        tail.counters().open_approvals -= 1;
        if tail.counters().open_approvals == 0 {
            tail.push(EventKind::StateChanged(RunState::Running));
        }
    });
    emitted.await;
    decision
}
