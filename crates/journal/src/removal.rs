//! Removing runs without breaking those that stay.
//!
//! A removed run's journal first moves to `removed/`, where it is not listed or found. It is deleted
//! from there once no stored run follows it.

use std::{
    collections::HashSet,
    fs::{self, File},
    time::Duration,
};

use llm_do_runtime_events::RunId;

use crate::{
    JournalError, Reader, Store,
    error::{Result, cannot},
    index::{Index, IndexError},
    private, reader,
};

const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
/// Longer than a process holds the lock when it only checks whether a run is alive.
const PIN_TIMEOUT: Duration = Duration::from_millis(5);

impl Store {
    /// Removes these runs, and the attachments that only they had.
    ///
    /// If a later run continues one that is removed, its journal is hidden but kept until that run
    /// is removed too. The runs that are kept in this way are returned.
    ///
    /// # Errors
    ///
    /// One of them is still running, in which case none is removed; or a file cannot be removed.
    pub fn remove(&self, runs: &[RunId]) -> Result<Vec<RunId>> {
        let lock = self.lock_file()?;
        if !private::lock_within(&lock, LOCK_TIMEOUT) {
            return Err(JournalError::Busy);
        }
        for run in runs {
            let journal = File::open(self.path_of(run.as_str())?);
            let journal = journal.map_err(|_| JournalError::NotFound(run.to_string()))?;
            // A writer keeps its lock for a moment after the run's last record.
            if private::has_writer(&journal) && !self.ends(run).is_ok_and(|(_, end)| end.is_some())
            {
                return Err(JournalError::Alive(run.clone()));
            }
        }
        let removed = self.removed();
        private::make_folder(removed.folder()).map_err(cannot("make", removed.folder()))?;
        for run in runs.iter().collect::<HashSet<_>>() {
            self.hide(run)?;
        }
        self.with_index(|index| self.delete_unneeded(index))?;
        Ok(runs.iter().filter(|run| self.locate(run.as_str()).is_ok()).cloned().collect())
    }

    fn hide(&self, run: &RunId) -> Result<()> {
        let (path, next) = (self.path_of(run.as_str())?, self.next_path(run)?);
        if let Some(earlier) = reader::preamble(&path).ok().and_then(|first| first.resumed_from) {
            self.forget_successor(&earlier, run)?;
        }
        let changes = self.changes_folder(run)?;
        if changes.exists() {
            fs::remove_dir_all(&changes).map_err(cannot("remove", &changes))?;
        }
        let pending = self.pending_path(run)?;
        let hidden = self.removed().path_of(run.as_str())?;
        let moved = self.change(Some(run), || {
            fs::rename(&path, hidden)?;
            // The file exists only for an unfinished run that was resumed.
            let _ = fs::remove_file(next);
            let _ = fs::remove_file(pending);
            Ok(())
        });
        moved.map_err(cannot("remove", &path))
    }

    /// Deletes the hidden journals that no stored run follows.
    fn delete_unneeded(&self, index: &mut Index<'_>) -> Result<(), IndexError> {
        let (mut candidates, mut has_unknown_blobs) = (index.hidden_leaves()?, None);
        while let Some(run) = candidates.pop() {
            let path = self.removed().path_of(run.as_str())?;
            // A hidden run cannot be claimed. So once no earlier claim holds its lock, every run
            // that follows it has been created, and the index can find them.
            let is_unpinned = File::options()
                .read(true)
                .write(true)
                .open(&path)
                .is_ok_and(|file| private::lock_within(&file, PIN_TIMEOUT));
            index.catch_up()?;
            if !is_unpinned || index.has_follower(&run)? {
                continue;
            }
            let blobs = Reader::open(&path)
                .ok()
                .and_then(|journal| journal.with_histories_from(Some(self)).blob_names());
            candidates.extend(reader::preamble(&path).ok().and_then(|first| first.resumed_from));
            fs::remove_file(&path).map_err(cannot("remove", &path))?;
            self.remove_notes(run.as_str())?;
            index.update(&run)?;
            match blobs {
                Some(blobs) => self.release_blobs(&run, &blobs)?,
                None => has_unknown_blobs = Some(run),
            }
        }
        if let Some(run) = has_unknown_blobs {
            self.release_blobs(&run, &self.all_blobs())?;
        }
        Ok(())
    }
}
