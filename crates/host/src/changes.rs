//! Keeps the record of what a run changes in its working folder.
//!
//! The runtime waits for its callback before a call executes, and
//! again when a call with side effects has ended, so the files are inspected at those two moments.
//! The sandbox gets the recorder too: it asks what could not be undone, and says what a command touches.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use llm_do_project::{
    CancelHandle, RuntimeEvent,
    events::{AgentEvent, StepId},
};
use llm_do_worktree::Recorder;
use tokio::{
    sync::{Mutex, oneshot},
    task::JoinHandle,
};

/// Well within the time that the runtime gives a callback after a cancel.
const WAIT_AFTER_CANCEL: Duration = Duration::from_millis(300);

/// Where a log keeps what one run has changed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChangesPlace {
    /// The run's own folder.
    pub record: PathBuf,
    /// The log's root folder, which is never counted as part of a working folder.
    pub state: PathBuf,
}

/// Works on a run's record, off the async threads and in order.
#[derive(Clone)]
pub(crate) struct RecordKeeper {
    pub(crate) recorder: Arc<Recorder>,
    /// The newest task. Each waits for the one before it.
    newest: Arc<Mutex<Option<JoinHandle<()>>>>,
}

impl RecordKeeper {
    pub(crate) fn new(recorder: Recorder) -> Self {
        Self { recorder: Arc::new(recorder), newest: Arc::default() }
    }

    /// Starts `work` after all earlier work. The receiver is told when it has ended.
    async fn queue(
        &self,
        work: impl FnOnce(&Recorder) -> io::Result<()> + Send + 'static,
    ) -> oneshot::Receiver<()> {
        let mut newest = self.newest.lock().await;
        let (earlier, recorder) = (newest.take(), self.recorder.clone());
        let (done, is_done) = oneshot::channel();
        *newest = Some(tokio::spawn(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            // A call that has been allowed goes on without its record. One that would run without a
            // question asks the recorder itself.
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || work(&recorder)).await {
                tracing::warn!(%error, "cannot record what the run changes");
            }
            let _ = done.send(());
        }));
        is_done
    }

    /// Waits until the record is complete.
    pub(crate) async fn finish(self) {
        if self.newest.lock().await.is_some() || self.recorder.has_started() {
            let _ = self.queue(Recorder::finish).await.await;
        }
    }
}

pub(crate) struct ChangeRecording {
    keeper: RecordKeeper,
    cancel: CancelHandle,
    targets: HashMap<StepId, PathBuf>,
    executing: HashSet<StepId>,
}

impl ChangeRecording {
    pub(crate) fn new(keeper: RecordKeeper, cancel: CancelHandle) -> Self {
        Self { keeper, cancel, targets: HashMap::new(), executing: HashSet::new() }
    }

    pub(crate) async fn observe(&mut self, event: &RuntimeEvent) {
        match event.agent_event() {
            Some(AgentEvent::FileTargeted { step_id, path }) => {
                self.targets.insert(*step_id, path.into());
            }
            Some(&AgentEvent::ToolExecuting { step_id, read_only: false, .. }) => {
                let target = self.targets.remove(&step_id);
                self.executing.insert(step_id);
                self.record(move |recorder| recorder.begin(step_id.number(), target.as_deref()))
                    .await;
            }
            Some(&AgentEvent::StepFinished { step_id, .. }) if self.executing.remove(&step_id) => {
                self.record(move |recorder| recorder.end(step_id.number())).await;
            }
            _ => {}
        }
    }

    /// Waits for `work`. After a cancel it lets the run end first, and [`RecordKeeper::finish`] waits
    /// for the rest.
    async fn record(&mut self, work: impl FnOnce(&Recorder) -> io::Result<()> + Send + 'static) {
        let is_done = self.keeper.queue(work).await;
        let cancelled = async {
            self.cancel.cancelled().await;
            tokio::time::sleep(WAIT_AFTER_CANCEL).await;
        };
        tokio::select! {
            _ = is_done => {}
            () = cancelled => {}
        }
    }
}
