//! What the calls that one step's code makes share while it runs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use crate::history::child::RecordedCalls;

pub(crate) struct CodeState {
    calls: Mutex<CodeCalls>,
    /// Notified after each change to `calls` that somebody may wait for.
    pub(crate) changed: Notify,
}

#[derive(Default)]
pub(crate) struct CodeCalls {
    pub(crate) recorded: RecordedCalls,
    /// Makes the steps open in the order of their calls.
    pub(crate) to_open: Line,
    /// Makes the calls of ordered tools, such as writes, run one after another.
    pub(crate) to_run_alone: Line,
    /// A call in that line waits for a person, and so do all behind it.
    pub(crate) is_line_held: bool,
    pub(crate) begun: usize,
    pub(crate) running: usize,
    pub(crate) has_paused: bool,
}

impl CodeState {
    pub(crate) fn new(recorded: RecordedCalls) -> Self {
        let calls = CodeCalls { recorded, ..CodeCalls::default() };
        Self { calls: Mutex::new(calls), changed: Notify::new() }
    }

    pub(crate) fn calls(&self) -> MutexGuard<'_, CodeCalls> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Stops a call, unless that has begun to execute.
#[derive(Clone)]
pub(crate) struct Withdrawal(Arc<Mutex<Option<CancellationToken>>>);

impl Withdrawal {
    pub(crate) fn new(stop: CancellationToken) -> Self {
        Self(Arc::new(Mutex::new(Some(stop))))
    }

    pub(crate) fn withdraw(&self) {
        // The lock is held meanwhile, so that a call which goes on to execute sees that it is stopped.
        if let Some(stop) = &*self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            stop.cancel();
        }
    }

    /// For the call, when it is about to execute.
    pub(crate) fn rule_out(self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

/// A queue whose order is fixed when a place is taken, and not when a task first runs.
#[derive(Default)]
pub(crate) struct Line {
    last: Option<oneshot::Receiver<()>>,
}

/// Dropping it lets the next one go.
pub(crate) struct Place {
    ahead: Option<oneshot::Receiver<()>>,
    _leaves: oneshot::Sender<()>,
}

impl Line {
    pub(crate) fn join(&mut self) -> Place {
        let (leaves, left) = oneshot::channel();
        Place { ahead: self.last.replace(left), _leaves: leaves }
    }
}

impl Place {
    pub(crate) async fn reach_front(&mut self) {
        if let Some(ahead) = self.ahead.take() {
            // Nothing is ever sent: the wait ends when the sender is dropped.
            let _ = ahead.await;
        }
    }
}
