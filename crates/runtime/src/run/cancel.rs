use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use crate::events::CancelReason;

/// Stops a run from outside. Clones stop the same run, from any thread.
#[derive(Clone, Debug, Default)]
pub struct CancelHandle {
    pub(crate) token: CancellationToken,
    reason: Arc<OnceLock<CancelReason>>,
}

impl CancelHandle {
    /// A handle to give to [`RunRequest::with_cancel`](crate::RunRequest::with_cancel).
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops the run.
    pub fn cancel(&self) {
        self.cancel_because(CancelReason::Requested);
    }

    /// Stops the run, and says why. The first reason given stands.
    pub fn cancel_because(&self, reason: CancelReason) {
        self.reason.get_or_init(|| reason);
        self.token.cancel();
    }

    /// Why it was cancelled, if it was.
    pub fn reason(&self) -> Option<CancelReason> {
        self.reason.get().copied()
    }

    /// Waits until it is cancelled.
    pub async fn cancelled(&self) -> CancelReason {
        self.token.cancelled().await;
        self.reason().unwrap_or(CancelReason::Requested)
    }
}
