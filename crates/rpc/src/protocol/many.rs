//! Batches and evals.

use std::{collections::BTreeMap, num::NonZeroUsize, path::PathBuf};

use llm_do_host::project::events::RunId;
use llm_do_ui_adapter::TokenUsage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{RequestId, Settings};

/// Does what `llm-do batch` does, with the project's files as they are now.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RunBatch {
    pub(crate) project: u64,
    /// The path of the data.
    pub(crate) data: PathBuf,
    /// The path of the results, which identifies the batch.
    pub(crate) out: PathBuf,
    /// Whether the client is sent `approval.ask`. If not, a row stops to wait for an answer.
    #[serde(default)]
    pub(crate) asks: bool,
    /// The JSON Schema of each answer, in place of any that the agent has.
    pub(crate) output_schema: Option<Value>,
    /// Texts by any names, such as digests of what the functions read. The rows are out of date once
    /// one of them has changed. A name with ``function `NAME` `` in it is about that function.
    #[serde(default)]
    pub(crate) depends_on: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) options: BatchOptions,
    /// `max_cost` and `max_tokens` are for all rows together.
    #[serde(default)]
    pub(crate) settings: Settings,
}

/// All but the last two are the flags of `llm-do batch`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BatchOptions {
    /// How many rows run at once. Default: 8.
    pub(crate) jobs: Option<NonZeroUsize>,
    /// Makes a row's prompt from its columns, as in `Greet {{name}}`.
    pub(crate) template: Option<String>,
    /// The column that identifies rows.
    pub(crate) key: Option<String>,
    /// Run the rows that have failed, and no others.
    pub(crate) retry_failed: bool,
    /// Keep the answers that are out of date.
    pub(crate) keep_done: bool,
    /// Leave out the rows that give no valid input.
    pub(crate) skip_bad_rows: bool,
    /// Attach the files that the column `attachments` names. Without this, such a row fails.
    pub(crate) read_attachments: bool,
    /// Any text for the state of what the functions read, such as a database. The rows are out of
    /// date once it has changed.
    pub(crate) version: Option<String>,
}

/// A batch has ended, and its output has the rows' results.
#[derive(Serialize, JsonSchema)]
pub(crate) struct BatchEnded {
    /// False if it was cancelled before it had touched its output.
    pub(crate) has_begun: bool,
    /// What the rows have used.
    pub(crate) usage: TokenUsage,
    /// Set if it has stopped before every row had run.
    pub(crate) stopped: Option<Stopped>,
}

/// Why a batch or an eval has stopped early.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Stopped {
    pub(crate) cause: StopCause,
    pub(crate) message: String,
}

/// It was cancelled, its budget is used up, or a fault would make all the rest fail.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StopCause {
    Cancelled,
    Budget,
    Fault,
}

/// Does what `llm-do eval` does, with the project's files as they are now.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RunEval {
    pub(crate) project: u64,
    /// Eval files, or folders of them. Default: the project's own.
    #[serde(default)]
    pub(crate) files: Vec<PathBuf>,
    /// In place of files: cases, as an eval file has them.
    pub(crate) cases: Option<Vec<Value>>,
    /// As for a batch. Once one of them has changed, the eval is resumed only with `accept_changes`.
    #[serde(default)]
    pub(crate) depends_on: BTreeMap<String, String>,
    /// Whether the client is sent `approval.ask`. If not, a trial that needs an approval is an error.
    #[serde(default)]
    pub(crate) asks: bool,
    #[serde(default)]
    pub(crate) options: EvalOptions,
    /// `max_cost` and `max_tokens` are for all cases together.
    #[serde(default)]
    pub(crate) settings: Settings,
}

/// Each is the flag of `llm-do eval` of that name.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct EvalOptions {
    /// How many trials run at once. Default: 8.
    pub(crate) jobs: Option<NonZeroUsize>,
    /// The models to test. Default: the agents' own.
    pub(crate) models: Vec<String>,
    /// The model for every judge.
    pub(crate) judge_model: Option<String>,
    /// Only the cases whose name has this in it.
    pub(crate) filter: Option<String>,
    /// The trials of each case with each model. Default: 1.
    pub(crate) repeat: Option<NonZeroUsize>,
    /// The share of its trials that each model must pass, from 0 to 1.
    pub(crate) threshold: Option<f64>,
    /// The eval to compare with: its id, `last`, or a report's file.
    pub(crate) baseline: Option<String>,
    /// Fail if it is worse than the baseline.
    pub(crate) fail_if_worse: bool,
    /// The eval whose replies are taken where nothing has changed.
    pub(crate) reuse: Option<String>,
    /// Go on with the same eval after an interruption, or for its trials that had errors.
    pub(crate) resume: bool,
}

/// An eval has ended. It has either `stopped`, or a `report`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct EvalEnded {
    pub(crate) stopped: Option<Stopped>,
    /// Why it has not passed. Null if it has.
    pub(crate) shortfall: Option<String>,
    pub(crate) failures: Vec<EvalFailure>,
    /// What `llm-do eval --json` prints.
    pub(crate) report: Value,
}

/// A trial that has failed, or had an error.
#[derive(Serialize, JsonSchema)]
pub(crate) struct EvalFailure {
    /// The name of its case.
    pub(crate) case: String,
    pub(crate) model: String,
    pub(crate) run_id: Option<RunId>,
    pub(crate) output: Option<String>,
    /// Its error, or the first check that it has failed.
    pub(crate) reason: String,
}

/// How far a batch or an eval is. It is sent at the start, and after each row or trial.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Progress {
    pub(crate) request: RequestId,
    pub(crate) total: usize,
    pub(crate) ended: usize,
    /// How many of those have failed, or had an error.
    pub(crate) failed: usize,
    /// How many of them wait for an approval.
    pub(crate) waiting: usize,
    pub(crate) usage: TokenUsage,
}
