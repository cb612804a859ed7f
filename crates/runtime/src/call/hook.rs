//! Hooks: the user's own code, which runs at fixed points of every agent call.

use async_trait::async_trait;

use crate::{
    call::{output::ToolError, spec::ToolSpec},
    events::{AgentScope, HookOutcome, HookPoint, RunId, ToolCall, ToolResult},
};

/// Watches the agents of a run at every depth, and may block, change or add to what they do.
///
/// Hooks run one after another, in the order that they were added. Each outcome is recorded as an
/// event, so a resumed run does not run the hook again.
#[async_trait]
pub trait Hook: Send + Sync {
    /// The hook's name in events. A resumed run uses it to find the recorded outcome.
    fn name(&self) -> &str;

    /// Whether the hook applies to `event`. If not, it is not run, and does not show in the events.
    fn matches(&self, event: &HookEvent<'_>) -> bool;

    /// Runs it. An error blocks the call at [`HookPoint::PreToolUse`], and is a warning elsewhere.
    async fn run(&self, event: &HookEvent<'_>) -> Result<HookOutcome, ToolError>;
}

/// The event that a [`Hook`] is run for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HookEvent<'a> {
    /// The point in the agent call.
    pub point: HookPoint,
    /// The run.
    pub run_id: &'a RunId,
    /// The first run of the conversation, which stays the same across turns and resumes.
    pub conversation_id: &'a RunId,
    /// The agent call.
    pub scope: &'a AgentScope,
    /// Before and after a call: the tool, and the call with the changes of earlier hooks.
    pub call: Option<(&'a ToolSpec, &'a ToolCall)>,
    /// After a call: its result.
    pub result: Option<&'a ToolResult>,
    /// The user's prompt, or the agent's answer.
    pub text: &'a str,
    /// For an answer: whether a hook has already refused an answer to this task.
    pub was_sent_back: bool,
}
