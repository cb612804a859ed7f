//! Connects blocking work on another thread to the future that wants it.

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

/// The worker's end of a [`Job`]. If it is dropped unfinished, the job has crashed.
pub(crate) struct Duty<N, T> {
    pub(crate) news: ProgressSender<N>,
    result: oneshot::Sender<Result<T, ModelError>>,
}

impl<N, T> Duty<N, T> {
    /// Whether nobody waits for the result any more.
    pub(crate) fn is_cancelled(&self) -> bool {
        self.news.is_closed()
    }

    pub(crate) fn finish(self, result: Result<T, ModelError>) {
        // Nobody may be waiting any more.
        let _ = self.result.send(result);
    }
}

impl<N, T> Job<N, T> {
    pub(crate) fn new() -> (Self, Duty<N, T>) {
        let (news_sender, news) = mpsc::unbounded_channel();
        let (result_sender, result) = oneshot::channel();
        (Self { news, result }, Duty { news: news_sender, result: result_sender })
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
