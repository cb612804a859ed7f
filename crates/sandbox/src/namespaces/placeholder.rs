//! Keeps a command from creating a path. A mount needs something to be mounted on, so an empty folder
//! stands there while the command runs.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use llm_do_worktree::{PLACEHOLDER_MODE, is_placeholder};

/// A placeholder folder. Commands of any process share it, each holding a shared lock. The last of
/// them removes it.
pub(super) struct Placeholder {
    path: PathBuf,
    lock: File,
}

impl Placeholder {
    /// Makes one at `path`, or joins the one that is there. `None` if something real is there.
    pub(super) fn hold(path: &Path) -> io::Result<Option<Self>> {
        const ATTEMPTS: usize = 100;
        for _ in 0..ATTEMPTS {
            match DirBuilder::new().mode(PLACEHOLDER_MODE).create(path) {
                // Set the mode again, since the umask has changed it.
                Ok(()) => fs::set_permissions(path, Permissions::from_mode(PLACEHOLDER_MODE))?,
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
            let Ok(found) = path.symlink_metadata() else { continue };
            if !is_placeholder(&found) {
                return Ok(None);
            }
            let Ok(lock) = File::open(path) else { continue };
            // Its last holder may be removing it just now.
            if lock.try_lock_shared().is_ok()
                && path
                    .symlink_metadata()
                    .is_ok_and(|now| lock.metadata().is_ok_and(|held| held.ino() == now.ino()))
            {
                return Ok(Some(Self { path: path.to_owned(), lock }));
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Err(io::Error::other(format!("cannot lock {}", path.display())))
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        if self.lock.try_lock().is_ok()
            && fs::remove_dir(&self.path)
                .is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty)
        {
            // The folder is not empty, so the user has started to use it, for example with
            // `git init`.
            let _ = fs::set_permissions(&self.path, Permissions::from_mode(0o755));
        }
        // Unlock explicitly: a child process that is just being started shares the open file, and
        // would keep the lock.
        let _ = self.lock.unlock();
    }
}
