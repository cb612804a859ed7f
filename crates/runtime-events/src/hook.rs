//! What events say about a hook.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::StepId;

/// When a hook runs. The names are those of a `hooks` block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum HookPoint {
    /// Ahead of a conversation's first prompt.
    SessionStart,
    /// Before the entry agent gets a message from the user.
    UserPromptSubmit,
    /// Before the rules see a call.
    PreToolUse,
    /// After a tool has given a result.
    PostToolUse,
    /// The entry agent is about to answer.
    Stop,
    /// A called agent is about to answer.
    SubagentStop,
    /// An agent's history is about to be replaced with a summary.
    PreCompact,
}

impl std::fmt::Display for HookPoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

/// What a hook has decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HookDecision {
    /// The call needs no approval. A deny rule still refuses it.
    Allow,
    /// The call needs an approval, whatever the allow rules say.
    Ask,
    /// The call is not made, the prompt is refused, or the agent is sent back to work. After a
    /// call, the model gets the reason with the result.
    Block,
}

/// The outcome of a hook. The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HookOutcome {
    /// The hook's decision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<HookDecision>,
    /// The reason for the decision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// New arguments for the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub args: Option<Value>,
    /// After a call: what replaces its result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// `output` is no result, and only says that there is none. Code gets it as an error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withholds: bool,
    /// The run ends, with `reason` as its error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stops_run: bool,
    /// Text for the model, which it gets with the prompt or the result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// Text for the user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
}

impl HookOutcome {
    /// [`HookDecision::Allow`].
    pub fn allow() -> Self {
        Self { decision: Some(HookDecision::Allow), ..Self::default() }
    }

    /// [`HookDecision::Block`], for this reason.
    pub fn block(reason: impl Into<String>) -> Self {
        Self { decision: Some(HookDecision::Block), reason: Some(reason.into()), ..Self::default() }
    }

    /// Gives the call these arguments.
    #[must_use]
    pub fn with_args(self, args: Value) -> Self {
        Self { args: Some(args), ..self }
    }

    /// Replaces the call's result, and drops its attachments.
    #[must_use]
    pub fn with_output(self, output: impl Into<Value>) -> Self {
        Self { output: Some(output.into()), ..self }
    }

    /// Withholds the call's result. A model gets `notice` in its place, and code gets an error.
    #[must_use]
    pub fn withholding(self, notice: impl Into<String>) -> Self {
        Self { withholds: true, ..self.with_output(notice.into()) }
    }

    /// Gives the model this text.
    #[must_use]
    pub fn with_context(self, context: impl Into<String>) -> Self {
        Self { context: Some(context.into()), ..self }
    }
}

/// One run of a hook.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HookRun {
    /// When it runs.
    pub point: HookPoint,
    /// The hook's name. For a command hook, that is its command line.
    pub hook: String,
    /// The step whose call it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step_id: Option<StepId>,
}

impl HookRun {
    /// A run of `hook` at `point`.
    pub fn new(point: HookPoint, hook: impl Into<String>, step_id: Option<StepId>) -> Self {
        Self { point, hook: hook.into(), step_id }
    }
}
