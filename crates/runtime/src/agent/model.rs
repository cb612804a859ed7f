//! The interface between the agent loop and a language model.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use crate::{
    agent::deltas::Deltas,
    call::spec::ToolSpec,
    events::{AgentEvent, AssistantTurn, Message, ModelSettings, ServerTool, ToolChoice, Usage},
    history::size,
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
    /// The size of the window, where the agent states one.
    pub context_window: Option<u64>,
}

impl ModelRequest<'_> {
    /// The tools that the reply may call.
    #[doc(hidden)]
    pub fn callable_tools(&self) -> &[Arc<ToolSpec>] {
        if *self.tool_choice == ToolChoice::None { &[] } else { self.tools }
    }

    /// A guess at how many tokens the model will read.
    #[doc(hidden)]
    pub fn estimated_tokens(&self) -> u64 {
        let tools: usize = self.tools.iter().map(|tool| size::of_tool(tool)).sum();
        size::usual_tokens(self.instructions.len() + tools + size::of_messages(self.messages))
    }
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
    pub(crate) served_count: Option<u64>,
    is_out_of_service: bool,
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
        Self {
            kind,
            message: message.into(),
            usage: None,
            served_count: None,
            is_out_of_service: false,
        }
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

    /// The model cannot be used at present, such as for want of credit. It is not asked again, but
    /// an agent's fallback model takes over.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self { is_out_of_service: true, ..Self::fatal(message) }
    }

    /// For a refusal by a rate limit: says how many requests the provider has served so far. While
    /// that count rises, the request's turn will come, so it does not use up its retries.
    #[doc(hidden)]
    #[must_use]
    pub fn with_served_count(self, count: u64) -> Self {
        Self { served_count: Some(count), ..self }
    }

    /// Whether the fault is the model's or its provider's, so that another model might answer.
    pub(crate) fn is_unavailable(&self) -> bool {
        self.is_out_of_service
            || matches!(self.kind, ModelErrorKind::Transient(_) | ModelErrorKind::Unreachable)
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
