//! Requests that last as long as a run.

use llm_do_host::project::events::RunId;
use llm_do_ui_adapter::{ErrorInfo, TokenUsage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Settings, WaitingCall};

/// What every new run has.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewRun {
    pub(crate) project: u64,
    /// Its id: 32 random digits in lower-case hexadecimal, which the client chooses.
    pub(crate) run_id: RunId,
    /// Whether its events are sent.
    #[serde(default)]
    pub(crate) events: bool,
    /// Whether the client is sent `approval.ask`. If not, the run stops to wait for an answer.
    #[serde(default)]
    pub(crate) asks: bool,
    /// The JSON Schema of the answer, in place of any that the agent has.
    pub(crate) output_schema: Option<Value>,
    /// They apply over the project's.
    #[serde(default)]
    pub(crate) settings: Settings,
}

/// Starts a task, and answers when its run has ended.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StartRun {
    pub(crate) run: NewRun,
    /// The prompt, or the object that the agent's `input_schema` describes. Default: the project's
    /// `entry.args`.
    #[serde(default)]
    pub(crate) input: Value,
    /// The paths of files for the model, absolute or from the project's folder.
    #[serde(default)]
    pub(crate) attachments: Vec<String>,
    /// A run whose conversation it continues.
    pub(crate) after: Option<String>,
}

/// Goes on with a task that has stopped, and answers when the new run has ended.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ResumeRun {
    pub(crate) run: NewRun,
    /// Any run of the task.
    pub(crate) of: String,
}

/// Answers a task's input again with the project's files as they are now, and reuses what has not
/// changed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RerunRun {
    pub(crate) run: NewRun,
    /// Any run of the task.
    pub(crate) of: String,
    /// Reuse no reply.
    #[serde(default)]
    pub(crate) fresh: bool,
    /// Ask the models anew from this step on.
    pub(crate) from_step: Option<String>,
    /// First put the files back as the earlier task found them.
    #[serde(default)]
    pub(crate) restore_files: bool,
}

/// How a run has ended.
#[derive(Serialize, JsonSchema)]
pub(crate) struct RunEnded {
    /// The task's newest run. A resume that could get no further starts none, and names the last.
    pub(crate) run_id: RunId,
    pub(crate) status: Ending,
    /// The answer, if it has completed.
    pub(crate) text: Option<String>,
    /// Whether that is JSON of an output schema.
    pub(crate) is_json: bool,
    /// What all the task's runs have used.
    pub(crate) usage: TokenUsage,
    /// What went wrong, if it has failed.
    pub(crate) error: Option<ErrorInfo>,
    /// The calls that wait for an approval.
    pub(crate) waiting_for: Vec<WaitingCall>,
    pub(crate) warnings: Vec<String>,
}

/// How a run has ended.
#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Completed,
    Waiting,
    Error,
    Cancelled,
}
