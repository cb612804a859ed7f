//! Decides whether a call may run: by the deny rules, the allow rules, the tool's own default, and
//! then the mode.

use std::sync::Arc;

use crate::{
    call::{
        approver::{Approver, Decision},
        review::Review,
        rules::{self, Subject},
    },
    events::{
        AgentEvent, ApprovalId, ApprovalMode, ApprovalRequest, EventKind, Rule, RunError, RunState,
        StepFailure, StepId, ToolCall,
    },
    run::{emitter::Emitter, step_error::StepError},
    support::contain,
};

/// One call, on its way through the rules.
pub(crate) struct Gate<'a> {
    emitter: &'a Emitter,
    step_id: StepId,
    call: &'a ToolCall,
    review: Review,
}

impl<'a> Gate<'a> {
    pub(crate) fn new(
        emitter: &'a Emitter,
        step_id: StepId,
        call: &'a ToolCall,
        review: Review,
    ) -> Self {
        Self { emitter, step_id, call, review }
    }

    /// `given` is the answer to the question at which the step paused in the run before.
    pub(crate) async fn pass(self, given: Option<Decision>) -> Result<(), StepError> {
        let (run, tool) = (&self.emitter.run, &self.call.name);
        let settings = &run.config.settings;
        // An explicit no comes first: rules that have changed since must not overrule it.
        if let Some(Decision::Deny(reason)) = given {
            self.report_given(false).await;
            return Err(denied_by_user(reason));
        }
        if settings.deny.is_empty() && !self.review.needs_approval {
            return Ok(());
        }
        let subject = self
            .review
            .subject
            .clone()
            .unwrap_or_else(|| Subject::text(self.call.args.to_string()));
        let denied = |message| Err(StepError { failure: StepFailure::Denied, message });
        if let Some(rule) = rules::denying(&settings.deny, tool, &subject) {
            return denied(format!("this call is denied by the rule `{rule}`"));
        }
        let is_allowed =
            |rules: &Vec<Rule>| rules::allow(rules, tool, &subject, self.review.exceptional);
        let is_free = !self.review.needs_approval || is_allowed(&run.allow.borrow());
        let is_approved = matches!(given, Some(Decision::Approve | Decision::ApproveForRun));
        if is_approved && (is_free || settings.approval_mode != ApprovalMode::RejectAll) {
            self.report_given(true).await;
            return Ok(());
        }
        if is_free {
            return Ok(());
        }

        let rule = self.narrowest_rule();
        let decision = match (settings.approval_mode, &run.config.approver) {
            (ApprovalMode::Prompt | ApprovalMode::ApproveAll, _) if let Some(given) = given => {
                given
            }
            (ApprovalMode::ApproveAll, _) => {
                if self.review.exceptional {
                    self.emitter
                        .warn(format!("approved without asking: {}", self.description()))
                        .await;
                }
                Decision::Approve
            }
            (ApprovalMode::Prompt, Some(approver)) if approver.is_available() => {
                self.ask(approver.as_ref(), &rule, &is_allowed).await?
            }
            _ => Decision::Unavailable,
        };
        match decision {
            Decision::Approve | Decision::ApproveForRun => Ok(()),
            Decision::Deny(reason) => Err(denied_by_user(reason)),
            Decision::Later => Err(StepError::paused()),
            Decision::Unavailable => {
                let error = RunError::NeedsApproval { tool: tool.clone(), rule };
                let message = error.to_string();
                if settings.return_permission_errors {
                    return denied(message);
                }
                run.halt_for_approval(
                    error,
                    self.emitter
                        .ancestors
                        .iter()
                        .map(|&(_, step_id)| step_id)
                        .chain(self.emitter.within.iter().copied())
                        .collect(),
                );
                Err(StepError { failure: StepFailure::NeedsApproval, message })
            }
        }
    }

    fn narrowest_rule(&self) -> Rule {
        let tool = &self.call.name;
        self.review
            .subject
            .as_ref()
            .map_or_else(|| Rule::new(tool, None), |subject| subject.rule(tool))
    }

    /// Puts the question, and the answer that the run was started with, among this step's events.
    async fn report_given(&self, approved: bool) {
        let (emitter, mut request) = (self.emitter, self.request(&self.narrowest_rule()));
        let reported = emitter.emit_with(|tail| {
            tail.counters().approvals += 1;
            let (step_id, approval_id) = (self.step_id, ApprovalId::new(tail.counters().approvals));
            request.approval_id = approval_id;
            let tool = request.tool.clone();
            tail.push(emitter.scoped(AgentEvent::ApprovalRequested(Arc::new(request))));
            tail.push(emitter.scoped(AgentEvent::ApprovalResolved {
                step_id,
                approval_id,
                tool,
                approved,
                remembered: None,
            }));
        });
        reported.await;
    }

    fn description(&self) -> String {
        self.review
            .description
            .clone()
            .unwrap_or_else(|| format!("{} {}", self.call.name, self.call.args))
    }

    fn request(&self, rule: &Rule) -> ApprovalRequest {
        let (emitter, ToolCall { name, args, .. }) = (self.emitter, self.call);
        let mut request =
            ApprovalRequest::new(ApprovalId::new(0), self.step_id, name, args.clone());
        let agents = emitter.ancestors.iter().map(|(agent, _)| agent).chain([&emitter.scope.agent]);
        request.agent_path = agents.cloned().collect();
        request.description = self.description();
        request.rule = Some(rule.clone()).filter(|_| self.review.rememberable);
        request.edit = self.review.edit.clone();
        if let Some(edit) = &mut request.edit {
            edit.old_text
                .iter_mut()
                .chain([&mut edit.new_text])
                .for_each(|text| emitter.secrets().mask(text));
        }
        request
    }

    async fn ask(
        &self,
        approver: &dyn Approver,
        rule: &Rule,
        is_allowed: &(dyn Fn(&Vec<Rule>) -> bool + Sync),
    ) -> Result<Decision, StepError> {
        let (emitter, run) = (self.emitter, &self.emitter.run);
        let (receipt, shown) = tokio::sync::oneshot::channel();
        let mut request = self.request(rule);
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
            Some(tokio::select! {
                biased;
                // The answer to another question may settle this one too.
                _ = async { rules.wait_for(is_allowed).await.map(drop) } => Decision::Approve,
                decision = contain(approver.decide(&request)) => decision.unwrap_or(Decision::Unavailable),
            })
        });
        let decision = answered.await.ok().flatten();
        let remembered = request.rule.clone().filter(|_| decision == Some(Decision::ApproveForRun));
        if let Some(rule) = &remembered {
            run.allow.send_modify(|rules| rules.push(rule.clone()));
        }

        let (step_id, approval_id, tool) =
            (self.step_id, request.approval_id, request.tool.clone());
        let approved = matches!(decision, Some(Decision::Approve | Decision::ApproveForRun));
        let resolved = match decision {
            Some(Decision::Later) => AgentEvent::ApprovalDeferred { step_id, approval_id, tool },
            _ => AgentEvent::ApprovalResolved { step_id, approval_id, tool, approved, remembered },
        };
        let emitted = emitter.emit_with(|tail| {
            tail.push(emitter.scoped(resolved));
            tail.counters().open_approvals -= 1;
            if tail.counters().open_approvals == 0 {
                tail.push(EventKind::StateChanged(RunState::Running));
            }
        });
        emitted.await;
        decision.ok_or_else(|| StepError::stopped(run, self.step_id))
    }
}

fn denied_by_user(reason: Option<String>) -> StepError {
    let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    StepError {
        failure: StepFailure::Denied,
        message: format!("the user denied this call{reason}"),
    }
}
