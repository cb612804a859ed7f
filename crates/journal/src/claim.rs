//! An unfinished run may be resumed or continued only once, since a second time would repeat its
//! waiting calls. The process that is about to do so locks the file `<id>.next`, and then writes
//! the new run's id to it.

use std::{
    fs::{self, File},
    io::{self, Seek, Write},
    path::PathBuf,
};

use llm_do_runtime_events::{AgentEvent, RunId};

use crate::{
    Header, JournalError, Status, Store, Successor, Summary,
    error::{Result, cannot},
    private, reader,
};

/// Written instead of an id if the successor has been removed, or kept no journal.
const OFF_RECORD: &str = "?";

/// The right to resume or continue a run. Pass it to [`Store::create`]. Dropping it releases the
/// right.
#[must_use]
pub struct Claim {
    summary: Summary,
    /// `None` for a completed run, which may be continued any number of times.
    next: Option<(File, PathBuf)>,
    /// The run's journal, under a shared lock. If the run is removed meanwhile, that lock keeps its
    /// journal on disk for the run that is about to follow it.
    _pinned: File,
}

impl Store {
    /// Takes the right to resume or continue `run`.
    ///
    /// # Errors
    ///
    /// It is still running; or it is unfinished, and has been or is being resumed.
    pub fn claim(&self, run: &RunId) -> Result<Claim> {
        let path = self.path_of(run.as_str())?;
        let pinned =
            File::options().read(true).write(true).open(&path).map_err(|error| {
                match error.kind() {
                    io::ErrorKind::NotFound => JournalError::NotFound(run.to_string()),
                    _ => cannot("write", &path)(error),
                }
            })?;
        if private::is_held(pinned.try_lock_shared())
            && self.summary(run)?.status == Status::Running
        {
            return Err(JournalError::Alive(run.clone()));
        }
        // The run's writer may have ended just now. Read the summary only after taking the lock,
        // since the run may have been removed first.
        let _ = pinned.try_lock_shared();
        let summary = self.summary(run)?;
        let next = match summary.status {
            Status::Running => return Err(JournalError::Alive(run.clone())),
            Status::Completed => None,
            _ => Some(self.lock_next(run)?),
        };
        // Sync the old journal, since the new one is useless without it.
        pinned.sync_data().map_err(cannot("write", &path))?;
        Ok(Claim { summary, next, _pinned: pinned })
    }

    pub(crate) fn next_path(&self, run: &RunId) -> Result<PathBuf> {
        Ok(self.path_of(run.as_str())?.with_extension("next"))
    }

    fn lock_next(&self, run: &RunId) -> Result<(File, PathBuf)> {
        let path = self.next_path(run)?;
        let file = self.change(None, || private::open(&path)).map_err(cannot("write", &path))?;
        if private::is_held(file.try_lock()) {
            return Err(JournalError::Claimed(run.clone()));
        }
        self.successor(run)?.map_or(Ok((file, path)), |successor| Err(successor.refusal(run)))
    }

    /// The run that has resumed the unfinished run `run`, if any.
    pub(crate) fn successor(&self, run: &RunId) -> Result<Option<Successor>> {
        let path = self.next_path(run)?;
        let next = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            next => next.map_err(cannot("read", &path))?,
        };
        if next == OFF_RECORD {
            return Ok(Some(Successor::NotStored));
        }
        let has_begun = self.locate(&next).is_ok_and(|path| reader::has_begun(&path));
        Ok(has_begun.then(|| Successor::Stored(next.as_str().into())))
    }

    /// `removed` resumed `earlier`, and is being removed. `earlier` can then be resumed again only
    /// if `removed` had no side effects and was not resumed itself.
    pub(crate) fn forget_successor(&self, earlier: &RunId, removed: &RunId) -> Result<()> {
        let path = self.next_path(earlier)?;
        match fs::read_to_string(&path) {
            Ok(next) if next == removed.as_str() => {
                fs::write(&path, if self.changed_nothing(removed) { "" } else { OFF_RECORD })
                    .map_err(cannot("write", &path))
            }
            _ => Ok(()),
        }
    }

    fn changed_nothing(&self, run: &RunId) -> bool {
        let was_resumed = self
            .next_path(run)
            .is_ok_and(|path| fs::metadata(path).is_ok_and(|file| file.len() > 0));
        let has_effects = |event: &AgentEvent| {
            matches!(event, AgentEvent::ToolExecuting { read_only: false, .. })
        };
        !was_resumed
            && self.open(run).is_ok_and(|mut events| {
                events.all(|event| {
                    event.is_ok_and(|event| !event.agent_event().is_some_and(has_effects))
                })
            })
    }
}

impl Claim {
    /// The run's first record.
    pub fn header(&self) -> &Header {
        &self.summary.header
    }

    /// How the run ended.
    pub fn status(&self) -> Status {
        self.summary.status
    }

    /// Uses the claim for a run that keeps no journal.
    ///
    /// # Errors
    ///
    /// The claim's file cannot be written.
    pub fn use_off_record(self) -> Result<()> {
        self.record(OFF_RECORD)
    }

    pub(crate) fn record(&self, next: &str) -> Result<()> {
        let Some((file, path)) = &self.next else { return Ok(()) };
        let write = |mut file: &File| {
            file.set_len(0)?;
            file.rewind()?;
            file.write_all(next.as_bytes())?;
            file.sync_data()
        };
        write(file).map_err(cannot("write", path))
    }
}
