//! One repository's part of the cache.
//!
//! `blobs/` holds files by their hash, `snapshots/COMMIT/` links to them by name, and `refs/main`
//! names the commit to use.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use super::is_plain_name;
use crate::checkpoint::{ModelFiles, Selection, list_files};

const LOCK_POLL: Duration = Duration::from_millis(100);
/// Marks a model that was fetched because the hub refused the default.
const STAND_IN_MARK: &str = ".llm-do-stand-in";
/// Repositories keep GGUF files at the top, or in a folder for each quantization.
const LISTING_DEPTH: usize = 3;

pub(crate) struct RepoCache {
    root: PathBuf,
    locks: PathBuf,
}

impl RepoCache {
    pub(super) fn new(cache_dir: &Path, repo: &str) -> Self {
        let name = format!("models--{}", repo.replace('/', "--"));
        Self { root: cache_dir.join(&name), locks: cache_dir.join(".locks").join(name) }
    }

    /// The model, if all of it is here.
    pub(crate) fn model(&self, variant: Option<&str>) -> Option<ModelFiles> {
        let commit = fs::read_to_string(self.root.join("refs/main")).ok()?;
        let folder = self.snapshot(Some(commit.trim()).filter(|commit| is_plain_name(commit))?);
        let selection =
            Selection::choose(&list_files(&folder, LISTING_DEPTH).ok()?, variant).ok()?;
        selection.has_template_source().then_some(ModelFiles { folder, selection })
    }

    pub(crate) fn mark_stand_in(&self) -> io::Result<()> {
        fs::write(self.root.join(STAND_IN_MARK), "")
    }

    pub(crate) fn is_stand_in(&self) -> bool {
        self.root.join(STAND_IN_MARK).exists()
    }

    pub(super) fn snapshot(&self, commit: &str) -> PathBuf {
        self.root.join("snapshots").join(commit)
    }

    pub(super) fn blob(&self, hash: &str) -> PathBuf {
        self.root.join("blobs").join(hash)
    }

    /// Waits until no other process is fetching this blob, and shows `waiting` meanwhile. The lock
    /// lasts as long as the file stays open.
    pub(super) async fn lock(&self, hash: &str, mut waiting: impl FnMut()) -> io::Result<File> {
        let path = self.locks.join(format!("{hash}.lock"));
        let file = open_to_append(&path)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => waiting(),
                Err(TryLockError::Error(error)) => return Err(at(&path, error)),
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    /// Gives a blob its `name` in a snapshot.
    pub(super) fn link(&self, commit: &str, name: &str, hash: &str) -> io::Result<()> {
        let link = self.snapshot(commit).join(name);
        create_parent(&link)?;
        // A link to a blob that was deleted may be in the way.
        let _ = fs::remove_file(&link);
        #[cfg(unix)]
        {
            let target = format!("{}../blobs/{hash}", "../".repeat(name.split('/').count()));
            if std::os::unix::fs::symlink(target, &link).is_ok() {
                return Ok(());
            }
        }
        let blob = self.blob(hash);
        let linked = fs::hard_link(&blob, &link).or_else(|_| fs::rename(&blob, &link));
        linked.map_err(|error| at(&link, error))
    }

    pub(super) fn set_main(&self, commit: &str) -> io::Result<()> {
        let (main, draft) = (self.root.join("refs/main"), format!(".main-{}", fastrand::u64(..)));
        let draft = self.root.join(draft);
        create_parent(&main)?;
        let written = fs::write(&draft, commit).and_then(|()| fs::rename(&draft, &main));
        written.map_err(|error| at(&main, error))
    }
}

pub(super) fn open_to_append(path: &Path) -> io::Result<File> {
    create_parent(path)?;
    File::options().read(true).append(true).create(true).open(path).map_err(|error| at(path, error))
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(|e| at(parent, e)))
}

/// `error`, with the path that it is about.
pub(super) fn at(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
