//! A sandbox's temporary folder on the host. It holds the commands' `/tmp` and home, and the files
//! that are mounted over hidden ones.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use crate::paths::real;

const PREFIX: &str = "llm-do-sandbox-";
/// This is made once the folder is locked. So a folder that has it, and no lock, is abandoned.
const MARK: &str = "unreadable";

pub(super) struct PrivateFolder {
    path: PathBuf,
    _lock: File,
}

impl PrivateFolder {
    /// Makes one outside the working folder `root`, and removes those of processes that were killed.
    pub(super) fn create(root: &Path) -> io::Result<Self> {
        let places =
            [std::env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()].map(|place| real(&place));
        let place = places.iter().find(|place| !place.starts_with(root) && place.is_dir());
        let place = place.ok_or_else(|| {
            io::Error::other("there is no temporary folder outside the working folder")
        })?;
        let mut builder = tempfile::Builder::new();
        let path =
            builder.prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir_in(place)?;
        let lock = File::open(&path)?;
        lock.lock_shared()?;
        let folder = Self { path: path.keep(), _lock: lock };
        for name in ["tmp", "home", "shm", "stage", "empty"] {
            fs::create_dir(folder.join(name))?;
        }
        File::create(folder.join(MARK))?.set_permissions(Permissions::from_mode(0o0))?;
        Ok(folder)
    }

    pub(super) fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Removes the folders beside this one whose processes were killed.
    pub(super) fn sweep_others(&self) {
        let beside = self.path.with_file_name("").read_dir().into_iter().flatten().flatten();
        for entry in beside
            .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()))
        {
            let is_own = |found: fs::Metadata| {
                found.is_dir() && found.uid() == rustix::process::getuid().as_raw()
            };
            if entry.metadata().is_ok_and(is_own)
                && entry.path().join(MARK).exists()
                && let Ok(lock) = File::open(entry.path())
                && lock.try_lock().is_ok()
            {
                remove(&entry.path());
            }
        }
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

/// Some tools leave folders that even their owner cannot change, such as Go's module cache.
fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_ok() {
        return;
    }
    let mut pending = vec![folder.to_owned()];
    while let Some(inner) = pending.pop() {
        let _ = fs::set_permissions(&inner, Permissions::from_mode(0o700));
        let entries = inner.read_dir().into_iter().flatten().flatten();
        pending.extend(
            entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()),
        );
    }
    let _ = fs::remove_dir_all(folder);
}
