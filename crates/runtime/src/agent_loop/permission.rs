//! Whether a call needs an answer, given the allow rules and the hooks. The `gate` gets that answer,
//! and hooks and tools are told of it.

use crate::{
    agent::tool::ToolContext,
    call::{
        hook::ReviewedCall,
        review::Review,
        rules::{self, Subject},
    },
    events::{ApprovalMode, HookDecision, Rule, ToolCall},
    run::state::Run,
};

/// How a reviewed call stands with the allow rules.
pub(super) struct Permission {
    subject: Option<Subject>,
    rule_tool: Option<&'static str>,
    needs_approval: bool,
    exceptional: bool,
    only_by_name: bool,
}

impl Permission {
    pub(super) fn of(review: &Review) -> Box<Self> {
        Box::new(Self {
            subject: review.subject.clone(),
            rule_tool: review.rule_tool,
            needs_approval: review.needs_approval,
            exceptional: review.exceptional,
            only_by_name: review.only_by_name,
        })
    }

    pub(super) fn subject(&self, call: &ToolCall) -> Subject {
        self.subject.clone().unwrap_or_else(|| Subject::arguments(&call.args))
    }

    /// The name that allow rules know the call by.
    pub(super) fn rule_tool<'a>(&self, call: &'a ToolCall) -> &'a str {
        self.rule_tool.unwrap_or(&call.name)
    }

    /// Whether `rules` allow the call, if no hook asks.
    pub(super) fn is_covered(&self, call: &ToolCall, rules: &[Rule]) -> bool {
        match (rules, self.only_by_name) {
            ([], _) => false,
            (_, true) => rules::allow_by_name(rules, self.rule_tool(call), &self.subject(call)),
            (_, false) => {
                rules::allow(rules, self.rule_tool(call), &self.subject(call), self.exceptional)
            }
        }
    }

    fn is_allowed(&self, run: &Run, call: &ToolCall, of_hooks: Option<HookDecision>) -> bool {
        match of_hooks {
            Some(HookDecision::Ask) => false,
            // A hook's `allow` cannot let a command out of the sandbox, show a secret or change a
            // protected file. A hook that was written for another program does not know of those.
            Some(HookDecision::Allow) if self.rule_tool.is_none() && !self.only_by_name => true,
            _ => self.is_covered(call, &run.allow.borrow()),
        }
    }

    pub(super) fn needs_answer(
        &self,
        run: &Run,
        call: &ToolCall,
        of_hooks: Option<HookDecision>,
    ) -> bool {
        (self.needs_approval || of_hooks == Some(HookDecision::Ask))
            && !self.is_allowed(run, call, of_hooks)
    }

    pub(super) fn for_hooks(
        &self,
        run: &Run,
        call: &ToolCall,
        of_hooks: Option<HookDecision>,
        read_only: bool,
    ) -> ReviewedCall {
        let needs_answer = self.needs_answer(run, call, of_hooks);
        ReviewedCall {
            subject: self.subject(call),
            would_ask: needs_answer && !approves_all(run),
            is_read_only: read_only,
            approves_all: approves_all(run),
        }
    }

    /// For a call that has passed the gate: whether it was approved as the very call that it is. A
    /// call that needs no approval was not, and neither was one that a wider rule let through.
    pub(super) fn was_approved(
        &self,
        run: &Run,
        call: &ToolCall,
        of_hooks: Option<HookDecision>,
    ) -> bool {
        approves_all(run) || self.only_by_name || self.needs_answer(run, call, of_hooks)
    }
}

fn approves_all(run: &Run) -> bool {
    run.config.settings.approval_mode == ApprovalMode::ApproveAll
}

impl ToolContext {
    /// Whether this very call has been approved: by an answer, by `approve_all`, or by a rule that
    /// had to name it.
    #[doc(hidden)]
    pub fn is_approved(&self) -> bool {
        self.emitter.approved_step == Some(self.step_id)
    }
}
