//! The UI protocol's types. Their doc comments are the descriptions in its JSON Schema.

use std::sync::Arc;

use llm_do_runtime_events::{
    AgentScope, AgentStatus, Answerer, ApprovalId, BackgroundCommand, FailedCommand, Form,
    HookOutcome, HookRun, MessageId, RepairKind, ResultSource, RunId, StepFailure, StepId,
    ToolKind,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

/// One thing for a display to show.
#[derive(Clone, Debug, PartialEq)]
pub struct UiEvent {
    /// The run.
    pub run_id: RunId,
    /// When, in Unix milliseconds.
    pub timestamp: u64,
    /// What happened.
    pub payload: UiPayload,
}

/// What a [`UiEvent`] says. Each variant is one JSON-RPC method.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum UiPayload {
    /// `run.status`
    Status(StatusUpdate),
    /// `run.context`
    Context(ContextUpdate),
    /// `agent.event`
    Agent(AgentUpdate),
}

/// The run's status. The first line and the last are one of these.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct StatusUpdate {
    /// The status from now on.
    pub status: RunStatus,
    /// On the first line: the version of this protocol.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<u32>,
    /// In the first event of a rerun: the newest run of the task that it reruns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rerun_of: Option<RunId>,
    /// On the last line: what the whole run used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<TokenUsage>,
    /// On the last line: how long the run took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    /// With the status `error`: what went wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorInfo>,
    /// On the last line: the run has stopped only because a call waits for an answer, and goes on
    /// once it has one.
    #[serde(rename = "waiting", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_waiting: bool,
}

impl From<RunStatus> for StatusUpdate {
    fn from(status: RunStatus) -> Self {
        Self {
            status,
            protocol: None,
            rerun_of: None,
            usage: None,
            duration_ms: None,
            error: None,
            is_waiting: false,
        }
    }
}

/// The status of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    /// It is working.
    Running,
    /// A step waits for an approval.
    AwaitingUi,
    /// It answered.
    Completed,
    /// It failed.
    Error,
    /// It was stopped from outside.
    Cancelled,
}

impl RunStatus {
    /// Whether the run is over.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Completed | Self::Error | Self::Cancelled)
    }
}

/// Why a run failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ErrorInfo {
    /// For a program to tell failures apart.
    pub code: ErrorCode,
    /// For a person: the cause, and the fix where there is one.
    pub message: String,
    /// The flags with which a resumed run would get further. The message names them too.
    #[serde(skip)]
    pub flags: Option<String>,
    /// With the code `needs_approval`: why a hook wants a person to be asked, if one does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook_reason: Option<String>,
    /// With the code `needs_approval`: why a rerun wants a person to be asked, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rerun_reason: Option<String>,
    /// No flag helps, but an answer to the stored run does.
    #[serde(skip)]
    pub needs_answer: bool,
}

/// The kind of a run's failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// The project does not load.
    InvalidProject,
    /// The input is not what the agent takes.
    InvalidInput,
    /// The model could not be loaded or reached, or it failed.
    ModelError,
    /// The conversation no longer fits the model's window.
    ContextOverflow,
    /// The model declined.
    Refusal,
    /// The answer does not suit the agent's `output_schema`.
    InvalidOutput,
    /// A limit was reached.
    Limit,
    /// A call needed an approval, and nobody could give it.
    NeedsApproval,
    /// A toolset, such as an MCP server, could not be started.
    ToolsetError,
    /// An entry function failed.
    CodeError,
    /// The run's events could not be written.
    OutputError,
    /// A bug.
    Internal,
}

/// Tokens and their price.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct TokenUsage {
    /// Tokens read, cached ones included.
    pub input_tokens: u64,
    /// The part of them that came from a cache.
    pub cached_tokens: u64,
    /// Tokens written.
    pub output_tokens: u64,
    /// The price in US dollars; null if unknown.
    pub cost_usd: Option<f64>,
}

/// How much of the entry agent's window is free.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ContextUpdate {
    /// From 0 to 100, rounded down.
    #[schemars(range(max = 100))]
    pub context_left_percent: u8,
}

/// Something that an agent did.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct AgentUpdate {
    /// Which agent call.
    #[serde(flatten)]
    pub scope: Arc<AgentScope>,
    /// What it did.
    pub event: UiAgentEvent,
}

/// How a step ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    /// The tool returned a result.
    Completed,
    /// The step has no result, or its result is an error.
    Error,
}

/// A file that went to a model, without its content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FileInfo {
    /// Its path or label.
    pub name: String,
    /// Such as `image/png`.
    pub media_type: String,
}

/// What an agent did. Readers should skip a `type` that they do not know.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "fields are described with their variant, as in docs/events.md")]
pub enum UiAgentEvent {
    /// The agent's input.
    UserMessage {
        content: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<FileInfo>,
    },
    /// An agent call begins.
    AgentStart { model: String },
    /// It ends. `usage` counts its own requests, not those of agents that it called.
    AgentComplete { model: String, status: AgentStatus, duration_ms: u64, usage: TokenUsage },
    /// More of a reply's text.
    TextDelta { message_id: MessageId, delta: String },
    /// More of a reply's reasoning.
    ReasoningDelta { message_id: MessageId, delta: String },
    /// A reply's whole text.
    Text { message_id: MessageId, content: String },
    /// A tool call begins. `step_number` counts from 1 across the run. A call that code
    /// makes has `within_step_id`, the step of that code. A workflow may give a call a `phase`, which
    /// groups it with others of that step, and a `label` as its name. `is_entry` says that the agent
    /// is code, such as a workflow, and that this step is its whole call.
    StepStart {
        step_id: StepId,
        title: String,
        step_number: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        within_step_id: Option<StepId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        label: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_entry: bool,
    },
    /// The step's tool and arguments.
    ToolCall { step_id: StepId, tool: String, kind: ToolKind, args: Value, tool_call_id: String },
    /// The step waits for an approval. A write has `new_text`, and `old_text` if the file exists.
    /// `rule` is what a yes for the whole run would allow. `hook_reason` is why a hook asks, and
    /// `rerun_reason` is why a rerun does.
    ApprovalRequest {
        step_id: StepId,
        approval_id: ApprovalId,
        tool: String,
        args: Value,
        description: String,
        agent_path: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        rule: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        old_text: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        new_text: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        hook_reason: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        rerun_reason: Option<String>,
    },
    /// The wait for an approval has ended, with an answer or because the run has stopped. An
    /// answer has `answered_by`.
    ApprovalResult {
        step_id: StepId,
        approval_id: ApprovalId,
        tool: String,
        approved: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        answered_by: Option<Answerer>,
    },
    /// A running tool's output or progress.
    ToolProgress {
        step_id: StepId,
        tool: String,
        message: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        progress: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        total: Option<f64>,
    },
    /// The step's result: a string, or any other JSON. A command that exits with a code other than 0
    /// is no error, and has `failed_command`.
    ToolResult {
        step_id: StepId,
        tool: String,
        result: Value,
        tool_call_id: String,
        is_error: bool,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<FileInfo>,
        #[serde(skip_serializing_if = "Option::is_none")]
        failed_command: Option<FailedCommand>,
    },
    /// The step ends. `duration_ms` leaves out the wait for approval.
    StepComplete {
        step_id: StepId,
        tool: String,
        status: StepStatus,
        duration_ms: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<StepFailure>,
        #[serde(skip_serializing_if = "Option::is_none")]
        failed_command: Option<FailedCommand>,
    },
    /// What one model request used.
    Usage {
        model: String,
        #[serde(flatten)]
        usage: TokenUsage,
        duration_ms: u64,
    },
    /// A request failed and will be made again. Discard the deltas of `message_id`.
    Retry { attempt: u32, delay_ms: u64, reason: String, message_id: MessageId },
    /// Older history is being summarised.
    CompactionStart { timestamp: u64 },
    /// The compaction has ended. `compacted` is false if it failed.
    CompactionComplete { timestamp: u64, compacted: bool },
    /// A local model's download.
    ModelLoading { model: String, done_bytes: u64, total_bytes: u64 },
    /// The wait for a reply begins.
    ModelRequest { model: String, message_id: MessageId },
    /// The model declined, and the agent call fails.
    Refusal { content: String },
    /// Something is wrong, but the run goes on.
    Warning { message: String },
    /// The run's answer. Once, and only in a run that completed.
    Final { content: String },
    /// Sent instead of `approval_result` when the answer is deferred and the step pauses.
    ApprovalDeferred { step_id: StepId, approval_id: ApprovalId, tool: String },
    /// The run resumes the task of earlier runs, which have used `earlier_usage` on it.
    TaskResumed { earlier_usage: TokenUsage },
    /// The request for `message_id` waits about `delay_ms`, to keep within a rate limit.
    RateLimit { model: String, message_id: MessageId, delay_ms: u64 },
    /// The model `from` is unavailable, and the agent goes on with `to`.
    ModelFallback { from: String, to: String, reason: String },
    /// A mistake in the last reply was repaired. `detail` says how.
    Repair { kind: RepairKind, detail: String },
    /// The user has sent a message during the run. It waits for the entry agent's next request.
    Steer {
        content: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<FileInfo>,
    },
    /// The model is sent all the `steer` messages that were waiting.
    SteerDelivered,
    /// A command that outlives its step has started, written something or ended.
    Background(BackgroundCommand),
    /// The agent has been given these instruction files, such as AGENTS.md.
    Instructions { files: Vec<String> },
    /// A hook begins.
    HookStart(HookRun),
    /// A hook has ended. A hook that the run's end cuts off has no such event.
    HookComplete {
        #[serde(flatten)]
        run: HookRun,
        #[serde(flatten)]
        outcome: HookOutcome,
        duration_ms: u64,
    },
    /// The `approval_request` that follows is a running tool's question, and its answer may have values.
    Question {
        step_id: StepId,
        approval_id: ApprovalId,
        #[serde(flatten)]
        form: Form,
    },
    /// In a rerun: the reply that the next `usage` is for is an earlier task's, and cost nothing. When
    /// a model wrote it, it used `saved` and took `saved_ms`.
    ReplyReused { saved: TokenUsage, saved_ms: u64 },
    /// In a rerun: the step's tool is not executed, and its result is `recorded` or `given`.
    CallReused { step_id: StepId, tool: String, source: ResultSource },
    /// In a rerun: why the agent's next request is made anew or, with `step_id`, that call.
    NotReused {
        #[serde(skip_serializing_if = "Option::is_none")]
        step_id: Option<StepId>,
        reason: String,
    },
    /// The request for `message_id` has got no reply, although a `usage` before this may have billed
    /// it. There is no `error` if the run was stopped.
    RequestFailed {
        message_id: MessageId,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
}
