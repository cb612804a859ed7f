//! Runs that another machine executes. A host that has a [`Remote`] sends its runs there, and only passes on their events.

use std::{path::Path, sync::Arc};

use llm_do_project::{
    CancelHandle, EventCallback, Outcome, RuntimeEvent,
    events::{EventKind, RunError, RunId},
    journal::Origin,
    runtime::{Approver, async_trait},
};

use crate::{HostError, RunSpec};

/// The key in [`Origin::extra`] that marks a run of a fleet's worker.
pub const FLEET_MARK: &str = "fleet";
/// The key that marks a run of an eval's judge.
pub const JUDGE_MARK: &str = "judge";

/// Somewhere else that executes runs, and keeps them in a log that this process can read too.
#[async_trait]
pub trait Remote: Send + Sync {
    /// Makes a run of the project at `root` ready, and returns its id. Nothing is sent until it is first read.
    async fn start(
        &self,
        origin: Origin,
        root: &Path,
        approver: Option<Arc<dyn Approver>>,
        spec: RunSpec,
    ) -> Result<(RunId, Box<dyn RemoteRun>), HostError>;

    /// Whether the task that `run` belongs to is queued, running, or will be resumed automatically.
    async fn is_unfinished(&self, run: &RunId) -> Result<bool, HostError>;

    /// Whether runs are only submitted, without waiting for their events.
    fn is_detached(&self) -> bool;
}

/// One task on a remote. It can take several runs, each of which resumes the one before.
#[async_trait]
pub trait RemoteRun: Send {
    /// The next events. Only the last run's `RunFinished` is included. An empty batch means that
    /// the task goes on without being watched.
    async fn next_batch(&mut self) -> Vec<RuntimeEvent>;
}

/// Passes the events of `run` to `reader`, and returns the outcome. A task that goes on without
/// being watched counts as paused.
pub async fn follow_remote(
    mut run: Box<dyn RemoteRun>,
    cancel: CancelHandle,
    mut reader: impl EventCallback,
) -> Outcome {
    let mut failure = None;
    loop {
        let events = run.next_batch().await;
        let mut shown = Ok(());
        for event in &events {
            shown = shown.and(reader.on_event(event).await);
        }
        if let Err(error) = shown.and(reader.flush().await) {
            // As on one machine, a reader that fails stops the run.
            failure = failure
                .or(cancel.reason().is_none().then(|| RunError::Callback(error.to_string())));
            cancel.cancel();
        }
        match events.into_iter().next_back().map(|event| event.kind) {
            Some(EventKind::RunFinished { outcome, .. }) => {
                return failure.map_or(outcome, Outcome::Failed);
            }
            Some(_) => {}
            None => return Outcome::Paused,
        }
    }
}
