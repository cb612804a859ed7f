use std::sync::Arc;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    events::{AgentEvent, AgentScope, EventKind},
    queue::Tail,
    run::{Interrupt, Run},
    secrets::Secrets,
};

/// Emits the events of one agent call.
#[derive(Clone)]
pub(crate) struct Emitter {
    pub(crate) run: Arc<Run>,
    pub(crate) scope: Arc<AgentScope>,
}

impl Emitter {
    pub(crate) fn scoped(&self, event: AgentEvent) -> EventKind {
        EventKind::Agent { scope: self.scope.clone(), event }
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.run.config.secrets
    }

    /// Lets `write` number and add events with nothing in between, then waits for room. A run that
    /// is ending does not wait: all that it has left to say is one event for each open thing.
    pub(crate) async fn emit_with<T>(&self, write: impl FnOnce(&mut Tail<'_>) -> T) -> T {
        let (value, full) = {
            let mut tail = self.run.queue.tail();
            (write(&mut tail), tail.is_full())
        };
        if full {
            self.run.stop.run_until_cancelled(self.run.queue.room()).await;
            // A source that is always ready must still give its caller a chance to drop it.
            tokio::task::yield_now().await;
        }
        value
    }

    pub(crate) async fn emit(&self, event: AgentEvent) {
        self.emit_with(|tail| tail.push(self.scoped(event))).await;
    }

    /// Emits for a tool, which may have handed its context to a task that outlives the step.
    pub(crate) async fn emit_unless(&self, over: &CancellationToken, event: AgentEvent) {
        self.emit_with(|tail| {
            if !over.is_cancelled() {
                tail.push(self.scoped(event));
            }
        })
        .await;
    }

    /// Emits, and waits until the callback has accepted the event.
    pub(crate) async fn emit_and_confirm(&self, event: AgentEvent) -> Result<(), Interrupt> {
        let (receipt, accepted) = oneshot::channel();
        self.run.queue.tail().push_with_receipt(self.scoped(event), Some(receipt));
        self.run.unless_stopped(accepted).await?.map_err(|_| Interrupt::Stopped)
    }

    pub(crate) fn warning(&self, message: String) -> AgentEvent {
        AgentEvent::Warning(self.secrets().masked(message))
    }

    pub(crate) async fn warn(&self, message: String) {
        self.emit(self.warning(message)).await;
    }
}
