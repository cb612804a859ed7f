//! Keeps the record of what a run changes in its working folder.
//!
//! The recorder only reads events. The runtime waits for its callback before a call executes, and
//! again when a call with side effects has ended, so the files are inspected at those two moments.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use llm_do_project::{
    CancelHandle, RuntimeEvent,
    events::{AgentEvent, StepId},
};
use llm_do_worktree::{Baseline, Recorder};
use tokio::{sync::Mutex, task::JoinHandle};

const BACKGROUND_NOTE: &str = "A command ran in the background. What it changed between the run's \
    calls cannot be told from your own changes, and is not on record.";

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

/// The newest task that works on the record. Each task waits for the one before it, and passes the
/// recorder on.
pub(crate) type Pending = Arc<Mutex<Option<JoinHandle<Option<Recorder>>>>>;

pub(crate) struct ChangeRecording {
    /// What is needed to start the recorder. It starts at the first call with side effects, so a
    /// run that only reads pays nothing.
    unstarted: Option<(PathBuf, ChangesPlace, Arc<Baseline>)>,
    pub(crate) pending: Pending,
    cancel: CancelHandle,
    targets: HashMap<StepId, PathBuf>,
    executing: HashSet<StepId>,
    has_noted_background: bool,
}

impl ChangeRecording {
    pub(crate) fn new(
        folder: &Path,
        place: ChangesPlace,
        baseline: Arc<Baseline>,
        cancel: CancelHandle,
    ) -> Self {
        Self {
            unstarted: Some((folder.to_owned(), place, baseline)),
            pending: Pending::default(),
            cancel,
            targets: HashMap::new(),
            executing: HashSet::new(),
            has_noted_background: false,
        }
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
            Some(AgentEvent::Background(_)) if !self.has_noted_background => {
                self.has_noted_background = true;
                self.record(|recorder| recorder.note(BACKGROUND_NOTE)).await;
            }
            _ => {}
        }
    }

    /// Waits for `work`. After a cancel it lets the run end first, and [`finish`] waits for the rest.
    async fn record(
        &mut self,
        work: impl FnOnce(&mut Recorder) -> io::Result<()> + Send + 'static,
    ) {
        let mut pending = self.pending.lock().await;
        let (earlier, unstarted) = (pending.take(), self.unstarted.take());
        let (done, is_done) = tokio::sync::oneshot::channel();
        *pending = Some(tokio::spawn(async move {
            let started = match earlier {
                Some(earlier) => earlier.await.ok()?,
                None => None,
            };
            let start = |(folder, place, baseline): (PathBuf, ChangesPlace, _)| {
                Recorder::new(&folder, place.record, place.state, baseline)
            };
            let working = tokio::task::spawn_blocking(move || {
                let mut recorder = started.or_else(|| unstarted.map(start))?;
                // Only warn: the run's own work matters more than being able to undo it.
                if let Err(error) = work(&mut recorder) {
                    tracing::warn!(%error, "cannot record what the run changes");
                    let _ = recorder.note(&format!("Some changes could not be recorded: {error}."));
                }
                let _ = done.send(());
                Some(recorder)
            });
            working.await.ok()?
        }));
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

/// Waits until the record is complete.
pub(crate) async fn finish(pending: Pending) {
    let newest = pending.lock().await.take();
    if let Some(work) = newest {
        let _ = work.await;
    }
}
