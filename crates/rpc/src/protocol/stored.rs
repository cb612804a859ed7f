//! Requests about stored runs, whichever process has them.

use llm_do_host::project::{
    events::{RunId, StepId},
    journal::{RunInfo, Status},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Answer;

/// Lists stored runs, newest first.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ListRuns {
    /// Only those of this project's folder, entry agent and scope.
    pub(crate) project: Option<u64>,
    /// Only those that the project's program is to resume: a crash or a shutdown has cut them off, or
    /// they have been answered. It goes with no other filter.
    pub(crate) due: bool,
    /// Only those that wait for an approval.
    pub(crate) waiting: bool,
    /// Only those with this status.
    #[schemars(with = "Option<StoredStatus>")]
    pub(crate) status: Option<Status>,
    /// Only those whose input has this text.
    pub(crate) search: Option<String>,
    /// Only the newest this many.
    pub(crate) limit: Option<usize>,
}

/// The status of a stored run.
#[derive(JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(dead_code, reason = "it is only the schema of `Status`")]
enum StoredStatus {
    Running,
    Interrupted,
    Completed,
    Error,
    Cancelled,
    Paused,
}

/// Stored runs.
#[derive(Serialize, JsonSchema)]
pub(crate) struct RunList {
    pub(crate) runs: Vec<StoredRun>,
}

/// A stored run, as `llm-do runs list --json` has it.
#[derive(Serialize, JsonSchema)]
pub struct StoredRun {
    run_id: RunId,
    #[schemars(with = "StoredStatus")]
    status: Status,
    /// In Unix milliseconds.
    started_at: u64,
    agent: String,
    /// The start of its input.
    prompt: String,
    duration_ms: u64,
    /// Null while it is running, as are the next two.
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cost_usd: Option<f64>,
    resumed_from: Option<RunId>,
    rerun_of: Option<RunId>,
    folder: String,
    project: String,
    /// This and the next two include the runs that it resumes.
    task_input_tokens: u64,
    task_output_tokens: u64,
    task_cost_usd: Option<f64>,
    /// Whether its changes to files have been undone.
    undone: bool,
    waiting_for: Vec<WaitingCall>,
}

/// A call that waits for an approval.
#[derive(Serialize, JsonSchema)]
pub(crate) struct WaitingCall {
    /// Its step, by which it is answered.
    id: StepId,
    tool: String,
    args: Value,
    agent: String,
    /// Why a hook asks, if one does.
    #[serde(skip_serializing_if = "Option::is_none")]
    hook_reason: Option<String>,
    /// Why a rerun or a resume asks, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    rerun_reason: Option<String>,
}

impl WaitingCall {
    pub(crate) fn all_of(run: &RunInfo) -> Vec<Self> {
        let calls = run.waiting.iter().filter(|waiting| waiting.needs_approval);
        calls
            .map(|waiting| Self {
                id: waiting.step_id,
                tool: waiting.call.name.clone(),
                args: waiting.call.args.clone(),
                agent: waiting.agent.clone(),
                hook_reason: waiting.hook_reason.clone(),
                rerun_reason: waiting.rerun_reason.clone(),
            })
            .collect()
    }
}

impl StoredRun {
    /// The entry for `run`.
    pub fn of(run: &RunInfo) -> Self {
        let RunInfo { header, status, task_usage, .. } = run;
        // A live run has no usage here, since programs treat these figures as final.
        let usage = (*status != Status::Running).then_some(run.usage);
        Self {
            run_id: header.run_id.clone(),
            status: *status,
            started_at: header.started_at_ms,
            agent: header.agent.clone(),
            prompt: header.prompt.clone(),
            duration_ms: run.duration_ms,
            input_tokens: usage.map(|usage| usage.input_tokens),
            output_tokens: usage.map(|usage| usage.output_tokens),
            cost_usd: usage.and_then(|usage| usage.cost_usd),
            resumed_from: header.resumed_from.clone(),
            rerun_of: header.origin.marks.rerun_of.clone(),
            folder: header.origin.folder.clone(),
            project: header.origin.project.clone(),
            task_input_tokens: task_usage.input_tokens,
            task_output_tokens: task_usage.output_tokens,
            task_cost_usd: task_usage.cost_usd,
            undone: run.decisions.is_undone,
            waiting_for: WaitingCall::all_of(run),
        }
    }
}

/// Answers a call that waits. A live run goes on at once. For one that has stopped, the answer is
/// stored until the run is resumed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AnswerRun {
    /// If this is given, the run must be one of that project's.
    pub(crate) project: Option<u64>,
    pub(crate) run: String,
    /// The call's `id`. It may be left out if only one waits.
    pub(crate) call: Option<StepId>,
    pub(crate) answer: Answer,
    /// Who has answered, for the record. Default: the account of the process.
    pub(crate) user: Option<String>,
}

/// Sends a live run's entry agent a message. The result is false if the run can no longer take it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SteerRun {
    /// If this is given, the run must be one of that project's.
    pub(crate) project: Option<u64>,
    pub(crate) run: String,
    pub(crate) text: String,
}

/// Cancels a run's task for good, in whichever state it is.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CancelTask {
    /// If this is given, the run must be one of that project's.
    pub(crate) project: Option<u64>,
    pub(crate) run: String,
}
