//! Hooks: the user's own code, which runs at fixed points of every agent call.

use std::path::Path;

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    call::{
        output::ToolError,
        rules::{self, Subject},
        spec::ToolSpec,
    },
    events::{AgentScope, HookOutcome, HookPoint, Pattern, Rule, RunId, ToolCall, ToolResult},
    run::session::Session,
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

    /// Runs it. An error refuses the prompt, blocks the call or withholds its result. At the other
    /// points it is a warning.
    async fn run(&self, event: &HookEvent<'_>) -> Result<HookOutcome, ToolError>;

    /// Whether the hook sees a call once its tool has reviewed it, and at no other time. The call
    /// is final by then, so the hook can block it or ask about it, but cannot change it.
    #[doc(hidden)]
    fn follows_review(&self) -> bool {
        false
    }

    /// Whether the hook may replace or withhold a result.
    #[doc(hidden)]
    fn may_redact(&self) -> bool {
        !self.follows_review()
    }

    /// Whether the hook stands for the guards that the skill in this file declares.
    #[doc(hidden)]
    fn guards_skill(&self, _file: &Path) -> bool {
        false
    }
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
    /// After a call: its result, with the changes of earlier hooks.
    pub result: Option<&'a ToolResult>,
    /// The user's prompt, or the agent's answer. Before a compaction it is `auto` or `manual`.
    pub text: &'a str,
    /// For an answer: whether a hook has already refused an answer to this task.
    pub was_sent_back: bool,
    /// For a hook that follows the review: what the review has found.
    #[doc(hidden)]
    pub reviewed: Option<&'a ReviewedCall>,
    /// The resources of the run or chat.
    #[doc(hidden)]
    pub session: &'a Session,
    /// The notes that tools stored in earlier runs, each with its key.
    #[doc(hidden)]
    pub earlier_notes: &'a [(String, Value)],
    /// The run goes on with the input of an earlier one.
    #[doc(hidden)]
    pub is_resumed: bool,
}

/// A call that its tool has reviewed, and that the rules are about to see.
#[derive(Clone, Debug)]
pub struct ReviewedCall {
    pub(crate) subject: Subject,
    /// A person would be asked about the call.
    pub would_ask: bool,
    /// The call changes nothing.
    pub is_read_only: bool,
    pub(crate) approves_all: bool,
}

impl ReviewedCall {
    /// The call as later hooks see it, once one has answered `ask`.
    pub(crate) fn once_a_hook_asks(&self) -> Self {
        Self { would_ask: !self.approves_all, ..self.clone() }
    }

    /// The command line, path or URL that rules are matched against.
    pub fn subject(&self) -> String {
        match self.subject.exact_rule("").pattern() {
            Some(Pattern::Exact(text) | Pattern::Glob(text)) => text.clone(),
            None => String::new(),
        }
    }

    /// Whether the pattern of `rule` covers the call, as it would in a deny rule.
    pub fn is_covered_by(&self, rule: &Rule) -> bool {
        rules::denying(std::slice::from_ref(rule), rule.tool(), &self.subject).is_some()
    }
}
