//! What a prune may do with the state of batches.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use llm_do_host::{
    Needs,
    project::{events::RunId, journal::Status},
};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    error::Error,
    ledger::{LEDGER, Ledger},
    output::RowResult,
    watch::{Item, LedgerWatch},
};

/// The state of a batch whose output is gone.
pub struct Abandoned {
    folder: PathBuf,
    /// Where its output was.
    pub out: String,
}

#[derive(Deserialize)]
struct Named {
    out: String,
}

impl Abandoned {
    /// Removes it, unless a batch has just taken it up again.
    ///
    /// # Errors
    ///
    /// It cannot be removed.
    pub fn remove(&self) -> io::Result<()> {
        match Ledger::<RowResult>::open(&self.folder.join(LEDGER)) {
            Ok(Some(_lock)) if !Path::new(&self.out).exists() => fs::remove_dir_all(&self.folder),
            _ => Ok(()),
        }
    }
}

impl LedgerWatch<Option<RunId>> {
    /// Reads the ledger at `path`, if there is one. `needed` gives the run that a result still needs.
    ///
    /// # Errors
    ///
    /// It cannot be read.
    pub fn for_prune<T: DeserializeOwned>(
        path: &Path,
        needed: impl Fn(T) -> Option<RunId>,
    ) -> Result<Option<Self>, Error> {
        let mut watch = Self::default();
        match watch.refresh(path, needed) {
            Ok(()) => Ok(Some(watch)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::Storage(format!(
                "cannot tell which runs the ledger {} needs: {error}; remove it to give its work up, and prune again",
                path.display()
            ))),
        }
    }

    /// Adds the tasks that have begun and have no result, or whose result names a run, to `needs`.
    pub fn add_needs(&self, path: &Path, needs: &mut Needs) {
        needs.groups.insert(self.group(path));
        for item in self.items.values().chain(self.absent.values()) {
            if let Item::Started(run) | Item::Ended(Some(run)) = item {
                needs.tasks.push(run.clone());
            }
        }
    }
}

/// Looks at the batches under `state`. It adds what they need to `needs`, and returns those that
/// are abandoned. One that was at work within `older_than` is not, since its output may come back.
///
/// # Errors
///
/// A ledger cannot be read.
pub fn survey(
    state: &Path,
    older_than: Option<Duration>,
    needs: &mut Needs,
) -> Result<Vec<Abandoned>, Error> {
    let mut abandoned = Vec::new();
    for folder in fs::read_dir(state).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let path = folder.join(LEDGER);
        // A row that has no answer may be retried, and its runs say whether that is safe.
        let unanswered = |row: RowResult| (row.status != Status::Completed).then_some(row.run_id);
        let Some(watch) = LedgerWatch::for_prune(&path, unanswered)? else { continue };
        let out = Named::deserialize(&watch.header).map(|named| named.out).unwrap_or_default();
        // An output that cannot be looked at is not known to be gone.
        let age = path
            .metadata()
            .and_then(|ledger| ledger.modified())
            .ok()
            .and_then(|at| at.elapsed().ok());
        let is_recent = older_than.is_some_and(|least| age.is_none_or(|age| age < least));
        if watch.is_running || is_recent || Path::new(&out).try_exists().unwrap_or(true) {
            watch.add_needs(&path, needs);
        } else {
            abandoned.push(Abandoned { folder, out });
        }
    }
    Ok(abandoned)
}
