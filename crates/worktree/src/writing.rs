//! Changes a file so that neither a second writer nor a full disk can spoil it.

use std::{
    fs::{File, TryLockError},
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

const LOCK_WAIT: Duration = Duration::from_secs(30);

/// Stands in for the lock on a folder where the system has none.
static IN_PROCESS: Mutex<()> = Mutex::new(());

/// Held from reading a file until it has been replaced. It keeps out the other writers of any llm-do
/// process. It is on the file's folder, since a rename replaces the file itself.
pub struct FolderLock {
    folder: Option<File>,
    _in_process: Option<MutexGuard<'static, ()>>,
}

impl FolderLock {
    /// Waits for the lock on the folder that `file` is in, or is to be in.
    ///
    /// # Errors
    ///
    /// Something else has held it for too long.
    pub fn for_file(file: &Path) -> io::Result<Self> {
        let started = Instant::now();
        if let Some(folder) = file.parent().and_then(|folder| File::open(folder).ok()) {
            loop {
                match folder.try_lock() {
                    Ok(()) => return Ok(Self { folder: Some(folder), _in_process: None }),
                    Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_WAIT => {
                        std::thread::sleep(Duration::from_millis(1));
                    }
                    Err(TryLockError::WouldBlock) => {
                        return Err(io::Error::other("another program keeps its folder locked"));
                    }
                    Err(TryLockError::Error(_)) => break,
                }
            }
        }
        let guard = IN_PROCESS.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(Self { folder: None, _in_process: Some(guard) })
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // A child process that is just being started shares the open file, and would keep the lock.
        if let Some(folder) = &self.folder {
            let _ = folder.unlock();
        }
    }
}

/// Replaces the content of `file` in place, which keeps its hard links. It must be open for reading
/// and writing. If this fails, the file is as it was.
///
/// # Errors
///
/// It cannot be read or written.
pub fn overwrite(file: &mut File, content: &[u8]) -> io::Result<()> {
    let old_length = file.metadata()?.len();
    let mut replaced = Vec::new();
    file.rewind()?;
    Read::take(&mut *file, content.len() as u64).read_to_end(&mut replaced)?;
    let (start, rest) = content.split_at(replaced.len());
    let mut write_at = |offset: usize, bytes: &[u8]| {
        file.seek(SeekFrom::Start(offset as u64))?;
        file.write_all(bytes)
    };
    // The part that needs new room goes first, so a full disk is met before anything is lost.
    let mut written = write_at(start.len(), rest);
    if written.is_ok() {
        written = write_at(0, start).inspect_err(|_| drop(write_at(0, &replaced)));
    }
    let length = if written.is_ok() { content.len() as u64 } else { old_length };
    written.and(file.set_len(length))
}
