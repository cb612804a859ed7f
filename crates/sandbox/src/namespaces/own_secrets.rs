//! The files with a secret's name that a sandbox's own commands have made, such as a key for a test.
//! They hold nothing that a command could not read, so later commands get them as they are.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use llm_do_worktree::Stamp;

use crate::boundary::SecretFile;

/// By their absolute paths. A file has no stamp while a command may be writing it.
#[derive(Default)]
pub(super) struct OwnSecrets(Mutex<HashMap<PathBuf, Option<Stamp>>>);

fn stamp(path: &Path) -> Option<Stamp> {
    path.symlink_metadata().ok().filter(|found| found.is_file()).as_ref().map(Stamp::of)
}

impl OwnSecrets {
    fn all(&self) -> MutexGuard<'_, HashMap<PathBuf, Option<Stamp>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A command is about to change `path`.
    pub(super) fn touch(&self, path: &Path) {
        if SecretFile::named(path).is_some() && (path.symlink_metadata().is_err() || self.has(path))
        {
            self.all().insert(path.to_owned(), None);
        }
    }

    pub(super) fn is_being_written(&self, path: &Path) -> bool {
        self.all().get(path) == Some(&None)
    }

    /// A command has ended. Whatever changes the files from now on is someone else.
    pub(super) fn settle(&self) {
        self.all().retain(|path, known| {
            *known = known.or_else(|| stamp(path));
            known.is_some()
        });
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.all().get(path).is_some_and(|known| known.is_some() && *known == stamp(path))
    }
}
