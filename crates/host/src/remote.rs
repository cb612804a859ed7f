//! The fleet, as the host sees it: somewhere else that executes runs, and keeps them in the log
//! that this process reads too.

use std::{path::PathBuf, sync::Arc};

use llm_do_project::{
    CancelHandle, EventCallback, Outcome, RuntimeEvent,
    events::{Answerer, EventKind, RunError, RunId, StepId},
    journal::{Origin, RunInfo},
    runtime::{Approver, async_trait},
};
use serde::{Deserialize, Serialize};

use crate::{
    error::HostError,
    overrides::Overrides,
    spec::{Answer, Approvals, RunSpec},
};

/// How a command follows the runs that it sends to the fleet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Following {
    /// It reads their events as they come.
    Live,
    /// It reads a run's events once that has stopped, which takes far fewer requests.
    Collect,
    /// It does not wait for them.
    Detach,
}

/// Where a host executes its runs. It can be stored and compared, since work that was begun in one
/// place cannot be seen from the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Place {
    pub(crate) is_fleet: bool,
}

impl Place {
    /// How a command chooses this place, as in "it was started with --fleet".
    pub fn flag(self) -> &'static str {
        if self.is_fleet { "with --fleet" } else { "without --fleet" }
    }
}

/// A run to send to the fleet.
pub struct Order {
    /// The run, with its flags settled.
    pub spec: RunSpec,
    /// The project that the worker must have, and the marks that the run is to get.
    pub origin: Origin,
    /// The folder that the paths in the input are relative to.
    pub root: PathBuf,
    /// The command of a batch or an eval that it is a part of.
    pub job: Option<String>,
}

/// Whoever follows a task on the fleet.
#[derive(Clone)]
pub struct Watcher {
    /// How closely.
    pub following: Following,
    /// Who is asked here when a call needs an approval.
    pub approver: Option<Arc<dyn Approver>>,
    /// Whether to wait for an answer from elsewhere.
    pub approvals: Approvals,
    /// Stops the task, so that it can be resumed.
    pub cancel: CancelHandle,
}

/// What the fleet is going to do with a task that has not completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Nothing, until somebody asks.
    Idle,
    /// A worker will begin it or go on with it.
    Due,
    /// Its job has been cancelled.
    Cancelled,
}

/// Executes runs on other machines.
#[async_trait]
pub trait Remote: Send + Sync {
    /// Checks that it can take work.
    async fn connect(&self) -> Result<(), HostError>;

    /// The run whose id begins with `prefix`, if it has been sent and no worker has begun it.
    async fn find(&self, prefix: &str) -> Result<Option<RunId>, HostError>;

    /// The standing of the task whose newest run is `run`. `info` is `None` if the log lacks that.
    async fn standing(&self, run: &RunId, info: Option<&RunInfo>) -> Result<Standing, HostError>;

    /// Stores the order, and returns the id of its first run. No worker is told of it until it is
    /// first read.
    async fn submit(
        &self,
        order: Order,
        watcher: Watcher,
    ) -> Result<(RunId, Box<dyn RemoteRun>), HostError>;

    /// Follows the task that `run` belongs to, from that run on.
    async fn attach(&self, run: &RunId, watcher: Watcher) -> Result<Box<dyn RemoteRun>, HostError>;

    /// Has a worker resume the stopped `run` with these answers, and with `flags` over its own.
    async fn answer(
        &self,
        run: &RunInfo,
        answers: Vec<(StepId, Answer)>,
        answerer: Answerer,
        flags: Overrides,
    ) -> Result<(), HostError>;

    /// Stops the task that `run` belongs to. False if no worker has confirmed that yet.
    async fn stop(&self, run: &RunId) -> Result<bool, HostError>;

    /// Gives every task of `job` the standing [`Standing::Cancelled`].
    async fn cancel_job(&self, job: &str) -> Result<(), HostError>;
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
pub(crate) async fn follow_remote(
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
            if cancel.reason().is_none() {
                failure = Some(RunError::Callback(error.to_string()));
            }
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
