//! Connects blocking work on another thread to the future that wants it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use llm_do_runtime::ModelError;
use tokio::sync::{mpsc, oneshot};

/// The channel on which work reports progress. It closes when the [`Job`] is dropped, which tells
/// the work to stop.
///
/// It is unbounded, so that a slow reader does not keep the model from other runs. The messages are
/// small: a reply's text, or a few reports a second.
pub(crate) type ProgressSender<N> = mpsc::UnboundedSender<N>;

/// A handle for waiting on work that runs on another thread.
pub(crate) struct Job<N, T> {
    news: mpsc::UnboundedReceiver<N>,
    result: oneshot::Receiver<Result<T, ModelError>>,
}

impl<N: Send, T: Send> Job<N, T> {
    /// The job, and the closure to run on another thread.
    pub(crate) fn new(
        work: impl FnOnce(&ProgressSender<N>) -> Result<T, ModelError> + Send,
    ) -> (Self, impl FnOnce() + Send) {
        let (news_sender, news) = mpsc::unbounded_channel();
        let (result_sender, result) = oneshot::channel();
        let run = move || {
            if let Ok(result) = catch_unwind(AssertUnwindSafe(|| work(&news_sender))) {
                // Nobody may be waiting any more.
                let _ = result_sender.send(result);
            }
        };
        (Self { news, result }, run)
    }

    /// `None` once the work has ended.
    pub(crate) async fn next_progress(&mut self) -> Option<N> {
        self.news.recv().await
    }

    pub(crate) async fn result(self) -> Result<T, ModelError> {
        let crashed = |_| ModelError::fatal("the local model crashed, which is a bug in llm-do");
        self.result.await.map_err(crashed)?
    }
}
