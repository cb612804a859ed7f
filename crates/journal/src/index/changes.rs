//! How the index learns what has changed, without reading the folder of runs.
//!
//! A process that adds or removes a journal appends the run's id to `index/changes`, which is far
//! cheaper than opening the database. But older releases and people change the folder too, and
//! record nothing. So after each recorded change, the folder's modification time is set to a
//! special value. Any other time means that the folder must be read again.

use std::{
    fs::{self, File},
    io::{self, Seek, SeekFrom, Write},
    path::PathBuf,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use llm_do_runtime_events::RunId;

use crate::{Store, private};

/// Written instead of an id to say that anything may have changed.
pub(super) const EVERYTHING: &str = "*";
/// A change takes microseconds, so a process that holds the lock for this long has been suspended.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// The folder of runs, locked against changes by other processes.
struct LockedFolder(File);

impl LockedFolder {
    /// The nanoseconds of the special modification time. They depend on the inode, so a copy of the
    /// folder does not count as marked.
    fn mark(folder: &fs::Metadata) -> u32 {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(folder);
        #[cfg(not(unix))]
        let inode = folder.len();
        (inode % 999_999_937) as u32 + 1
    }

    fn is_marked(&self) -> bool {
        self.0.metadata().is_ok_and(|folder| {
            let modified = folder.modified().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
            modified.is_some_and(|at| at.subsec_nanos() == Self::mark(&folder))
        })
    }

    /// Where this fails, or the file system keeps no nanoseconds, every query reads the folder.
    fn set_mark(&self) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        if let Ok(folder) = self.0.metadata() {
            let marked = Duration::new(now.as_secs().saturating_sub(1), Self::mark(&folder));
            let _ = self.0.set_modified(UNIX_EPOCH + marked);
        }
    }
}

impl Drop for LockedFolder {
    fn drop(&mut self) {
        // Unlock explicitly: a child process that is just being started shares the open file, and
        // would keep the lock.
        let _ = self.0.unlock();
    }
}

impl Store {
    fn lock_folder(&self) -> Option<LockedFolder> {
        let folder = File::open(self.folder()).ok()?;
        let is_locked = match folder.try_lock() {
            Err(fs::TryLockError::WouldBlock) => private::lock_within(&folder, LOCK_TIMEOUT),
            attempt => attempt.is_ok(),
        };
        is_locked.then(|| LockedFolder(folder))
    }

    fn changes_path(&self) -> PathBuf {
        self.folder().join("index/changes")
    }

    fn note(&self, line: &str) -> io::Result<()> {
        let mut changes = private::open(&self.changes_path())?;
        changes.seek(SeekFrom::End(0))?;
        // The line feed in front ends any line that a full disk has cut short.
        changes.write_all(format!("\n{line}").as_bytes())
    }

    /// Does `work`, which adds, moves or removes files in the folder of runs, and notes that the
    /// journal of `run` has changed.
    pub(crate) fn change<T>(
        &self,
        run: Option<&RunId>,
        work: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let folder = self.lock_folder();
        let is_noted = folder.as_ref().is_some_and(LockedFolder::is_marked)
            && run.is_none_or(|run| self.note(run.as_str()).is_ok());
        let done = work();
        if let Some(folder) = folder.filter(|_| is_noted) {
            folder.set_mark();
        }
        done
    }

    /// Syncs the recorded changes to the disk.
    pub(crate) fn sync_changes(&self) -> io::Result<()> {
        if let Ok(changes) = File::open(self.changes_path()) {
            changes.sync_data()?;
        }
        private::sync_folder(self.folder())
    }

    /// The changes that were recorded since the last [clearing](Self::clear_changes), one on each
    /// line. `None` if changes cannot be recorded here.
    pub(super) fn read_changes(&self) -> Option<Vec<u8>> {
        let folder = self.lock_folder()?;
        if !folder.is_marked() {
            self.note(EVERYTHING).ok()?;
            folder.set_mark();
        }
        fs::read(self.changes_path()).ok().filter(|_| folder.is_marked())
    }

    /// Drops the first `bytes` of the recorded changes, which the index has now applied.
    pub(super) fn clear_changes(&self, bytes: usize) -> io::Result<()> {
        let Some(_folder) = self.lock_folder() else { return Ok(()) };
        let path = self.changes_path();
        let (all, draft) = (fs::read(&path)?, path.with_extension("draft"));
        let Some(rest @ [_, ..]) = all.get(bytes..) else {
            return private::open(&path)?.set_len(0);
        };
        let mut file = private::open(&draft)?;
        file.set_len(0)?;
        file.write_all(rest)?;
        fs::rename(draft, path)
    }
}
