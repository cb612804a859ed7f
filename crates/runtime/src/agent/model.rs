//! The interface between the agent loop and a language model.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use crate::{
    call::spec::ToolSpec,
    events::{
        AgentEvent, AssistantTurn, Message, MessageId, ModelSettings, ServerTool, ToolChoice, Usage,
    },
    run::emitter::Emitter,
};

/// A language model. Dropping one of its futures cancels that work.
#[async_trait]
pub trait Model: Send + Sync {
    /// Its `provider:name`. [`prepare`](Self::prepare) may make it more exact.
    fn id(&self) -> &str;

    /// How many tokens fit in a conversation, where that is known.
    fn context_window(&self) -> Option<u64> {
        None
    }

    /// Whether its replies come with their cost, under these settings. A run with a budget refuses a
    /// model whose do not.
    fn is_priced(&self, settings: &ModelSettings) -> bool {
        let _ = settings;
        false
    }

    /// Whether it keeps to a request's `tool_choice`. One that does not is never asked to.
    fn takes_tool_choice(&self) -> bool {
        false
    }

    /// Says whether its provider can run this tool, with these options.
    ///
    /// # Errors
    ///
    /// What it lacks.
    fn check_server_tool(&self, tool: &ServerTool) -> Result<(), String> {
        Err(format!("`{}` has no server-side `{}`", self.id(), tool.tool_type.name()))
    }

    /// Gets ready to reply, say by fetching weights. Called before each agent call's first request,
    /// so it should be quick the second time.
    async fn prepare(&self, progress: &LoadProgress) -> Result<(), ModelError> {
        let _ = progress;
        Ok(())
    }

    /// Makes one attempt at a reply, passing its text to `deltas` as it is written.
    async fn reply(&self, request: &ModelRequest<'_>, deltas: &Deltas)
    -> Result<Reply, ModelError>;
}

/// Everything that a model is told.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ModelRequest<'a> {
    /// The name of the agent that asks.
    pub agent: &'a str,
    /// The system prompt; it may be empty.
    pub instructions: &'a str,
    /// The history. Every tool call in it has its one result.
    pub messages: &'a [Message],
    /// The tools on offer, always in the same order.
    pub tools: &'a [Arc<ToolSpec>],
    /// Whether one of them may, or must, be called.
    pub tool_choice: &'a ToolChoice,
    /// How to write.
    pub settings: &'a ModelSettings,
    /// The JSON Schema of the final answer. The instructions state it too, and the runtime checks it.
    pub output_schema: Option<&'a serde_json::Value>,
    /// How many tokens of the window are kept free for the reply, where the window is known.
    pub output_room: Option<u64>,
}

/// A model's whole reply.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply {
    /// What it wrote.
    pub turn: AssistantTurn,
    /// What that used; `None` when the provider does not say.
    pub usage: Option<Usage>,
    /// The usage covers more than one pass over the conversation, so it says nothing of its size.
    pub is_cumulative: bool,
}

impl Reply {
    /// A reply and its usage.
    pub fn new(turn: AssistantTurn, usage: Option<Usage>) -> Self {
        Self { turn, usage, is_cumulative: false }
    }
}

/// Why a model gave no reply. The message names the cause and, where there is one, the fix.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    kind: ModelErrorKind,
    message: String,
    pub(crate) usage: Option<Usage>,
}

/// What the runtime should do about a [`ModelError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// It may pass: try again, after the wait that the provider asked for, if any.
    Transient(Option<Duration>),
    /// Nothing answers there. Tried again only briefly: it is seldom a passing fault.
    Unreachable,
    /// The request does not fit the model's window.
    ContextOverflow,
    /// Trying again would fail again.
    Fatal,
}

impl ModelError {
    /// An error of this kind.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), usage: None }
    }

    /// Says what the attempt was billed for all the same.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage: (usage.requests > 0).then_some(usage), ..self }
    }

    /// An error that trying again will not mend.
    pub fn fatal(message: impl Into<String>) -> Self {
        Self::new(ModelErrorKind::Fatal, message)
    }

    /// An error that may pass.
    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(ModelErrorKind::Transient(None), message)
    }

    /// What to do about it.
    pub fn kind(&self) -> ModelErrorKind {
        self.kind
    }
}

/// Takes a reply as it is written. Its methods wait while the run's reader is behind.
pub struct Deltas {
    pub(crate) emitter: Emitter,
    pub(crate) message_id: MessageId,
    /// False for a summary, which is not something that the agent says.
    pub(crate) emits_deltas: bool,
}

impl Deltas {
    /// Reports more text.
    pub async fn text(&self, delta: impl Into<String>) {
        let (message_id, delta) = (self.message_id, delta.into());
        if self.emits_deltas && !delta.is_empty() {
            self.emitter.emit(AgentEvent::TextDelta { message_id, delta }).await;
        }
    }

    /// Tells the user something that they should know.
    pub async fn warn(&self, message: impl Into<String>) {
        self.emitter.warn(message.into()).await;
    }

    /// Reports more reasoning.
    pub async fn reasoning(&self, delta: impl Into<String>) {
        let (message_id, delta) = (self.message_id, delta.into());
        if self.emits_deltas && !delta.is_empty() {
            self.emitter.emit(AgentEvent::ReasoningDelta { message_id, delta }).await;
        }
    }
}

/// Takes the news of a model that is getting ready.
pub struct LoadProgress {
    pub(crate) emitter: Emitter,
}

impl LoadProgress {
    /// Reports how far the download of `model` is.
    pub async fn downloaded(&self, model: &str, done_bytes: u64, total_bytes: u64) {
        let model = model.to_owned();
        self.emitter.emit(AgentEvent::ModelLoading { model, done_bytes, total_bytes }).await;
    }

    /// Tells the user something that they should know.
    pub async fn warn(&self, message: impl Into<String>) {
        self.emitter.warn(message.into()).await;
    }
}
