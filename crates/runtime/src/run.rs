//! What all the agents of one run share.

use std::{
    any::Any,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::Duration,
};

use tokio_util::sync::CancellationToken;

use crate::{
    CancelHandle, Outcome,
    events::{CancelReason, RunError, RunId, Usage},
    queue::EventQueue,
    runtime::Config,
};

pub(crate) struct Run {
    pub(crate) config: Arc<Config>,
    pub(crate) queue: EventQueue,
    pub(crate) cancel: CancelHandle,
    /// Cancelled when the run must end, for a cause inside it or outside.
    pub(crate) stop: CancellationToken,
    failure: OnceLock<RunError>,
    usage: Mutex<Usage>,
}

/// Why an agent call has no answer.
pub(crate) enum Interrupt {
    /// This call failed.
    Failed(RunError),
    /// The whole run is ending; [`Run::stopped`] says why.
    Stopped,
}

impl Run {
    pub(crate) fn new(run_id: RunId, config: Arc<Config>, cancel: CancelHandle) -> Self {
        Self {
            config,
            queue: EventQueue::new(run_id),
            stop: cancel.token.child_token(),
            cancel,
            failure: OnceLock::new(),
            usage: Mutex::default(),
        }
    }

    /// Ends the whole run with `error`, unless it is ending already.
    pub(crate) fn halt(&self, error: RunError) -> Interrupt {
        if !self.stop.is_cancelled() {
            self.failure.get_or_init(|| error);
            self.stop.cancel();
        }
        Interrupt::Stopped
    }

    /// How the run ends, once it has been stopped.
    pub(crate) fn stopped(&self) -> Outcome {
        match self.failure.get() {
            Some(error) => Outcome::Failed(error.clone()),
            None => Outcome::Cancelled(self.cancel.reason().unwrap_or(CancelReason::Requested)),
        }
    }

    /// Waits for `work`, or drops it when the run stops.
    pub(crate) async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, Interrupt> {
        self.stop.run_until_cancelled(work).await.ok_or(Interrupt::Stopped)
    }

    pub(crate) fn spend(&self, usage: Usage) {
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner) += usage;
    }

    pub(crate) fn usage(&self) -> Usage {
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Runs code that was plugged into the runtime, and turns its panic into that panic's message.
pub(crate) async fn contain<T>(work: impl Future<Output = T>) -> Result<T, String> {
    use futures_util::FutureExt;
    std::panic::AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| describe(&*panic))
}

fn describe(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message").to_owned()
}
