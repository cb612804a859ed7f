//! The interface between the agent loop and a tool.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    RunResource, Subject,
    code::Underneath,
    emitter::Emitter,
    events::{AgentEvent, Attachment, StepId, StepOrigin, TextEdit, ToolKind},
    schema::LazySchema,
};

/// Something that an agent can call. For a closure, see [`FnTool`](crate::FnTool).
///
/// Arguments reach a tool only after they have been checked against its schema. Dropping one of
/// its futures cancels that work.
#[async_trait]
pub trait Tool: Send + Sync {
    /// What the tool is called, takes and does.
    fn spec(&self) -> &Arc<ToolSpec>;

    /// Says what a call would do, without doing it. An error here spares asking for an approval.
    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        let _ = args;
        Ok(Review::new(self.spec().needs_approval))
    }

    /// Executes a call. An error goes back to the model, and the run goes on.
    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError>;
}

/// What a tool is called, takes and does.
#[derive(Clone, Debug)]
pub struct ToolSpec {
    name: String,
    description: String,
    pub(crate) parameters: LazySchema,
    pub(crate) kind: ToolKind,
    pub(crate) read_only: bool,
    pub(crate) ordered: bool,
    pub(crate) checks_own_arguments: bool,
    pub(crate) needs_approval: bool,
}

impl ToolSpec {
    /// A function that takes an object of the JSON Schema `parameters`. It is taken to have side
    /// effects, runs beside the other calls of its turn, and needs no approval.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters: LazySchema::new(parameters),
            kind: ToolKind::Function,
            read_only: false,
            ordered: false,
            checks_own_arguments: false,
            needs_approval: false,
        }
    }

    /// Says what executes the tool.
    #[must_use]
    pub fn with_kind(self, kind: ToolKind) -> Self {
        Self { kind, ..self }
    }

    /// Says that it changes nothing itself, so that a call is safe to repeat. The agents that it
    /// calls may change things: their steps are on record.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// Makes a call keep its place in the model's order: it starts when the earlier calls of its
    /// turn have ended, and the later ones wait for it.
    #[must_use]
    pub fn ordered(self) -> Self {
        Self { ordered: true, ..self }
    }

    /// Leaves the arguments to the tool, for one that converts what its schema would refuse.
    #[must_use]
    pub fn checks_own_arguments(self) -> Self {
        Self { checks_own_arguments: true, ..self }
    }

    /// Makes a call need approval.
    #[must_use]
    pub fn needs_approval(self) -> Self {
        Self { needs_approval: true, ..self }
    }

    /// The name that a model calls it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the model is told that it does.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The JSON Schema of its arguments.
    pub fn parameters(&self) -> &Value {
        self.parameters.as_value()
    }
}

/// What one call would do.
#[derive(Clone, Debug)]
pub struct Review {
    pub(crate) needs_approval: bool,
    pub(crate) description: Option<String>,
    pub(crate) edit: Option<TextEdit>,
    pub(crate) subject: Option<Subject>,
    pub(crate) read_only: bool,
    pub(crate) only_from_a_model: bool,
    pub(crate) exceptional: bool,
    pub(crate) rememberable: bool,
}

impl Review {
    /// A call that does or does not need approval.
    pub fn new(needs_approval: bool) -> Self {
        Self {
            needs_approval,
            description: None,
            edit: None,
            subject: None,
            read_only: false,
            only_from_a_model: false,
            exceptional: false,
            rememberable: true,
        }
    }

    /// Says what the patterns of rules are matched against. By default that is the arguments as JSON.
    #[must_use]
    pub fn with_subject(self, subject: Subject) -> Self {
        Self { subject: Some(subject), ..self }
    }

    /// Says that this call changes nothing, though others of the tool may.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// Says that the call needs no approval when it is the project's own, as in a `before` step.
    #[must_use]
    pub fn only_from_a_model(self) -> Self {
        Self { only_from_a_model: true, ..self }
    }

    /// Says that the call asks for more than the tool usually does. A rule for the whole tool does
    /// not cover it, and approving everything passes it only with a warning.
    #[must_use]
    pub fn exceptional(self) -> Self {
        Self { exceptional: true, ..self }
    }

    /// Says that no rule for this call is narrow enough to offer for the rest of the run.
    #[must_use]
    pub fn once_only(self) -> Self {
        Self { rememberable: false, ..self }
    }

    /// Describes the call to whoever is asked.
    #[must_use]
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Shows them the change that it would make to a file.
    #[must_use]
    pub fn with_edit(self, edit: TextEdit) -> Self {
        Self { edit: Some(edit), ..self }
    }
}

/// What a tool returns.
#[derive(Clone, Debug)]
pub struct ToolOutput {
    pub(crate) content: Value,
    pub(crate) prose: Option<String>,
    pub(crate) attachments: Vec<Attachment>,
    pub(crate) is_error: bool,
}

impl ToolOutput {
    /// A string, or any other JSON.
    pub fn new(content: impl Into<Value>) -> Self {
        Self { content: content.into(), prose: None, attachments: Vec::new(), is_error: false }
    }

    /// Adds an image or another file.
    #[must_use]
    pub fn with_attachment(mut self, attachment: Attachment) -> Self {
        self.attachments.push(attachment);
        self
    }

    /// Marks it as a failure, for one that has more to show than a [`ToolError`] can.
    #[must_use]
    pub fn failed_if(self, is_error: bool) -> Self {
        Self { is_error, ..self }
    }

    /// Gives the model this to read, while the run's readers still get the JSON.
    #[must_use]
    pub fn with_prose(self, prose: impl Into<String>) -> Self {
        Self { prose: Some(prose.into()), ..self }
    }
}

/// Why a call failed, in words that help the model to do better. `?` makes one of any error.
#[derive(Clone, Debug)]
pub struct ToolError(pub(crate) String);

impl ToolError {
    /// An error with this message.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

/// A running call's link to its run.
#[derive(Clone)]
pub struct ToolContext {
    pub(crate) emitter: Emitter,
    pub(crate) step_id: StepId,
    pub(crate) spec: Arc<ToolSpec>,
    /// Cancelled when the step ends, for whatever reason.
    pub(crate) over: CancellationToken,
    /// The agents that run under the step.
    pub(crate) children: TaskTracker,
    pub(crate) origin: StepOrigin,
    /// Cancelled when the call cannot end until the run's caller has answered.
    pub(crate) paused: CancellationToken,
    pub(crate) underneath: Arc<Mutex<Underneath>>,
}

impl ToolContext {
    /// Leaves the step unfinished, whatever the tool goes on to return.
    pub(crate) fn pause(&self) -> ToolError {
        self.paused.cancel();
        ToolError::new("the run is paused")
    }

    /// Runs `work` as a task that the step waits for, unless the step is over.
    pub(crate) async fn spawn_under<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, ToolError> {
        // Counted before the check, so that a step that is closing either waits for it or has refused it.
        let counted = self.children.token();
        if self.over.is_cancelled() {
            return Err(ToolError::new("the step has ended"));
        }
        let task = self.children.spawn(tracing::Instrument::in_current_span(work));
        drop(counted);
        Ok(task.await?)
    }

    /// This run's `R` of this name, as [`ToolsetContext::resource`](crate::ToolsetContext::resource) gives it.
    pub fn resource<R: RunResource + Default>(&self, name: &str) -> Arc<R> {
        self.emitter.run.session.resource(name)
    }

    /// Reports output or news. It waits while the run's reader is behind.
    pub async fn progress(&self, message: impl Into<String>) {
        self.progress_of(message, None, None).await;
    }

    /// Reports news, with how much is done and how much there is to do.
    pub async fn progress_of(
        &self,
        message: impl Into<String>,
        progress: Option<f64>,
        total: Option<f64>,
    ) {
        let mut message = message.into();
        let [progress, total] = [progress, total].map(|part| part.filter(|part| part.is_finite()));
        self.emitter.secrets().mask(&mut message);
        let (step_id, tool) = (self.step_id, self.spec.name.clone());
        let event = AgentEvent::ToolProgress { step_id, tool, message, progress, total };
        self.emitter.emit_unless(&self.over, event).await;
    }

    /// Tells the user of something that is wrong but does not fail the call.
    pub async fn warn(&self, message: impl Into<String>) {
        let event = self.emitter.warning(message.into());
        self.emitter.emit_unless(&self.over, event).await;
    }

    /// Keeps `value` for the runs that carry on from this one, in which this call is not made
    /// again. A toolset gets it back from [`ToolsetContext::notes`](crate::ToolsetContext::notes).
    pub async fn note(&self, key: impl Into<String>, mut value: Value) {
        self.emitter.secrets().mask_json(&mut value);
        self.emitter.emit_unless(&self.over, AgentEvent::Noted { key: key.into(), value }).await;
    }

    /// Whether the call's result is no longer wanted. For work on another thread, which dropping
    /// the call's future does not stop.
    pub fn is_cancelled(&self) -> bool {
        self.over.is_cancelled()
    }
}
