//! A hook with an `if`, which runs only for the calls that one of Claude Code's rules covers.

use llm_do_runtime::{
    Hook, HookEvent, ToolError, async_trait,
    events::{HookDecision, HookOutcome},
};
use llm_do_tools::CommandHook;

use super::permissions::CallFilter;

pub(super) struct FilteredHook {
    pub(super) hook: CommandHook,
    pub(super) filter: CallFilter,
}

#[async_trait]
impl Hook for FilteredHook {
    fn name(&self) -> &str {
        self.hook.name()
    }

    fn matches(&self, event: &HookEvent<'_>) -> bool {
        let Some((tool, call)) = event.call else { return false };
        // The output of a background command comes without that command, so it may be of any.
        let is_of_a_job =
            event.result.is_some() && ["shell_output", "shell_stop"].contains(&tool.name());
        self.hook.matches(event)
            && (self.filter.covers(tool, &call.args)
                || is_of_a_job && self.filter.is_for_the_shell())
    }

    fn follows_review(&self) -> bool {
        self.hook.follows_review()
    }

    fn may_redact(&self) -> bool {
        self.hook.may_redact()
    }

    async fn run(&self, event: &HookEvent<'_>) -> Result<HookOutcome, ToolError> {
        let mut outcome = self.hook.run(event).await?;
        // The filter takes whatever may match, such as a line with one such command among others.
        // That is right for a guard, and too wide for an approval.
        outcome.decision.take_if(|decision| *decision == HookDecision::Allow);
        Ok(outcome)
    }
}
