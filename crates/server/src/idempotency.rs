//! `Idempotency-Key`. Each key is a file in the store, which names the request's digest and its run.
//! So it holds after a restart, and for every server on that store.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, Write},
    path::PathBuf,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use llm_do_project::{
    events::RunId,
    journal::{Store, digest, open_private},
};
use tempfile::TempDir;

use crate::{error::ApiError, request_digest::Digest};

pub(crate) const HEADER: &str = "Idempotency-Key";
const MAX_KEY_BYTES: usize = 255;
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
/// Expired keys are removed when the first key is used, and then after this many more.
const PRUNE_EVERY: u64 = 10_000;
const LOCK_POLL: Duration = Duration::from_millis(10);
const NOT_STORED: &str = "-";

pub(crate) struct Keys {
    folder: Option<PathBuf>,
    /// For a server that has no store.
    temporary: OnceLock<io::Result<TempDir>>,
    project: String,
    count: AtomicU64,
}

/// A key that no other request can use until this is dropped.
pub(crate) struct HeldKey {
    file: File,
    request: Digest,
    /// The run that the key was used for before.
    pub(crate) run: Option<RunId>,
}

fn has_run_out(metadata: io::Result<fs::Metadata>) -> bool {
    metadata
        .and_then(|metadata| metadata.modified())
        .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > KEPT_FOR))
}

fn refusal(code: &'static str, why: &str) -> ApiError {
    ApiError::new(400, code, format!("this {HEADER} {why}")).about(HEADER)
}

pub(crate) fn not_stored() -> ApiError {
    refusal("not_stored", "has been used, and its response is not stored; it is not run twice")
}

fn cannot_keep(error: io::Error) -> ApiError {
    ApiError::internal(format!("cannot keep the {HEADER}: {error}"))
}

impl Keys {
    pub(crate) fn new(store: Option<&Store>, project: String) -> Self {
        Self {
            folder: store.map(|store| store.folder().join("idempotency")),
            temporary: OnceLock::new(),
            project,
            count: AtomicU64::new(0),
        }
    }

    fn folder(&self) -> io::Result<PathBuf> {
        let temporary = || {
            self.temporary
                .get_or_init(TempDir::new)
                .as_ref()
                .map(|folder| folder.path().to_owned())
                .map_err(|error| error.kind().into())
        };
        self.folder.clone().map_or_else(temporary, Ok)
    }

    /// Locks the key. It waits until any other request with the same key has begun its run.
    pub(crate) async fn hold(&self, key: &[u8], request: Digest) -> Result<HeldKey, ApiError> {
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Err(ApiError::invalid(
                HEADER,
                format!("it must have 1 to {MAX_KEY_BYTES} characters"),
            ));
        }
        let folder = self.folder().map_err(cannot_keep)?;
        let name = digest(format!("{}{}", digest(key), self.project).as_bytes());
        let mut file = open_private(&folder.join(name)).map_err(cannot_keep)?;
        while let Err(error) = file.try_lock() {
            match error {
                fs::TryLockError::WouldBlock => tokio::time::sleep(LOCK_POLL).await,
                fs::TryLockError::Error(error) => return Err(cannot_keep(error)),
            }
        }
        if self.count.fetch_add(1, Ordering::Relaxed).is_multiple_of(PRUNE_EVERY) {
            tokio::task::spawn_blocking(move || {
                let old = fs::read_dir(folder)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .filter(|entry| has_run_out(entry.metadata()));
                // Skip a key that is locked, since it is in use again.
                let unused = old.filter_map(|entry| {
                    Some((
                        File::open(entry.path()).ok().filter(|file| file.try_lock().is_ok())?,
                        entry,
                    ))
                });
                unused.for_each(|(_locked, entry)| drop(fs::remove_file(entry.path())));
            });
        }
        let mut text = String::new();
        file.read_to_string(&mut text).map_err(cannot_keep)?;
        match text.split_once(' ').filter(|_| !has_run_out(file.metadata())) {
            Some((earlier, _)) if earlier != request.as_str() => Err(refusal(
                "idempotency_key_reused",
                "has been used for another request; make a new one",
            )),
            Some((_, NOT_STORED)) => Err(not_stored()),
            seen => Ok(HeldKey { run: seen.map(|(_, run)| run.into()), file, request }),
        }
    }
}

impl HeldKey {
    /// Records the key's run, before that run can have any effect. `None` means a run that is not
    /// stored.
    pub(crate) async fn note(mut self, run: Option<RunId>) -> Result<Self, ApiError> {
        let write = move || {
            self.file.set_len(0)?;
            self.file.rewind()?;
            write!(
                self.file,
                "{} {}",
                self.request.as_str(),
                run.as_ref().map_or(NOT_STORED, RunId::as_str)
            )?;
            self.file.sync_data().map(|()| self)
        };
        tokio::task::spawn_blocking(write).await.map_err(ApiError::internal)?.map_err(cannot_keep)
    }

    /// Frees the key, since its request was refused.
    pub(crate) fn forget(self) {
        // If that fails, the client is told that the key has been used.
        let _ = self.file.set_len(0);
    }
}
