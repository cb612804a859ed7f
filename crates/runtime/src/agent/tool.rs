//! The interface between the agent loop and a tool.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    agent::{code_state::CodeState, definition::Agent, toolset_context::ToolsetContext},
    call::{
        output::{ToolError, ToolOutput},
        review::Review,
        spec::ToolSpec,
    },
    events::{AgentEvent, RunId, RunSettings, StepId, StepOrigin},
    history::child::ChildState,
    run::{background::BackgroundReport, emitter::Emitter, session::RunResource},
};

/// Something that an agent can call. For a closure, see [`FnTool`](crate::FnTool).
///
/// Arguments reach a tool only after they have been checked against its schema. Dropping one of
/// its futures cancels that work.
#[async_trait]
pub trait Tool: Send + Sync {
    /// The tool's name, description and parameters.
    fn spec(&self) -> &Arc<ToolSpec>;

    /// Describes what a call would do, without doing it. If this fails, the call fails and nobody
    /// is asked for approval.
    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        let _ = args;
        Ok(Review::new(self.spec().needs_approval))
    }

    /// Like [`review`](Self::review), for a built-in tool that must know the run's rules, or what the
    /// run has done so far.
    #[doc(hidden)]
    async fn review_in(&self, args: &Value, run: &ToolsetContext) -> Result<Review, ToolError> {
        let _ = run;
        self.review(args).await
    }

    /// Starts anything that the call needs, such as a process. If the run stops during this, the
    /// call is known to have had no side effect.
    #[doc(hidden)]
    async fn get_ready(&self, context: &ToolsetContext) -> Result<(), ToolError> {
        let _ = context;
        Ok(())
    }

    /// For a tool that [runs scripts](ToolSpec::runs_scripts): itself as one agent call has it.
    /// Scripts may call `offered`, and also `on_search`, which the model has to look up.
    #[doc(hidden)]
    fn beside(
        &self,
        offered: &[Arc<dyn Tool>],
        on_search: &[Arc<dyn Tool>],
    ) -> Option<Arc<dyn Tool>> {
        let _ = (offered, on_search);
        None
    }

    /// Executes a call. An error goes back to the model, and the run goes on.
    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError>;
}

/// Finds the tools that code calls by name.
#[async_trait]
pub trait ToolFinder: Send + Sync {
    /// The tool of this name, or the one whose name a script spells so.
    async fn find(&self, name: &str, run: &ToolsetContext) -> Result<Arc<dyn Tool>, ToolError>;
}

/// The runtime's agents and tools, as a tool sees them. The agent loop implements it, so that tools need not
/// depend on the loop that runs them.
#[async_trait]
pub(crate) trait AgentDirectory: ToolFinder {
    /// The named agent, as the agent of `caller` would call it.
    fn agent(&self, name: &str, caller: &Emitter) -> Result<Arc<Agent>, ToolError>;

    /// Runs `agent` under the step of `context`, and returns its answer.
    async fn run(
        &self,
        agent: Arc<Agent>,
        input: Value,
        context: &ToolContext,
    ) -> Result<String, ToolError>;
}

/// A running call's link to its run.
#[derive(Clone)]
pub struct ToolContext {
    pub(crate) emitter: Emitter,
    pub(crate) agents: Arc<dyn AgentDirectory>,
    pub(crate) step_id: StepId,
    pub(crate) spec: Arc<ToolSpec>,
    /// Cancelled when the step ends, for any reason.
    pub(crate) ended: CancellationToken,
    /// The agents that run under the step.
    pub(crate) children: TaskTracker,
    pub(crate) origin: StepOrigin,
    /// A model has chosen the call's arguments, or a script has.
    pub(crate) is_from_model: bool,
    /// Cancelled to signal that the step has paused to wait for the run's caller.
    pub(crate) paused: CancellationToken,
    pub(crate) child_state: Arc<Mutex<ChildState>>,
    /// Set once the step's code has made a call.
    pub(crate) code_state: Arc<OnceLock<CodeState>>,
    pub(crate) target: Option<PathBuf>,
}

impl ToolContext {
    /// Pauses the step. It stays unfinished, whatever the tool returns afterwards.
    pub(crate) fn pause(&self) -> ToolError {
        self.paused.cancel();
        ToolError::new("the run is paused")
    }

    pub(crate) fn child_state(&self) -> MutexGuard<'_, ChildState> {
        self.child_state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Spawns `work` as a task that the step waits for. Fails if the step has already ended.
    pub(crate) async fn spawn_under<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, ToolError> {
        // Register the task before the check. A step that is closing then either waits for the task
        // or refuses it.
        let counted = self.children.token();
        if self.ended.is_cancelled() {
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

    /// The run's approval mode, rules and limits.
    #[doc(hidden)]
    pub fn settings(&self) -> &RunSettings {
        &self.emitter.run.config.settings
    }

    /// Whether the result goes to a model, rather than to code.
    #[doc(hidden)]
    pub fn is_for_a_model(&self) -> bool {
        self.origin != StepOrigin::Code
    }

    /// The file that the call's review named, and so the one that was approved.
    #[doc(hidden)]
    pub fn target(&self) -> Option<&Path> {
        self.target.as_deref()
    }

    /// The API keys and other secrets that a tool must not store.
    #[doc(hidden)]
    pub fn secrets(&self) -> Vec<String> {
        self.emitter.secrets().all()
    }

    /// Masks `secret` from now on, as a provider's key is masked.
    #[doc(hidden)]
    pub fn keep_secret(&self, secret: &str) {
        self.emitter.secrets().add(secret);
    }

    /// The run that the call is part of.
    #[doc(hidden)]
    pub fn run_id(&self) -> &RunId {
        &self.emitter.run.id
    }

    /// Announces a command that outlives this step, to this run and to the later runs of its session.
    #[doc(hidden)]
    pub fn background(&self, command: &str) -> BackgroundReport {
        self.emitter.run.session.background.start(command)
    }

    /// Reports output or progress. This waits while the run's callback is behind.
    pub async fn progress(&self, message: impl Into<String>) {
        self.progress_of(message, None, None).await;
    }

    /// Reports progress, with how much is done and the total.
    pub async fn progress_of(
        &self,
        message: impl Into<String>,
        progress: Option<f64>,
        total: Option<f64>,
    ) {
        let mut message = message.into();
        let [progress, total] = [progress, total].map(|part| part.filter(|part| part.is_finite()));
        self.emitter.secrets().mask(&mut message);
        let (step_id, tool) = (self.step_id, self.spec.name().to_owned());
        let event = AgentEvent::ToolProgress { step_id, tool, message, progress, total };
        self.emitter.emit_unless(&self.ended, event).await;
    }

    /// Emits a warning for the user. The call does not fail.
    pub async fn warn(&self, message: impl Into<String>) {
        let event = self.emitter.warning(message.into());
        self.emitter.emit_unless(&self.ended, event).await;
    }

    /// Stores `value` for later runs that resume or continue this one, which will not make this
    /// call again. A toolset reads it from [`ToolsetContext::notes`](crate::ToolsetContext::notes).
    pub async fn note(&self, key: impl Into<String>, mut value: Value) {
        self.emitter.secrets().mask_json(&mut value);
        self.emitter.emit_unless(&self.ended, AgentEvent::Noted { key: key.into(), value }).await;
    }

    /// Whether the call's result is no longer wanted. For work on another thread, which dropping
    /// the call's future does not stop.
    pub fn is_cancelled(&self) -> bool {
        self.ended.is_cancelled()
    }
}
