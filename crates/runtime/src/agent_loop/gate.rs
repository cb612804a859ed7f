//! Decides whether a call may run: by the deny rules, the task's earlier denials, the allow rules,
//! the tool's own default, and then the mode.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    agent_loop::{permission::Permission, question},
    call::{
        approver::{Decision, GivenDecision},
        review::Review,
        rules::{self, Subject},
        spec::ToolSpec,
    },
    events::{
        AgentEvent, AnswerChannel, Answerer, ApprovalId, ApprovalMode, ApprovalRequest,
        HookDecision, Reason, Rule, RunError, StepFailure, StepId, ToolCall, UnaskedCall,
    },
    history::denials::denial_words,
    run::{emitter::Emitter, state::StartingSlot, step_error::StepError},
};

/// The state of one call while the rules are applied to it.
pub(crate) struct Gate<'a> {
    emitter: &'a Emitter,
    step_id: StepId,
    call: &'a ToolCall,
    review: Review,
    permission: Box<Permission>,
    /// The schema of the tool's arguments, which the proposed rule may have to name.
    parameters: &'a Value,
    /// What the hooks have decided, and why.
    of_hooks: (Option<HookDecision>, &'a str),
    /// The call as it was made, before any hook, if an earlier denial can stop it.
    made_as: Option<&'a ToolCall>,
    /// Why a rerun or a resume wants a person to be asked, if it does.
    rerun_reason: Option<String>,
}

impl<'a> Gate<'a> {
    pub(crate) fn new(
        emitter: &'a Emitter,
        step_id: StepId,
        call: &'a ToolCall,
        review: Review,
    ) -> Self {
        Self {
            emitter,
            step_id,
            call,
            permission: Permission::of(&review),
            review,
            parameters: &Value::Null,
            of_hooks: (None, ""),
            made_as: None,
            rerun_reason: None,
        }
    }

    pub(crate) fn for_tool(self, tool: &'a ToolSpec) -> Self {
        Self { parameters: tool.parameters(), ..self }
    }

    pub(crate) fn after_hooks(mut self, decision: Option<HookDecision>, reason: &'a str) -> Self {
        if decision == Some(HookDecision::Ask) {
            // Do not offer to remember the answer: the hook would ask again whatever the rules say.
            (self.review.needs_approval, self.review.rememberable) = (true, false);
        }
        Self { of_hooks: (decision, reason), ..self }
    }

    /// Holds the call to the task's earlier denials. `made_as` is the call before any hook changed
    /// it, or `None` if it has been let through before.
    pub(crate) fn after_denials(self, made_as: Option<&'a ToolCall>) -> Self {
        Self { made_as, ..self }
    }

    /// Lets the call run only if a person says so, where a rerun or a resume has a `reason` for that.
    pub(crate) fn in_rerun(mut self, reason: Option<&Reason>) -> Self {
        self.rerun_reason = reason.map(|reason| reason.describe(&self.emitter.scope.agent));
        if reason.is_some() {
            self.review.needs_approval = true;
        }
        self
    }

    /// The words in which a person has denied an equal call.
    fn earlier_denial(&self) -> Option<String> {
        let denials = self.emitter.run.denials();
        let calls = [self.made_as?, self.call];
        calls.iter().find_map(|call| denials.find(&call.name, &call.args)).map(String::from)
    }

    fn deny(&self, reason: Option<&str>) -> StepError {
        let words = denial_words(reason);
        for call in self.made_as.into_iter().chain([self.call]) {
            self.emitter.run.denials().add(&call.name, &call.args, &words);
        }
        denied(words)
    }

    /// Returns `Ok` if the call may run. If the step paused for an approval in the previous run,
    /// `given` is the answer.
    pub(crate) async fn pass(
        self,
        given: Option<Box<GivenDecision>>,
        slot: &mut StartingSlot,
    ) -> Result<(), StepError> {
        let (run, tool) = (&self.emitter.run, &self.call.name);
        let settings = &run.config.settings;
        let (given, answered_by) = given.map(|given| (given.decision, given.answered_by)).unzip();
        // Check for the user's denial first, so that an allow rule added since then cannot override
        // it.
        if let Some(Decision::Deny(reason)) = given {
            self.report_given(false, answered_by.flatten()).await;
            return Err(self.deny(reason.as_deref()));
        }
        let earlier_denial = self.earlier_denial();
        if settings.deny.is_empty() && !self.review.needs_approval && earlier_denial.is_none() {
            return Ok(());
        }
        let subject = self.subject();
        if let Some(fault) = rules::broken_denial(&settings.deny, tool, &subject) {
            let message =
                format!("this call is denied, since a deny rule for it is broken: {fault}");
            self.emitter.warn(message.clone()).await;
            return Err(denied(message));
        }
        let names = [tool, self.rule_tool()];
        if let Some(rule) =
            names.iter().find_map(|name| rules::denying(&settings.deny, name, &subject))
        {
            return Err(denied(format!("this call is denied by the rule `{rule}`")));
        }
        if earlier_denial.is_some() || self.rerun_reason.is_some() {
            let answerer = answered_by.flatten();
            let is_approved = given.is_some_and(|given| given.is_yes())
                && answerer.as_ref().is_none_or(|answerer| answerer.via != AnswerChannel::Rule);
            if is_approved && settings.approval_mode != ApprovalMode::RejectAll {
                self.report_given(true, answerer).await;
                return Ok(());
            }
            return match earlier_denial {
                Some(words) => self.ask_again(&words, slot).await,
                None => self.ask_in_rerun(&subject, slot).await,
            };
        }
        let is_allowed = |rules: &Vec<Rule>| {
            // An equal call may be denied while this one waits.
            self.hook_reason().is_none()
                && self.earlier_denial().is_none()
                && self.permission.is_covered(self.call, rules)
        };
        let is_free = !self.permission.needs_answer(run, self.call, self.of_hooks.0);
        let is_approved = given.as_ref().is_some_and(Decision::is_yes);
        if is_approved && (is_free || settings.approval_mode != ApprovalMode::RejectAll) {
            self.report_given(true, answered_by.flatten()).await;
            return Ok(());
        }
        if is_free {
            return Ok(());
        }

        let rule = self.rule_to_propose(&subject);
        let decision = match (settings.approval_mode, &run.config.approver) {
            (ApprovalMode::Prompt | ApprovalMode::ApproveAll, _) if let Some(given) = given => {
                given
            }
            (ApprovalMode::ApproveAll, _) if self.review.reveals_secret => {
                let advice = match self.hook_reason() {
                    Some(_) => "the user can approve it in a run that asks".to_owned(),
                    None => format!("the user can allow it with the rule `{rule}`"),
                };
                return Err(denied(format!(
                    "this call would show a secret, which approving all calls does not cover; {advice}"
                )));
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
        self.follow(decision, rule).await
    }

    async fn follow(&self, decision: Decision, rule: Rule) -> Result<(), StepError> {
        match decision {
            Decision::Approve | Decision::ApproveForRun | Decision::Fill(_) => Ok(()),
            Decision::Deny(reason) => Err(self.deny(reason.as_deref())),
            Decision::Later => Err(StepError::paused()),
            Decision::Unavailable => Err(self.give_up(rule).await),
        }
    }

    /// Decides on a call that may repeat an effect of an earlier task. Whatever allowed the first
    /// call did not mean a second one, so no rule, hook or mode lets it run.
    async fn ask_in_rerun(
        &self,
        subject: &Subject,
        slot: &mut StartingSlot,
    ) -> Result<(), StepError> {
        let run = &self.emitter.run;
        let rule = self.rule_to_propose(subject);
        let asks = run.config.settings.approval_mode != ApprovalMode::RejectAll;
        let decision = match run.config.approver.as_deref() {
            Some(approver) if asks && approver.is_available() => {
                slot.release();
                let asked = question::ask(self.emitter, approver, self.request(&rule), &|_| false);
                asked.await.ok_or_else(|| StepError::stopped(run, self.step_id))?
            }
            _ => Decision::Unavailable,
        };
        self.follow(decision, rule).await
    }

    /// Decides on a call that a person has denied before. Only a person can take that back, so no
    /// rule, hook or mode lets it run.
    async fn ask_again(&self, words: &str, slot: &mut StartingSlot) -> Result<(), StepError> {
        let run = &self.emitter.run;
        let asks = run.config.settings.approval_mode == ApprovalMode::Prompt;
        let approver = run.config.approver.as_deref();
        let Some(approver) = approver.filter(|approver| asks && approver.is_available()) else {
            return Err(denied_again(words));
        };
        let mut request = self.request(&self.rule_to_propose(&self.subject()));
        let words = self.emitter.secrets().masked(words.into());
        request.description = format!("{} (earlier in this task, {words})", request.description);
        request.was_denied = true;
        request.rule = None;
        request.own_rule = None;
        slot.release();
        match question::ask(self.emitter, approver, request, &|_| false).await {
            Some(Decision::Approve | Decision::ApproveForRun | Decision::Fill(_)) => Ok(()),
            Some(Decision::Deny(reason)) => Err(self.deny(reason.as_deref())),
            Some(Decision::Later) => Err(StepError::paused()),
            Some(Decision::Unavailable) => Err(denied_again(&words)),
            None => Err(StepError::stopped(run, self.step_id)),
        }
    }

    /// Ends the step, and usually the run, for lack of an answer.
    async fn give_up(&self, rule: Rule) -> StepError {
        let (emitter, tool) = (self.emitter, &self.call.name);
        let config = &emitter.run.config;
        // A hook's reason is for the user, so the model is not told it.
        let message = format!("`{tool}` needs an approval that could not be had");
        if config.settings.return_permission_errors {
            return denied(message);
        }
        let hook_reason = self.hook_reason().map(String::from);
        let rerun_reason = self.rerun_reason.clone();
        if !config.hooks.is_empty() || rerun_reason.is_some() {
            let call = UnaskedCall {
                step_id: self.step_id,
                args: self.call.args.clone(),
                hook_reason: hook_reason.clone(),
                rerun_reason: rerun_reason.clone(),
            };
            let note = AgentEvent::Noted { key: UnaskedCall::NOTE.into(), value: json!(call) };
            emitter.emit(note).await;
        }
        let is_rejected = config.settings.approval_mode == ApprovalMode::RejectAll;
        let error = RunError::NeedsApproval {
            tool: tool.clone(),
            rule: Box::new(rule),
            hook_reason,
            rerun_reason,
            is_rejected,
        };
        let above = emitter.ancestors.iter().map(|&(_, step_id)| step_id);
        let waiting = above.chain(emitter.within.iter().copied()).collect();
        emitter.run.halt_for_approval(error, waiting, !emitter.within.is_empty());
        StepError { failure: StepFailure::NeedsApproval, message }
    }

    /// Why a hook wants a person to be asked, if one does.
    fn hook_reason(&self) -> Option<&str> {
        let (decision, reason) = self.of_hooks;
        (decision == Some(HookDecision::Ask)).then_some(reason)
    }

    fn subject(&self) -> Subject {
        self.permission.subject(self.call)
    }

    /// The name that allow rules know the call by.
    fn rule_tool(&self) -> &str {
        self.permission.rule_tool(self.call)
    }

    /// The user is advised to pass this rule, so it must be one that covers the call.
    fn rule_to_propose(&self, subject: &Subject) -> Rule {
        let usual = subject.rule(self.rule_tool(), self.parameters);
        if self.permission.is_covered(self.call, std::slice::from_ref(&usual)) {
            usual
        } else {
            subject.exact_rule(self.rule_tool())
        }
    }

    /// Emits the approval request, and the answer that the run was started with, as events of this
    /// step.
    async fn report_given(&self, approved: bool, answered_by: Option<Answerer>) {
        let emitter = self.emitter;
        let mut request = self.request(&self.rule_to_propose(&self.subject()));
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
                answered_by,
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
        let own = match &self.rerun_reason {
            Some(reason) => format!("{own} ({reason})"),
            None => own,
        };
        match self.hook_reason() {
            Some(reason) => format!("{own} (a hook asks: {reason})"),
            None => own,
        }
    }

    fn request(&self, rule: &Rule) -> ApprovalRequest {
        let (emitter, ToolCall { name, args, .. }) = (self.emitter, self.call);
        let mut request = question::request(emitter, self.step_id, name, args.clone());
        request.description = self.description();
        request.hook_reason = self.hook_reason().map(String::from);
        request.rerun_reason.clone_from(&self.rerun_reason);
        match self.rerun_reason {
            Some(_) => {}
            None if self.review.rememberable => request.rule = Some(rule.clone()),
            None => request.own_rule = Some(rule.clone()),
        }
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

fn denied(message: String) -> StepError {
    StepError { failure: StepFailure::Denied, message }
}

fn denied_again(words: &str) -> StepError {
    denied(format!("earlier in this task, {words}; it was not run, so do not repeat it"))
}
