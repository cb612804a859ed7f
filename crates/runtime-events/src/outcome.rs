use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Rule;

/// How a run ended. Its last event and a process's exit code both come from this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[must_use = "a run can fail"]
#[cfg_attr(not(feature = "exhaustive"), non_exhaustive)]
pub enum Outcome {
    /// The entry agent gave this answer.
    Completed(String),
    /// The run could not go on.
    Failed(RunError),
    /// The run was stopped from outside.
    Cancelled(CancelReason),
    /// Steps wait for results or decisions from the caller, who can resume the run with them.
    Paused,
}

impl Outcome {
    /// Whether the run has stopped only because a call waits for an answer or a result.
    pub fn is_waiting(&self) -> bool {
        matches!(
            self,
            Self::Paused | Self::Failed(RunError::NeedsApproval { is_rejected: false, .. })
        )
    }

    /// The answer.
    ///
    /// # Errors
    ///
    /// The reason why the run has no answer.
    pub fn into_result(self) -> Result<String, RunError> {
        match self {
            Self::Completed(answer) => Ok(answer),
            Self::Failed(error) => Err(error),
            Self::Cancelled(_) | Self::Paused => Err(RunError::Cancelled),
        }
    }
}

/// What stopped a run from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CancelReason {
    /// A person or a program asked.
    Requested,
    /// The process is being shut down.
    Terminated,
    /// Whoever was reading the output has gone.
    ReaderGone,
}

/// Why a run, or one agent call in it, failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(not(feature = "exhaustive"), non_exhaustive)]
pub enum RunError {
    /// The project does not load.
    #[error("{0}")]
    InvalidProject(String),
    /// The input is not what the agent takes.
    #[error("{0}")]
    InvalidInput(String),
    /// The model could not be loaded or reached, or it failed.
    #[error("{0}")]
    Model(String),
    /// The conversation no longer fits the model's window.
    #[error("{0}")]
    ContextOverflow(String),
    /// The model declined, in these words if it gave any.
    #[error("the model declined to answer{}{}", if .0.is_empty() { "" } else { ": " }, .0)]
    Refusal(String),
    /// The answer was still invalid under the agent's `output_schema` after the model was asked to
    /// correct it.
    #[error("the answer does not suit the agent's `output_schema`, even after corrections: {0}")]
    InvalidOutput(String),
    /// A limit was reached.
    #[error("{0}")]
    Limit(Limit),
    /// A call needed an approval, and nobody could give it.
    #[error("`{tool}` needs an approval that could not be had{}{}", asked_by(.hook_reason.as_deref()), since(.rerun_reason.as_deref()))]
    NeedsApproval {
        /// The tool's name.
        tool: String,
        /// An allow rule that would let the call run, unless a hook asks.
        rule: Box<Rule>,
        /// Why a hook wants a person to be asked, if one does. No allow rule lets such a call run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        hook_reason: Option<String>,
        /// Why a rerun wants a person to be asked, if it does. No allow rule lets such a call run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rerun_reason: Option<String>,
        /// The mode `reject_all` has refused it, so it cannot be answered later.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_rejected: bool,
    },
    /// A toolset, such as an MCP server, could not be started.
    #[error("{0}")]
    Toolset(String),
    /// An entry function failed, or a hook has ended the run.
    #[error("{0}")]
    Code(String),
    /// The event callback failed.
    #[error("{0}")]
    Callback(String),
    /// The run was stopped from outside, or is paused. Only [`Outcome::into_result`] gives this.
    #[error("the run was cancelled")]
    Cancelled,
    /// A bug, in llm-do or in code that was plugged into it.
    #[error("internal error: {0}")]
    Internal(String),
}

fn asked_by(hook_reason: Option<&str>) -> String {
    hook_reason.map(|reason| format!(" (a hook asks: {reason})")).unwrap_or_default()
}

fn since(reason: Option<&str>) -> String {
    reason.map(|reason| format!(": {reason}")).unwrap_or_default()
}

/// A limit that was reached, with its value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(not(feature = "exhaustive"), non_exhaustive)]
pub enum Limit {
    /// An agent call took this many model turns and had no answer yet.
    MaxTurns(u32),
    /// An agent repeated a call this often, with the same result.
    MaxRepeats {
        /// The limit.
        repeats: u32,
        /// The tool that it called.
        tool: String,
    },
    /// The agents used this many tokens.
    MaxTokens(u64),
    /// The requests cost this many US dollars.
    MaxCost(f64),
    /// The run took this many milliseconds.
    Timeout(u64),
    /// This many agents were running at once, and one more was called.
    MaxAgents(u32),
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MaxTurns(turns) => write!(f, "no answer within max_turns ({turns})"),
            Self::MaxRepeats { repeats, tool } => write!(
                f,
                "the same call of `{tool}` kept giving the same result, up to max_repeats ({repeats})"
            ),
            Self::MaxTokens(tokens) => write!(f, "no answer within max_tokens ({tokens})"),
            Self::MaxCost(usd) => write!(f, "no answer within max_cost_usd ({usd})"),
            Self::MaxAgents(agents) => {
                write!(f, "more agents at work at once than max_agents ({agents})")
            }
            Self::Timeout(ms) => write!(f, "no answer within timeout_s ({})", *ms as f64 / 1000.0),
        }
    }
}
