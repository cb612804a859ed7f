use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Answerer, ApprovalId, ApprovalRequest, AssistantTurn, Attachment, BackgroundCommand,
    HookOutcome, HookRun, MessageId, ModelSettings, Outcome, Reason, ReplyDetails, RerunRecord,
    ResultSource, Rule, RunId, RunOptions, RunSettings, Sent, StepFailure, StepHeading, StepId,
    StepOrigin, ToolCall, ToolKind, ToolResult, Usage, UserMessage,
};

/// One thing that happened in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RuntimeEvent {
    /// The run.
    pub run_id: RunId,
    /// When, in Unix milliseconds. It never falls within a run.
    pub timestamp_ms: u64,
    /// What happened.
    pub kind: EventKind,
}

impl RuntimeEvent {
    /// An event of this run, at this time.
    pub fn new(run_id: RunId, timestamp_ms: u64, kind: EventKind) -> Self {
        Self { run_id, timestamp_ms, kind }
    }

    /// The agent's event, or `None` if this event is about the run as a whole.
    pub fn agent_event(&self) -> Option<&AgentEvent> {
        match &self.kind {
            EventKind::Agent { event, .. } => Some(event),
            _ => None,
        }
    }
}

/// What a [`RuntimeEvent`] reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(not(feature = "exhaustive"), non_exhaustive)]
pub enum EventKind {
    /// Always the first event.
    RunStarted {
        /// The entry agent.
        agent: String,
        /// The run's input. It is null in a resumed run, which keeps the input of the previous one.
        input: Value,
        /// The files that came with the input from memory, rather than by their paths.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
        /// The caller's options for the entry agent, if any.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        options: Option<Arc<RunOptions>>,
        /// The run's settings.
        settings: Box<RunSettings>,
        /// The run that this one resumes or continues.
        resumed_from: Option<RunId>,
        /// Set if the run begins a task that reruns an earlier one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rerun: Option<Arc<RerunRecord>>,
    },
    /// The run began or stopped waiting for an approval.
    StateChanged(RunState),
    /// How full the entry agent's window is.
    ContextMeasured {
        /// Tokens in the conversation.
        used_tokens: u64,
        /// The size of the window, in tokens.
        window: u64,
    },
    /// An agent did something.
    Agent {
        /// Which agent call.
        scope: Arc<AgentScope>,
        /// What it did.
        event: AgentEvent,
    },
    /// Always the last event.
    RunFinished {
        /// The entry agent.
        agent: String,
        /// How the run ended.
        outcome: Outcome,
        /// The sum over all agents.
        usage: Usage,
        /// From the first event to this one.
        duration_ms: u64,
    },
}

/// The state of a run that has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(not(feature = "exhaustive"), non_exhaustive)]
pub enum RunState {
    /// Nothing waits for an approval.
    Running,
    /// At least one step waits for an approval. Other steps may still be running.
    AwaitingApproval,
}

/// Where an agent call sits in the run's tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AgentScope {
    /// The agent's name.
    pub agent: String,
    /// 0 for the entry agent.
    pub depth: u32,
    /// The step that called this agent; null for the entry agent.
    pub parent_step_id: Option<StepId>,
}

impl AgentScope {
    /// The scope of the entry agent.
    pub fn entry(agent: impl Into<String>) -> Self {
        Self { agent: agent.into(), depth: 0, parent_step_id: None }
    }

    /// The scope of an agent that this one calls in `step_id`.
    pub fn child(&self, agent: impl Into<String>, step_id: StepId) -> Self {
        Self { agent: agent.into(), depth: self.depth + 1, parent_step_id: Some(step_id) }
    }
}

/// How an agent call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentStatus {
    /// It answered.
    Completed,
    /// It failed, or the run did.
    Error,
    /// It was stopped from outside, or is paused.
    Cancelled,
}

/// Something that one agent call did. An event that ends something repeats the facts that a reader
/// needs, so that the reader need not remember the start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(not(feature = "exhaustive"), non_exhaustive)]
pub enum AgentEvent {
    /// The call began.
    Started {
        /// The model's id.
        model: String,
        /// The system prompt.
        instructions: Arc<str>,
        /// The model's settings.
        settings: ModelSettings,
    },
    /// A user message: the agent's input or, later, a request to correct an answer. The model reads
    /// the results of `before` steps ahead of the input.
    UserMessage(Arc<UserMessage>),
    /// The agent's toolsets are open.
    Equipped {
        /// The names of the tools that the model is offered, in order.
        tools: Vec<String>,
    },
    /// A local model's files are being fetched.
    ModelLoading {
        /// The model's id.
        model: String,
        /// Bytes on disk.
        done_bytes: u64,
        /// Bytes in all.
        total_bytes: u64,
    },
    /// A request has been sent to the model.
    ModelRequested {
        /// The model's id.
        model: String,
        /// The id of the reply.
        message_id: MessageId,
        /// What was sent. `None` in the runs of releases that did not record it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sent: Option<Box<Sent>>,
    },
    /// More of the reply's text.
    TextDelta {
        /// The reply.
        message_id: MessageId,
        /// Only the new text.
        delta: String,
    },
    /// More of the reply's reasoning.
    ReasoningDelta {
        /// The reply.
        message_id: MessageId,
        /// Only the new text.
        delta: String,
    },
    /// A request failed and will be made again.
    Retrying {
        /// The failed reply, whose deltas must be discarded.
        message_id: MessageId,
        /// 1 for the first retry.
        attempt: u32,
        /// The wait before the retry.
        delay_ms: u64,
        /// What failed.
        reason: String,
    },
    /// The reply is complete, and is now part of the history.
    ModelReplied {
        /// The reply.
        message_id: MessageId,
        /// The whole reply.
        turn: Arc<AssistantTurn>,
        /// What the request used. A reused reply uses nothing.
        usage: Usage,
        /// How long it took.
        duration_ms: u64,
        /// How the reply came about.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        details: Option<Box<ReplyDetails>>,
    },
    /// A tool call became a step. Exactly one `StepFinished` follows, however the run ends.
    StepStarted {
        /// The step.
        step_id: StepId,
        /// The call.
        call: ToolCall,
        /// What executes the tool.
        kind: ToolKind,
        /// What made the call.
        origin: StepOrigin,
        /// The step whose code made the call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        within: Option<StepId>,
        /// What a workflow calls the step, and the phase that it belongs to.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        heading: Option<Box<StepHeading>>,
    },
    /// A step waits for an approval.
    ApprovalRequested(Arc<ApprovalRequest>),
    /// The wait for an approval has ended, with an answer or because the run has stopped.
    ApprovalResolved {
        /// The step.
        step_id: StepId,
        /// The request.
        approval_id: ApprovalId,
        /// The tool's name.
        tool: String,
        /// Whether the call may run.
        approved: bool,
        /// The allow rule that the answer added for the rest of the run.
        remembered: Option<Rule>,
        /// Who answered. `None` if nobody did, and in the runs of releases that did not record it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        answered_by: Option<Answerer>,
    },
    /// The answer to a request for approval is deferred. The step pauses, and a later run gets the
    /// answer.
    ApprovalDeferred {
        /// The step.
        step_id: StepId,
        /// The request.
        approval_id: ApprovalId,
        /// The tool's name.
        tool: String,
    },
    /// The run was started with the answer for a step that waited in the previous run. This event
    /// comes before all steps, so that the answer is recorded even if this run ends before it
    /// reaches that step.
    DecisionGiven {
        /// The step's id in the previous run.
        earlier_step_id: StepId,
        /// Whether the call may run.
        approved: bool,
        /// The reason for a denial.
        reason: Option<String>,
        /// Who answered. `None` in the runs of releases that did not record it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        answered_by: Option<Answerer>,
    },
    /// The run resumes the task of earlier runs.
    TaskResumed {
        /// The usage of those runs on this task.
        earlier_usage: Usage,
    },
    /// The agent's `before` list has changed since the run that is being resumed. A call that was
    /// in the old list too keeps its result, wherever it stands now.
    BeforeStepsChanged {
        /// The new list.
        calls: Vec<ToolCall>,
    },
    /// The tool executes as soon as the callback has accepted this event, and never before.
    ToolExecuting {
        /// The step.
        step_id: StepId,
        /// The tool's name.
        tool: String,
        /// What executes it.
        kind: ToolKind,
        /// The tool has no side effects, so it is safe to run again.
        read_only: bool,
        /// Its side effects stay in the working folder, so a rerun executes it again.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        stays_in_folder: bool,
    },
    /// A running tool reports progress.
    ToolProgress {
        /// The step.
        step_id: StepId,
        /// The tool's name.
        tool: String,
        /// The tool's output, or a message about its progress.
        message: String,
        /// How much is done.
        progress: Option<f64>,
        /// How much there is to do.
        total: Option<f64>,
    },
    /// A tool has stored a value for the runs that resume or continue this one.
    Noted {
        /// The key.
        key: String,
        /// The value.
        value: Value,
    },
    /// A step ended.
    StepFinished {
        /// The step.
        step_id: StepId,
        /// What executed it.
        kind: ToolKind,
        /// The result, as the model gets it.
        result: Arc<ToolResult>,
        /// `None` when it completed.
        failure: Option<StepFailure>,
        /// How long the tool executed, without the wait for approval.
        duration_ms: u64,
    },
    /// Older history is being summarised.
    CompactionStarted,
    /// A request was billed but produced no turn: it was for a summary, or it failed midway.
    Spent {
        /// The model's id.
        model: String,
        /// What the request used.
        usage: Usage,
        /// How long it took.
        duration_ms: u64,
        /// For a summary: how it came about.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        details: Option<Box<ReplyDetails>>,
    },
    /// The compaction has ended.
    CompactionFinished {
        /// The new history, or `None` if the compaction failed and nothing changed.
        history: Option<Vec<crate::Message>>,
    },
    /// Something is wrong, but the run goes on.
    Warning(String),
    /// The call ended.
    Finished {
        /// The model's id.
        model: String,
        /// How it ended.
        status: AgentStatus,
        /// The sum of this call's own requests.
        usage: Usage,
        /// How long it took.
        duration_ms: u64,
    },
    /// A request is held back, to keep within its provider's rate limit.
    Throttled {
        /// The model's id.
        model: String,
        /// The reply that is waited for.
        message_id: MessageId,
        /// The expected wait. If it grows, another of these events follows.
        delay_ms: u64,
    },
    /// A model is unavailable, and the agent call switches to its next fallback model.
    FellBack {
        /// The id of the unavailable model.
        from: String,
        /// The id of the fallback model.
        to: String,
        /// What failed.
        reason: String,
    },
    /// The last reply had a mistake that the runtime could repair without guessing.
    Repaired {
        /// The kind of mistake.
        kind: RepairKind,
        /// What was changed, in words.
        detail: String,
    },
    /// The user has sent the entry agent a message during the run. It waits for the next request.
    SteeringQueued(Arc<UserMessage>),
    /// All the messages that were waiting are now part of the history.
    SteeringDelivered,
    /// The run was stopped during a reply of the entry agent.
    ReplyInterrupted {
        /// The reply.
        message_id: MessageId,
        /// The text that its deltas had shown.
        text: String,
    },
    /// The step that is about to execute changes this file, and no other.
    FileTargeted {
        /// The step.
        step_id: StepId,
        /// The file's absolute path.
        path: String,
    },
    /// A background command has started, written something or ended. A run also begins with one of
    /// these events for each command that an earlier turn has left running.
    Background(BackgroundCommand),
    /// The agent call is about to fail for a reason that would affect any request, such as a wrong
    /// key.
    ModelUnusable {
        /// The model's id.
        model: String,
        /// What failed.
        reason: String,
    },
    /// The agent's toolsets add this to its system prompt, in place of what they added in earlier runs.
    Instructed {
        /// The added text.
        text: Arc<str>,
        /// The instruction files that are in it, such as AGENTS.md.
        files: Vec<String>,
    },
    /// A hook begins.
    HookStarted(HookRun),
    /// A hook has ended. A resumed run uses this outcome instead of running the hook again.
    HookFinished {
        /// Which hook ran, and for what.
        run: HookRun,
        /// The hook's outcome.
        outcome: Arc<HookOutcome>,
        /// How long it took.
        duration_ms: u64,
    },
    /// A tool has returned its result. Hooks see it before the step ends.
    ToolReturned {
        /// The step.
        step_id: StepId,
        /// The result, with nothing from a hook in it.
        result: Arc<ToolResult>,
    },
    /// Hooks have added to a queued steering message, or have refused it.
    SteeringRevised {
        /// The message's position in the queue.
        position: usize,
        /// The message that the model gets instead.
        message: Arc<UserMessage>,
    },
    /// In a rerun: the step's tool is not executed, and the step ends with a result from elsewhere.
    CallReused {
        /// The step.
        step_id: StepId,
        /// The tool's name.
        tool: String,
        /// Where the result is from.
        source: ResultSource,
    },
    /// In a rerun: the agent's next request, or one of its calls, cannot be reused.
    NotReused {
        /// The step of the call. `None` for a request.
        step_id: Option<StepId>,
        /// Why.
        reason: Reason,
    },
}

/// A kind of mistake in a model's reply that the runtime repairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RepairKind {
    /// A tool's argument had the wrong type or letter case.
    Arguments,
    /// The model wrote its reasoning into the text.
    Thinking,
    /// The model wrote a tool call as text.
    ToolCall,
    /// The model put the JSON of its answer in a code fence, or a choice in the wrong letter case.
    Answer,
}
