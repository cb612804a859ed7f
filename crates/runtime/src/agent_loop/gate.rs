//! Decides whether a call may run: by the deny rules, the allow rules, the tool's own default, and
//! then the mode.

use std::sync::Arc;

use crate::{
    agent_loop::question,
    call::{
        approver::Decision,
        review::Review,
        rules::{self, Subject},
    },
    events::{
        AgentEvent, ApprovalId, ApprovalMode, ApprovalRequest, HookDecision, Pattern, Rule,
        RunError, StepFailure, StepId, ToolCall,
    },
    run::{emitter::Emitter, state::StartingSlot, step_error::StepError},
};

/// The state of one call while the rules are applied to it.
pub(crate) struct Gate<'a> {
    emitter: &'a Emitter,
    step_id: StepId,
    call: &'a ToolCall,
    review: Review,
    /// What the hooks have decided, and why.
    of_hooks: (Option<HookDecision>, &'a str),
}

impl<'a> Gate<'a> {
    pub(crate) fn new(
        emitter: &'a Emitter,
        step_id: StepId,
        call: &'a ToolCall,
        review: Review,
    ) -> Self {
        Self { emitter, step_id, call, review, of_hooks: (None, "") }
    }

    pub(crate) fn after_hooks(mut self, decision: Option<HookDecision>, reason: &'a str) -> Self {
        if decision == Some(HookDecision::Ask) {
            // Do not offer to remember the answer: the hook would ask again whatever the rules say.
            (self.review.needs_approval, self.review.rememberable) = (true, false);
        }
        Self { of_hooks: (decision, reason), ..self }
    }

    /// Returns `Ok` if the call may run. If the step paused for an approval in the previous run,
    /// `given` is the answer.
    pub(crate) async fn pass(
        self,
        given: Option<Decision>,
        slot: &mut StartingSlot,
    ) -> Result<(), StepError> {
        let (run, tool) = (&self.emitter.run, &self.call.name);
        let settings = &run.config.settings;
        // Check for the user's denial first, so that an allow rule added since then cannot override
        // it.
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
        let names = [tool, self.rule_tool()];
        if let Some(rule) =
            names.iter().find_map(|name| rules::denying(&settings.deny, name, &subject))
        {
            return denied(format!("this call is denied by the rule `{rule}`"));
        }
        let is_allowed = |rules: &Vec<Rule>| match self.review.only_by_name {
            _ if self.of_hooks.0 == Some(HookDecision::Ask) => false,
            true => rules::allow_by_name(rules, self.rule_tool(), &subject),
            false => rules::allow(rules, self.rule_tool(), &subject, self.review.exceptional),
        };
        // A hook's `allow` acts as an allow rule for exactly this call. It therefore cannot let a
        // command out of the sandbox or change a protected file. A hook that was written for
        // another program does not know of those cases.
        let hooks_allow = || {
            let exact = Rule::new(tool, Some(Pattern::Exact(subject.as_text().into())));
            self.of_hooks.0 == Some(HookDecision::Allow)
                && !self.review.only_by_name
                && is_allowed(&vec![exact])
        };
        let is_free =
            !self.review.needs_approval || is_allowed(&run.allow.borrow()) || hooks_allow();
        let is_approved = given.as_ref().is_some_and(Decision::is_yes);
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
            (ApprovalMode::ApproveAll, _) if self.review.reveals_secret => {
                return denied(format!(
                    "this call would show a secret, which approving all calls does not cover; \
                     the user can allow it with the rule `{rule}`"
                ));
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
                slot.release();
                let asked = question::ask(
                    self.emitter,
                    approver.as_ref(),
                    self.request(&rule),
                    &is_allowed,
                );
                asked.await.ok_or_else(|| StepError::stopped(run, self.step_id))?
            }
            _ => Decision::Unavailable,
        };
        match decision {
            Decision::Approve | Decision::ApproveForRun | Decision::Fill(_) => Ok(()),
            Decision::Deny(reason) => Err(denied_by_user(reason)),
            Decision::Later => Err(StepError::paused()),
            Decision::Unavailable => {
                if self.of_hooks.0 == Some(HookDecision::Ask) {
                    self.emitter.warn("a hook wants this call approved, so no allow rule passes it; `llm-do runs approve last` does".into()).await;
                }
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

    /// The name that allow rules know the call by.
    fn rule_tool(&self) -> &str {
        self.review.rule_tool.unwrap_or(&self.call.name)
    }

    fn narrowest_rule(&self) -> Rule {
        let tool = self.rule_tool();
        self.review
            .subject
            .as_ref()
            .map_or_else(|| Rule::new(tool, None), |subject| subject.rule(tool))
    }

    /// Emits the approval request, and the answer that the run was started with, as events of this
    /// step.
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
        let own = self
            .review
            .description
            .clone()
            .unwrap_or_else(|| format!("{} {}", self.call.name, self.call.args));
        match self.of_hooks {
            (Some(HookDecision::Ask), reason) => format!("{own} (a hook asks: {reason})"),
            _ => own,
        }
    }

    fn request(&self, rule: &Rule) -> ApprovalRequest {
        let (emitter, ToolCall { name, args, .. }) = (self.emitter, self.call);
        let mut request = question::request(emitter, self.step_id, name, args.clone());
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
}

fn denied_by_user(reason: Option<String>) -> StepError {
    let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    StepError {
        failure: StepFailure::Denied,
        message: format!("the user denied this call{reason}"),
    }
}
