//! What the process asks of the client, and what a running function says.

use llm_do_host::project::{
    events::{Form, RunId, StepId},
    runtime::Decision,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::RequestId;

/// Calls a function of the client's. An error's `message` goes to the model. An error of the kind
/// `unknown_outcome` says that the function may have had its effect.
#[derive(Serialize, JsonSchema)]
pub(crate) struct CallFunction {
    /// The request for the run, the batch or the eval that makes the call.
    pub(crate) request: RequestId,
    pub(crate) run_id: RunId,
    /// The number by which the function names this call while it runs.
    pub(crate) call: u64,
    pub(crate) name: String,
    /// They suit its `parameters`.
    pub(crate) args: Value,
}

/// What a function has returned.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FunctionReturned {
    #[serde(default)]
    pub(crate) value: Value,
}

/// Reports how a running function is getting on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FunctionProgress {
    pub(crate) call: u64,
    pub(crate) message: String,
    /// How much is done.
    pub(crate) progress: Option<f64>,
    pub(crate) total: Option<f64>,
}

/// Gives up what a running function has asked for.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FunctionWithdraws {
    pub(crate) call: u64,
    /// The id of the `function.ask`.
    pub(crate) id: RequestId,
}

/// Asks whether a call may run. An error counts as the answer `later`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct AskApproval {
    /// The request for the run, the batch or the eval that asks.
    pub(crate) request: RequestId,
    pub(crate) approval: Approval,
}

/// A call that needs an approval, or a running tool's question.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Approval {
    pub(crate) run_id: RunId,
    /// Its step.
    pub(crate) id: StepId,
    pub(crate) tool: String,
    pub(crate) args: Value,
    /// What the call would do, in words.
    pub(crate) description: String,
    /// The agents from the entry agent down to the one that makes the call.
    pub(crate) agent_path: Vec<String>,
    /// For a write: the file's text now, if it exists.
    pub(crate) old_text: Option<String>,
    /// For a write: the text that the file would have.
    pub(crate) new_text: Option<String>,
    /// Why a hook asks, if one does.
    pub(crate) hook_reason: Option<String>,
    /// Why a rerun or a resume asks, if it does.
    pub(crate) rerun_reason: Option<String>,
    /// Set if it is a question, whose answer may have `values`.
    pub(crate) question: Option<Form>,
}

/// The answer to an approval.
#[derive(Deserialize, JsonSchema)]
#[serde(tag = "decision", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Answer {
    /// Yes. A question's answer may have `values`.
    Approve { values: Option<Map<String, Value>> },
    /// No. The model is told the `reason`.
    Deny { reason: Option<String> },
    /// The run stops, and waits for an answer from any process.
    Later,
}

impl From<Answer> for Decision {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Approve { values } => values.map_or(Self::Approve, Self::Fill),
            Answer::Deny { reason } => Self::Deny(reason),
            Answer::Later => Self::Later,
        }
    }
}
