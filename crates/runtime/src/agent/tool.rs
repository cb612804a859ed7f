//! The interface between the agent loop and a tool.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    call::{
        output::{ToolError, ToolOutput},
        review::Review,
        spec::ToolSpec,
    },
    events::{AgentEvent, StepId, StepOrigin},
    history::child::ChildState,
    run::{emitter::Emitter, session::RunResource},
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

/// The runtime's agents, as a tool sees them. The agent loop implements it, so that tools need not
/// depend on the loop that runs them.
#[async_trait]
pub(crate) trait AgentDirectory: Send + Sync {
    /// Why the agent of this name cannot be called, if it cannot.
    fn check(&self, name: &str) -> Result<(), ToolError>;

    /// Runs the agent of this name under the step of `context`, and returns its answer.
    async fn call(
        &self,
        name: &str,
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
    /// Cancelled when the step ends, for whatever reason.
    pub(crate) ended: CancellationToken,
    /// The agents that run under the step.
    pub(crate) children: TaskTracker,
    pub(crate) origin: StepOrigin,
    /// Cancelled when the call cannot end until the run's caller has answered.
    pub(crate) paused: CancellationToken,
    pub(crate) child_state: Arc<Mutex<ChildState>>,
}

impl ToolContext {
    /// Leaves the step unfinished, whatever the tool goes on to return.
    pub(crate) fn pause(&self) -> ToolError {
        self.paused.cancel();
        ToolError::new("the run is paused")
    }

    pub(crate) fn child_state(&self) -> MutexGuard<'_, ChildState> {
        self.child_state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` as a task that the step waits for, unless the step is over.
    pub(crate) async fn spawn_under<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, ToolError> {
        // Counted before the check, so that a step that is closing either waits for it or has refused it.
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
        let (step_id, tool) = (self.step_id, self.spec.name().to_owned());
        let event = AgentEvent::ToolProgress { step_id, tool, message, progress, total };
        self.emitter.emit_unless(&self.ended, event).await;
    }

    /// Tells the user of something that is wrong but does not fail the call.
    pub async fn warn(&self, message: impl Into<String>) {
        let event = self.emitter.warning(message.into());
        self.emitter.emit_unless(&self.ended, event).await;
    }

    /// Keeps `value` for the runs that carry on from this one, in which this call is not made
    /// again. A toolset gets it back from [`ToolsetContext::notes`](crate::ToolsetContext::notes).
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
