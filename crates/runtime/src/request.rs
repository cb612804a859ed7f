use std::{any::Any, sync::Arc};

use serde_json::{Value, json};

use crate::{
    call::approver::Approver,
    events::{Attachment, RunId, RunOptions, RunSettings},
    history::checkpoint::Checkpoint,
    reuse::state::Reuse,
    run::{budget::Budget, cancel::CancelHandle, session::Session, steering::SteerHandle},
};

/// What to run. A prompt or a JSON input converts into one.
#[derive(Clone)]
#[must_use]
pub struct RunRequest {
    /// Null when there is no new input.
    pub(crate) input: Value,
    pub(crate) attachments: Vec<Attachment>,
    pub(crate) warnings: Vec<String>,
    pub(crate) cancel: CancelHandle,
    pub(crate) steering: SteerHandle,
    pub(crate) checkpoint: Checkpoint,
    pub(crate) session: Option<Session>,
    pub(crate) options: Option<Arc<RunOptions>>,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) only_compacts: bool,
    pub(crate) repeats_effects: bool,
    pub(crate) run_id: Option<RunId>,
    pub(crate) settings: Option<RunSettings>,
    pub(crate) shared_budget: Option<Budget>,
    pub(crate) reuse: Option<Arc<Reuse>>,
    pub(crate) services: Vec<Arc<dyn Any + Send + Sync>>,
}

impl RunRequest {
    /// A run on this input, such as `{"input": "Hello", "attachments": ["notes.md"]}`.
    pub fn new(input: Value) -> Self {
        Self {
            input,
            attachments: Vec::new(),
            warnings: Vec::new(),
            cancel: CancelHandle::new(),
            steering: SteerHandle::new(),
            checkpoint: Checkpoint::default(),
            session: None,
            options: None,
            approver: None,
            only_compacts: false,
            repeats_effects: false,
            run_id: None,
            settings: None,
            shared_budget: None,
            reuse: None,
            services: Vec::new(),
        }
    }

    /// A run that resumes an unfinished one.
    ///
    /// No request or call that had finished is made again, at any depth. A call that was cut off
    /// runs again if it is read-only; otherwise the model is told that its outcome is unknown.
    pub fn resuming(checkpoint: Checkpoint) -> Self {
        Self::new(Value::Null).after(checkpoint)
    }

    /// A run that only replaces a conversation with a summary of it, which is also its answer.
    pub fn compacting(checkpoint: Checkpoint) -> Self {
        Self { only_compacts: true, ..Self::resuming(checkpoint) }
    }

    /// Makes the input the next of a conversation. Calls that are unfinished in it stay so.
    pub fn after(self, checkpoint: Checkpoint) -> Self {
        Self { checkpoint, ..self }
    }

    /// Lets code that is resumed go on without a question where it may repeat an effect.
    pub fn repeating_effects(self, repeats_effects: bool) -> Self {
        Self { repeats_effects, ..self }
    }

    /// Adds a file that is already in memory.
    pub fn with_attachment(mut self, attachment: Attachment) -> Self {
        self.attachments.push(attachment);
        self
    }

    /// Adds a warning that the run emits when it starts.
    pub fn with_warning(mut self, message: impl Into<String>) -> Self {
        self.warnings.push(message.into());
        self
    }

    /// Sets options for the entry agent. A resumed run that is given none keeps those of the
    /// previous run.
    pub fn with_options(self, options: RunOptions) -> Self {
        Self { options: Some(Arc::new(options)), ..self }
    }

    /// Uses `approver` for this run, instead of the runtime's.
    pub fn with_approver(self, approver: Arc<dyn Approver>) -> Self {
        Self { approver: Some(approver), ..self }
    }

    /// Uses `settings` for this run, instead of the runtime's.
    pub fn with_settings(self, settings: RunSettings) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Gives the run its id, for a caller that needs it before the first event. No other run may have it.
    pub fn with_id(self, run_id: RunId) -> Self {
        Self { run_id: Some(run_id), ..self }
    }

    /// Limits the run by `budget`, in addition to its own limits.
    #[doc(hidden)]
    pub fn with_shared_budget(self, budget: Option<Budget>) -> Self {
        Self { shared_budget: budget, ..self }
    }

    /// Makes the run a part of a rerun, which takes what it can from `reuse`.
    #[doc(hidden)]
    pub fn with_reuse(self, reuse: Option<Reuse>) -> Self {
        Self { reuse: reuse.map(Arc::new), ..self }
    }

    /// Offers `service` to the run's tools, which find it by its type.
    #[doc(hidden)]
    pub fn with_service(mut self, service: Arc<dyn Any + Send + Sync>) -> Self {
        self.services.push(service);
        self
    }

    /// Lets `cancel` stop the run.
    pub fn with_cancel(self, cancel: CancelHandle) -> Self {
        Self { cancel, ..self }
    }

    /// Lets `steering` send messages to the run.
    pub fn with_steering(self, steering: SteerHandle) -> Self {
        Self { steering, ..self }
    }

    /// Uses the session's resources, such as MCP servers, and leaves them open when the run ends.
    pub fn with_session(self, session: &Session) -> Self {
        Self { session: Some(session.clone()), ..self }
    }
}

impl std::fmt::Debug for RunRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RunRequest").field("input", &self.input).finish_non_exhaustive()
    }
}

impl From<Value> for RunRequest {
    fn from(input: Value) -> Self {
        Self::new(input)
    }
}

impl From<&str> for RunRequest {
    fn from(prompt: &str) -> Self {
        Self::new(json!({ "input": prompt }))
    }
}

impl From<String> for RunRequest {
    fn from(prompt: String) -> Self {
        prompt.as_str().into()
    }
}
