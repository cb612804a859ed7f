//! An unfinished run may be resumed or continued only once, since a second time would repeat its
//! waiting calls. The process that is about to do so locks the file `<id>.next`, and then writes
//! the new run's id to it.
//!
//! Until the new run's journal is on disk, the file `<id>.pending` exists too. So a successor that
//! never began can be told from one whose journal has been lost, and which may have done anything.

use std::{
    fs::{self, File},
    io::{self, Seek, Write},
    path::PathBuf,
};

use llm_do_runtime_events::RunId;

use crate::{
    Header, JournalError, Progress, Status, Store, Successor,
    error::{Result, cannot},
    private, reader,
    summary::Summary,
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

    pub(crate) fn pending_path(&self, run: &RunId) -> Result<PathBuf> {
        Ok(self.path_of(run.as_str())?.with_extension("pending"))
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
        // Look at this before the journal, which is written before this is removed.
        let is_pending = next.is_empty() || self.pending_path(run)?.exists();
        Ok(if self.locate(&next).is_ok_and(|path| reader::has_begun(&path)) {
            Some(Successor::Stored(next.as_str().into()))
        } else if is_pending {
            None
        } else {
            Some(Successor::NotStored)
        })
    }

    /// `removed` resumed `earlier`, and is being removed. Only it knew what the task did, spent and
    /// was denied after `earlier`, so that can be resumed again only if `removed` came to nothing.
    pub(crate) fn forget_successor(&self, earlier: &RunId, removed: &RunId) -> Result<()> {
        let path = self.next_path(earlier)?;
        match fs::read_to_string(&path) {
            Ok(next) if next == removed.as_str() && self.has_come_to_nothing(removed) => {
                fs::write(&path, "").map_err(cannot("write", &path))
            }
            Ok(next) if next == removed.as_str() => {
                // In place, so that nobody finds the file empty and takes that for no successor.
                let write = |mut file: File| {
                    file.write_all(OFF_RECORD.as_bytes())?;
                    file.set_len(OFF_RECORD.len() as u64)
                };
                private::open(&path).and_then(write).map_err(cannot("write", &path))
            }
            _ => Ok(()),
        }
    }

    fn has_come_to_nothing(&self, run: &RunId) -> bool {
        let read = || {
            let mut progress = Progress::default();
            for event in self.open(run)?.without_deltas() {
                progress.apply(&event?);
            }
            Ok::<_, JournalError>(self.info(run)?.has_come_to_nothing(&progress))
        };
        read().unwrap_or(false)
    }
}

impl Claim {
    pub(crate) fn header(&self) -> &Header {
        &self.summary.header
    }

    /// Whether the run is unfinished, and so may be followed only once.
    pub(crate) fn is_exclusive(&self) -> bool {
        self.next.is_some()
    }

    /// Uses the claim for a run that keeps no journal.
    ///
    /// # Errors
    ///
    /// The claim's file cannot be written.
    pub fn use_off_record(self) -> Result<()> {
        self.record(OFF_RECORD)
    }

    /// Names `next` as the successor, and has `begin` put its journal on disk.
    pub(crate) fn hand_to(
        self,
        store: &Store,
        next: &RunId,
        begin: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        // The claimed run has a journal, though it may have been killed before it could say so.
        if let Some(earlier) = &self.summary.header.resumed_from {
            let stale = store.pending_path(earlier)?;
            let _ = store.change(None, || fs::remove_file(stale));
        }
        let pending = store.pending_path(&self.summary.header.run_id)?;
        store.change(None, || private::open(&pending)).map_err(cannot("write", &pending))?;
        self.record(next.as_str())?;
        begin()?;
        store.change(None, || fs::remove_file(&pending)).map_err(cannot("remove", &pending))
    }

    fn record(&self, next: &str) -> Result<()> {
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
