//! Files and folders that only their owner can read, and the locks on them.

use std::{
    fs::{DirBuilder, File, Metadata, OpenOptions, TryLockError},
    io,
    path::Path,
    thread,
    time::{Duration, Instant},
};

pub(crate) fn make_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Opens `path` to read and write, making it and its folder if they are not there.
///
/// # Errors
///
/// Any error of the file system.
pub fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create(true).truncate(false);
    options.open(path).or_else(|error| match (error.kind(), path.parent()) {
        (io::ErrorKind::NotFound, Some(folder)) => {
            make_folder(folder).and_then(|()| options.open(path))
        }
        _ => Err(error),
    })
}

/// Syncs a folder. A new file's name is safe on disk only after that.
pub(crate) fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

/// Whether another process holds the lock. On a file system without locks the answer is always no,
/// so that runs can still be stored there.
pub(crate) fn is_held(attempt: Result<(), TryLockError>) -> bool {
    matches!(attempt, Err(TryLockError::WouldBlock))
}

/// Whether a journal's writer still holds its lock. The system releases the lock of a process that
/// dies.
pub(crate) fn has_writer(journal: &File) -> bool {
    let has_writer = is_held(journal.try_lock_shared());
    let _ = journal.unlock();
    has_writer
}

/// Takes the exclusive lock on `file`. False if another still has it after `patience`.
pub(crate) fn lock_within(file: &File, patience: Duration) -> bool {
    let started = Instant::now();
    while is_held(file.try_lock()) {
        if started.elapsed() >= patience {
            return false;
        }
        thread::sleep(Duration::from_millis(1));
    }
    true
}

/// Whether the file belongs to the user that this process runs as.
pub(crate) fn is_own(file: &Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::uid(file) == rustix::process::geteuid().as_raw();
    #[cfg(not(unix))]
    return file.is_file() || file.is_dir();
}
