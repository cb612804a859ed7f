use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ApprovalId, ApprovalRequest, AssistantTurn, Attachment, MessageId, ModelSettings, Outcome,
    Rule, RunId, RunOptions, RunSettings, StepFailure, StepId, StepOrigin, ToolCall, ToolKind,
    ToolResult, Usage, UserMessage,
};

/// One thing that happened in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RuntimeEvent {
    /// The run.
    pub run_id: RunId,
    /// When, in Unix milliseconds. It never falls within a run.
    pub timestamp_ms: u64,
    /// What.
    pub kind: EventKind,
}

impl RuntimeEvent {
    /// An event of this run, at this time.
    pub fn new(run_id: RunId, timestamp_ms: u64, kind: EventKind) -> Self {
        Self { run_id, timestamp_ms, kind }
    }

    /// What an agent did, unless this event is about the run as a whole.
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
        /// Its input; null in a run that goes on with that of the run before.
        input: Value,
        /// The files that came with the input from memory, rather than by their paths.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
        /// What the caller asks of the entry agent, if anything.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        options: Option<Arc<RunOptions>>,
        /// The run's settings.
        settings: Box<RunSettings>,
        /// The run that this one carries on.
        resumed_from: Option<RunId>,
    },
    /// The run began or stopped waiting for an approval.
    StateChanged(RunState),
    /// How full the entry agent's window is.
    ContextMeasured {
        /// Tokens in the conversation.
        used_tokens: u64,
        /// Tokens that fit.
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
    /// At least one step does. Others may go on.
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

/// Something that one agent call did. An event that ends something repeats what a reader needs.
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
        /// How the model is asked to write.
        settings: ModelSettings,
    },
    /// The agent's input, which the results of `before` steps go in front of; or, later, the request
    /// to correct an answer.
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
    /// The wait for a reply begins.
    ModelRequested {
        /// The model's id.
        model: String,
        /// Names the reply.
        message_id: MessageId,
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
        /// The failed reply, whose deltas are void.
        message_id: MessageId,
        /// 1 for the first retry.
        attempt: u32,
        /// The wait before it.
        delay_ms: u64,
        /// What failed.
        reason: String,
    },
    /// The reply is whole, and now part of the history.
    ModelReplied {
        /// The reply.
        message_id: MessageId,
        /// All of it.
        turn: Arc<AssistantTurn>,
        /// What the request used.
        usage: Usage,
        /// How long it took.
        duration_ms: u64,
    },
    /// A tool call became a step. Exactly one `StepFinished` follows, however the run ends.
    StepStarted {
        /// The step.
        step_id: StepId,
        /// The call.
        call: ToolCall,
        /// What executes the tool.
        kind: ToolKind,
        /// Who asked.
        origin: StepOrigin,
        /// The step whose code made the call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        within: Option<StepId>,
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
    },
    /// The answer to a request for approval is put off. The step pauses, and a later run gets the answer.
    ApprovalDeferred {
        /// The step.
        step_id: StepId,
        /// The request.
        approval_id: ApprovalId,
        /// The tool's name.
        tool: String,
    },
    /// The run was started with the answer for a step that waited in the run before. It comes ahead
    /// of all the steps, so that the answer holds even if this run ends before it reaches that one.
    DecisionGiven {
        /// The step, as the run before numbered it.
        earlier_step_id: StepId,
        /// Whether the call may run.
        approved: bool,
        /// Why not.
        reason: Option<String>,
    },
    /// The run goes on with the input of the runs before it.
    TaskResumed {
        /// What those have used on that input.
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
        /// It changes nothing itself, so it is safe to run again.
        read_only: bool,
    },
    /// A running tool has news.
    ToolProgress {
        /// The step.
        step_id: StepId,
        /// The tool's name.
        tool: String,
        /// Its output or its words.
        message: String,
        /// How much is done.
        progress: Option<f64>,
        /// How much there is to do.
        total: Option<f64>,
    },
    /// A tool has something to be kept for the runs that carry on from this one.
    Noted {
        /// What it is kept under.
        key: String,
        /// What is kept.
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
    /// A request that gave no turn was billed: one for a summary, or one that failed part of the way.
    Spent {
        /// The model's id.
        model: String,
        /// What the request used.
        usage: Usage,
        /// How long it took.
        duration_ms: u64,
    },
    /// The compaction has ended.
    CompactionFinished {
        /// The history from now on; `None` when it failed and nothing changed.
        history: Option<Vec<crate::Message>>,
    },
    /// Something is wrong, but the run goes on.
    Warning(String),
    /// The call ended.
    Finished {
        /// The model's id.
        model: String,
        /// How.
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
    /// A model is unavailable, and the agent call goes on with the next of its models.
    FellBack {
        /// The id of the model that is given up.
        from: String,
        /// The id of the one that takes over.
        to: String,
        /// What failed.
        reason: String,
    },
    /// The last reply had a slip whose meaning was certain, and that meaning is acted on.
    Repaired {
        /// The sort of slip.
        kind: RepairKind,
        /// What was changed, in words.
        detail: String,
    },
}

/// A sort of slip in a model's reply that the runtime mends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RepairKind {
    /// A tool's argument had the wrong type.
    Arguments,
    /// The model wrote its thinking into the text.
    Thinking,
    /// It wrote a tool call as text.
    ToolCall,
    /// It wrote something around the JSON of its answer.
    Answer,
}
