//! Joins the journal, which knows only events, to the runtime.

use llm_do_journal::{Claim, JournalError, Origin, Store, Writer};
use llm_do_runtime::{
    CallbackError, Checkpoint, EventCallback, RuntimeEvent,
    events::{EventKind, RunId},
};
use serde_json::Value;

/// An [`EventCallback`] that keeps one run in a [`Store`]. If that cannot be done, the run stops.
///
/// ```
/// use llm_do_project::{Project, RunRequest, journal::Store, reopen};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # std::env::set_current_dir("../../examples/three-ways")?;
/// # let folder = tempfile::tempdir()?;
/// let project = Project::builder("rater.agent").model("script:offline.yaml").load()?;
/// let store = Store::new(&folder);
/// project.runtime().run("Nobody can log in.", project.recorder(&store)).await.into_result()?;
///
/// let (runs, _) = store.list()?;
/// let (checkpoint, claim) = reopen(&store, &runs[0].header.run_id)?;
/// let request = RunRequest::from("Now it is only slow.").after(checkpoint);
/// let outcome = project.runtime().run(request, project.recorder(&store).after(claim)).await;
/// assert_eq!(outcome.into_result()?, "3");
/// # Ok(()) }
/// ```
pub struct Recorder {
    store: Store,
    origin: Origin,
    claim: Option<Claim>,
    writer: Option<Writer>,
}

impl Recorder {
    /// A recorder for a run that comes from `origin`. For a project's, see [`Project::recorder`](crate::Project::recorder).
    pub fn new(store: &Store, origin: Origin) -> Self {
        Self { store: store.clone(), origin, claim: None, writer: None }
    }

    /// Records the run as the successor of the claimed one.
    #[must_use]
    pub fn after(self, claim: Claim) -> Self {
        Self { claim: Some(claim), ..self }
    }

    /// Keeps `value` in the journal's first record, under [`Origin::extra`].
    #[must_use]
    pub fn with_extra(mut self, name: impl Into<String>, value: Value) -> Self {
        self.origin.extra.insert(name.into(), value);
        self
    }
}

impl EventCallback for Recorder {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        match (&mut self.writer, &event.kind) {
            (Some(writer), _) => writer.append(event)?,
            (None, EventKind::RunStarted { .. }) => {
                let origin = std::mem::take(&mut self.origin);
                self.writer = Some(self.store.create(event, origin, self.claim.take())?);
            }
            // Creating the journal failed, and the run has already had that error.
            (None, _) => {}
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), CallbackError> {
        if let Some(sync) = self.writer.as_mut().map(Writer::flush).transpose()?.flatten() {
            tokio::task::spawn_blocking(|| sync.wait()).await??;
        }
        Ok(())
    }
}

/// Builds the checkpoint of a stored run, and claims the right to resume or continue it.
///
/// # Errors
///
/// The errors of [`Store::claim`], or the journal of this run or an earlier one is damaged.
pub fn reopen(store: &Store, run: &RunId) -> Result<(Checkpoint, Claim), JournalError> {
    let (claim, mut checkpoint) = (store.claim(run)?, Checkpoint::default());
    for run in store.lineage(run)? {
        for event in store.open(&run)?.with_attachments_from(store) {
            checkpoint.apply(&event?);
        }
    }
    Ok((checkpoint, claim))
}
