//! Removing runs without breaking those that stay.

use std::{
    collections::HashSet,
    fs::{self, File},
    thread,
    time::Duration,
};

use llm_do_runtime_events::RunId;

use crate::{
    JournalError, Store,
    error::{Result, cannot},
    private, reader,
    store::ids_in,
};

const LOCK_ATTEMPTS: u32 = 250;
const LOCK_WAIT: Duration = Duration::from_millis(20);

impl Store {
    /// Removes these runs, and the attachments that only they had.
    ///
    /// One that a kept run carries on is no longer listed or found, but its journal stays until the
    /// last such run is removed. Those are returned.
    ///
    /// # Errors
    ///
    /// One of them is still running, in which case none is removed; or a file cannot be removed.
    pub fn remove(&self, runs: &[RunId]) -> Result<Vec<RunId>> {
        let _alone = self.lock_for_removal()?;
        for run in runs {
            let journal = File::open(self.path_of(run.as_str())?);
            if private::has_writer(&journal.map_err(|_| JournalError::NotFound(run.to_string()))?) {
                return Err(JournalError::Alive(run.clone()));
            }
        }
        let removed = self.removed();
        private::make_folder(removed.folder()).map_err(cannot("make", removed.folder()))?;
        for run in runs.iter().collect::<HashSet<_>>() {
            if let Some(earlier) = self.earlier(run) {
                self.strike_from_record(&earlier, run)?;
            }
            let path = self.path_of(run.as_str())?;
            fs::rename(&path, removed.path_of(run.as_str())?).map_err(cannot("remove", &path))?;
            // Only an unfinished run that was resumed has one.
            let _ = fs::remove_file(self.next_path(run)?);
        }

        let needed = self.carried_on()?;
        for run in ids_in(removed.folder())?.into_iter().filter(|run| !needed.contains(run)) {
            let path = removed.path_of(run.as_str())?;
            fs::remove_file(&path).map_err(cannot("remove", &path))?;
        }
        self.sweep_attachments()?;
        Ok(runs.iter().filter(|run| needed.contains(run)).cloned().collect())
    }

    fn earlier(&self, run: &RunId) -> Option<RunId> {
        reader::preamble(&self.locate(run.as_str()).ok()?).ok()?.resumed_from
    }

    /// The runs that some listed run carries on, directly or not.
    fn carried_on(&self) -> Result<HashSet<RunId>> {
        let mut needed = HashSet::new();
        for mut run in ids_in(self.folder())? {
            while let Some(earlier) = self.earlier(&run).filter(|run| needed.insert(run.clone())) {
                run = earlier;
            }
        }
        Ok(needed)
    }

    fn lock_for_removal(&self) -> Result<File> {
        let lock = self.lock_file()?;
        for _ in 0..LOCK_ATTEMPTS {
            if !private::is_held(lock.try_lock()) {
                return Ok(lock);
            }
            thread::sleep(LOCK_WAIT);
        }
        Err(JournalError::Busy)
    }
}
