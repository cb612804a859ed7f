//! Where runs are stored. `files` is the store of the `llm-do` command, and `memory` lasts only as
//! long as its process. The conformance tests check both against the contracts of these traits.

mod files;
mod memory;

use llm_do_project::{
    RuntimeEvent,
    events::RunId,
    journal::{Filter, Header, JournalError, Listing, NoteMode, Notes, Origin, RunInfo},
    runtime::async_trait,
};
use serde_json::Value;

pub use self::memory::MemoryLog;
use crate::changes::ChangesPlace;

pub(crate) type Result<T> = std::result::Result<T, JournalError>;

/// Gets a message for a run, and says whether it accepts it. `None` leaves it for another host.
pub type TakeMessage<'a> = dyn FnMut(&RunId, &str) -> Option<bool> + Send + 'a;

/// Keeps the events of runs. A [`Store`](llm_do_project::journal::Store) is one, and so is a [`MemoryLog`].
#[async_trait]
pub trait RunLog: Send + Sync + 'static {
    /// Begins to keep the run whose first event is `first`, unless its id is taken. It counts as running until the writer is dropped.
    async fn create(&self, first: &RuntimeEvent, origin: Origin) -> Result<Box<dyn LogWriter>>;

    /// Takes the right to follow `run` with another. A completed run may be followed any number of
    /// times, an unfinished one only once, and a live one not at all.
    async fn claim(&self, run: &RunId) -> Result<Box<dyn LogClaim>>;

    /// Reads a run from its first event, also one that is kept only because a later run follows it.
    async fn read(&self, run: &RunId, detail: Detail) -> Result<Box<dyn LogReader>>;

    /// The state of a run.
    async fn info(&self, run: &RunId) -> Result<RunInfo>;

    /// The one run whose id begins with `prefix`.
    async fn find(&self, prefix: &str) -> Result<RunId>;

    /// The runs that `filter` picks, newest first.
    async fn list(&self, filter: &Filter) -> Result<Listing>;

    /// The entry agents of the runs, in order. A log that has an index should answer from that,
    /// since this reads only the newest 1,000 runs.
    async fn agents(&self) -> Result<Vec<String>> {
        let mut newest = Filter::default();
        newest.limit = Some(1000);
        let runs = self.list(&newest).await?.runs;
        let mut names: Vec<_> = runs.into_iter().map(|run| run.header.agent).collect();
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// The runs that resume or continue `run`, oldest first. A log that has an index should answer from that.
    async fn followers(&self, run: &RunId) -> Result<Vec<RunId>> {
        let all =
            self.list(&Filter::default()).await?.runs.into_iter().rev().map(|later| later.header);
        Ok(all
            .filter(|later| later.resumed_from.as_ref() == Some(run))
            .map(|later| later.run_id)
            .collect())
    }

    /// The runs that follow `run`, directly or not, each after the one that it follows. A log that has an index should
    /// answer from that.
    async fn descendants(&self, run: &RunId) -> Result<Vec<RunId>> {
        let mut found = vec![run.clone()];
        let mut searched = 0;
        while let Some(earlier) = found.get(searched) {
            let mut followers = self.followers(earlier).await?;
            // Edited journals could form a cycle.
            followers.retain(|follower| !found.contains(follower));
            found.append(&mut followers);
            searched += 1;
        }
        Ok(found.split_off(1))
    }

    /// Removes runs, unless one of them is running. Those that a later run still needs are hidden
    /// until that run is removed too, and are returned. An unfinished run whose successor is removed
    /// can be resumed again only if that [has come to nothing](RunInfo::has_come_to_nothing).
    async fn remove(&self, runs: &[RunId]) -> Result<Vec<RunId>>;

    /// Sends one line of text to the host of a live run, and waits to hear whether it was accepted.
    /// Dropping the future withdraws the message.
    async fn send(&self, run: &RunId, message: &str) -> Result<bool>;

    /// Offers each message that waits to `take`, and replies to its sender.
    async fn receive(&self, take: &mut TakeMessage<'_>);

    /// The notes about `id`, which is a run's or a batch's. They hold what is decided about a run
    /// once it has stopped, such as a cancel, and what a batch has spent. A log that keeps notes
    /// passes a run's to [`RunInfo::with_notes`], and removes them when it deletes the run.
    async fn notes(&self, id: &str) -> Result<Notes> {
        let _ = id;
        Ok(Notes::new())
    }

    /// Writes a note about `id`. False if it is to be written once, and is there already.
    async fn write_note(
        &self,
        id: &str,
        name: &str,
        value: &Value,
        mode: NoteMode,
    ) -> Result<bool> {
        let _ = (id, name, value, mode);
        Err(JournalError::NoNotes)
    }

    /// Removes all notes about `id`.
    async fn remove_notes(&self, id: &str) -> Result<()> {
        let _ = id;
        Ok(())
    }

    /// Where on this machine to record what `run` changes in its working folder. If this returns
    /// `None`, no changes are recorded. A log that returns a place must remove it with the run.
    fn changes_place(&self, run: &RunId) -> Option<ChangesPlace> {
        let _ = run;
        None
    }

    /// Refuses a process that may read these runs, but may not answer or cancel them.
    ///
    /// # Errors
    ///
    /// This process belongs to another user than the runs.
    fn check_owner(&self) -> Result<()> {
        Ok(())
    }
}

/// What a reader of a run needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detail {
    /// Every event, to show the run. The data of attachments may be left out.
    Replay,
    /// What is needed to resume the run: attachments have their data, and deltas may be left out.
    Resume,
}

/// The right to resume or continue a run. Dropping it releases the right.
#[async_trait]
pub trait LogClaim: Send + Sync {
    /// [`RunLog::create`], for the run that follows the claimed one.
    async fn create(
        self: Box<Self>,
        first: &RuntimeEvent,
        origin: Origin,
    ) -> Result<Box<dyn LogWriter>>;

    /// Uses the claim for a run that is not stored.
    async fn use_off_record(self: Box<Self>) -> Result<()>;
}

/// Appends the events of one run.
#[async_trait]
pub trait LogWriter: Send {
    /// Appends an event. It may stay in memory until the next flush.
    ///
    /// # Errors
    ///
    /// The event cannot be stored.
    fn append(&mut self, event: &RuntimeEvent) -> Result<()>;

    /// Returns once readers can see all the events so far. A tool executes only after this, so the
    /// start and the end of a call with side effects must by then be safe from a crash.
    async fn flush(&mut self) -> Result<()>;
}

/// Reads the events of one run.
#[async_trait]
pub trait LogReader: Send {
    /// What the run is, and which run it follows.
    fn header(&self) -> &Header;

    /// The next events. They are empty if the run is alive and has nothing new, and `None` if no more will come.
    async fn next_batch(&mut self) -> Result<Option<Vec<RuntimeEvent>>>;
}
