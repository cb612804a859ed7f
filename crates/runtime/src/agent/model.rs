//! The interface between the agent loop and a language model.

use std::{borrow::Cow, sync::Arc, time::Duration};

use async_trait::async_trait;

use crate::{
    agent::deltas::Deltas,
    call::spec::ToolSpec,
    events::{
        AgentEvent, AssistantTurn, Definitions, Message, ModelSettings, ServerTool, ToolChoice,
        Usage,
    },
    history::{requests::StoredRequest, size},
    run::emitter::Emitter,
};

/// A language model. Dropping one of its futures cancels that work.
#[async_trait]
pub trait Model: Send + Sync {
    /// The model's id, as `provider:name`. It may become more specific after
    /// [`prepare`](Self::prepare).
    fn id(&self) -> &str;

    /// All that decides which model replies, such as its id and its server's address. A rerun reuses
    /// a reply only while this stays the same.
    fn identity(&self) -> Cow<'_, str> {
        self.id().into()
    }

    /// The context window in tokens, if it is known.
    fn context_window(&self) -> Option<u64> {
        None
    }

    /// Whether replies report their cost under these settings. A run with a cost limit refuses a
    /// model whose replies do not.
    fn is_priced(&self, settings: &ModelSettings) -> bool {
        let _ = settings;
        false
    }

    /// What a request with this many tokens would cost in US dollars, if that is known beforehand.
    fn price(&self, input_tokens: u64, output_tokens: u64) -> Option<f64> {
        let _ = (input_tokens, output_tokens);
        None
    }

    /// Whether the model obeys a request's `tool_choice`. If not, the runtime does not rely on it.
    fn takes_tool_choice(&self) -> bool {
        false
    }

    /// Checks that the provider can run this server-side tool with these options.
    ///
    /// # Errors
    ///
    /// A message that says what the provider does not support.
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

/// One request to a model.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ModelRequest<'a> {
    /// The name of the agent that makes the request.
    pub agent: &'a str,
    /// The system prompt; it may be empty.
    pub instructions: &'a str,
    /// The history. Every tool call in it has its one result.
    pub messages: &'a [Message],
    /// The tools on offer, always in the same order.
    pub tools: &'a [Arc<ToolSpec>],
    /// Whether the model may, or must, call a tool.
    pub tool_choice: &'a ToolChoice,
    /// The model's settings, such as its temperature.
    pub settings: &'a ModelSettings,
    /// The JSON Schema of the final answer. The instructions state it too, and the runtime checks it.
    pub output_schema: Option<&'a serde_json::Value>,
    /// How many tokens of the window are kept free for the reply, where the window is known.
    pub output_room: Option<u64>,
    /// The context window in tokens, if the agent sets one.
    pub context_window: Option<u64>,
}

impl<'a> ModelRequest<'a> {
    /// A stored request as it was made. `tools` are those of its `definitions`.
    #[doc(hidden)]
    pub fn of_stored(
        stored: &'a StoredRequest,
        messages: &'a [Message],
        definitions: &'a Definitions,
        tools: &'a [Arc<ToolSpec>],
    ) -> Self {
        Self {
            agent: &stored.scope.agent,
            instructions: &stored.instructions,
            messages,
            tools,
            tool_choice: &definitions.tool_choice,
            settings: &stored.settings,
            output_schema: definitions.output_schema.as_ref(),
            output_room: stored.output_room,
            context_window: definitions.context_window,
        }
    }

    /// The tools that the reply may call.
    #[doc(hidden)]
    pub fn callable_tools(&self) -> &[Arc<ToolSpec>] {
        if *self.tool_choice == ToolChoice::None { &[] } else { self.tools }
    }

    /// An estimate of the request's input tokens.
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
    /// What the model wrote.
    pub turn: AssistantTurn,
    /// The tokens and cost, or `None` if the provider does not report them.
    pub usage: Option<Usage>,
    /// The usage covers several passes over the conversation, so it cannot be used to measure the
    /// conversation's size.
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
    is_unauthorized: bool,
}

/// What the runtime should do about a [`ModelError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// The failure may be temporary. Retry, after the wait that the provider asked for, if any.
    Transient(Option<Duration>),
    /// The server cannot be reached. This is seldom temporary, so it is retried only briefly.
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
            is_unauthorized: false,
        }
    }

    /// Adds the usage that the failed attempt was billed for.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage: (usage.requests > 0).then_some(usage), ..self }
    }

    /// An error that a retry would not fix.
    pub fn fatal(message: impl Into<String>) -> Self {
        Self::new(ModelErrorKind::Fatal, message)
    }

    /// The model cannot be used at present, for example because the account has no credit. The
    /// request is not retried, but the agent's fallback model takes over.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self { is_out_of_service: true, ..Self::fatal(message) }
    }

    /// The provider has refused the credential. No fallback takes over, since that would hide the fault.
    #[doc(hidden)]
    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self { is_unauthorized: true, ..Self::fatal(message) }
    }

    /// Whether any other request would fail in the same way.
    pub(crate) fn is_lasting(&self) -> bool {
        self.is_unauthorized || self.is_out_of_service || self.kind == ModelErrorKind::Unreachable
    }

    /// For a rate limit error: records how many requests the provider has served so far. While that
    /// count keeps rising, this request will get through too, so its retries do not count towards
    /// `max_retries`.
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

    /// An error that may be temporary.
    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(ModelErrorKind::Transient(None), message)
    }

    /// What the runtime should do about this error.
    pub fn kind(&self) -> ModelErrorKind {
        self.kind
    }
}

/// Receives progress reports from a model that is being downloaded or loaded.
pub struct LoadProgress {
    pub(crate) emitter: Emitter,
}

impl LoadProgress {
    /// Reports how far the download of `model` is.
    pub async fn downloaded(&self, model: &str, done_bytes: u64, total_bytes: u64) {
        let model = model.to_owned();
        self.emitter.emit(AgentEvent::ModelLoading { model, done_bytes, total_bytes }).await;
    }

    /// Emits a warning for the user.
    pub async fn warn(&self, message: impl Into<String>) {
        self.emitter.warn(message.into()).await;
    }
}
