use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use llm_do_runtime_events::RunId;

use crate::{
    JournalError,
    error::{Result, cannot},
    private,
};

const ENDING: &str = ".jsonl";

/// A folder of runs. Any number of processes may use it at once.
#[derive(Clone, Debug)]
pub struct Store {
    folder: Arc<Path>,
}

impl Store {
    /// The store in `folder`, which is made when the first run is written.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        let folder = folder.as_ref();
        Self { folder: std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned()).into() }
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The one run whose id begins with `prefix`.
    ///
    /// # Errors
    ///
    /// There is none, or more than one.
    pub fn find(&self, prefix: &str) -> Result<RunId> {
        if self.path_of(prefix)?.exists() {
            return Ok(prefix.into());
        }
        let mut ids = self.ids_with_prefix(prefix)?;
        match (ids.pop(), ids.len()) {
            (Some(only), 0) => Ok(only),
            (Some(_), others) => {
                Err(JournalError::Ambiguous { prefix: prefix.into(), count: others + 1 })
            }
            (None, _) => Err(JournalError::NotFound(prefix.into())),
        }
    }

    /// The folder for the record of what `run` changed in its working folder. It is removed with the run.
    ///
    /// # Errors
    ///
    /// `run` is not a valid run id.
    #[doc(hidden)]
    pub fn changes_folder(&self, run: &RunId) -> Result<PathBuf> {
        self.path_of(run.as_str()).map(|_| self.folder.join("changes").join(run.as_str()))
    }

    /// The path of a journal. The id may come from outside, so it must not be able to lead outside
    /// the store.
    pub(crate) fn path_of(&self, id: &str) -> Result<PathBuf> {
        let path = is_plain(id).then(|| self.folder.join(format!("{id}{ENDING}")));
        path.ok_or_else(|| JournalError::NotFound(id.into()))
    }

    /// Where removed runs stay for as long as a later run needs them.
    pub(crate) fn removed(&self) -> Self {
        Self { folder: self.folder.join("removed").into() }
    }

    pub(crate) fn locate(&self, id: &str) -> Result<PathBuf> {
        let places = [self.path_of(id)?, self.removed().path_of(id)?];
        places
            .into_iter()
            .find(|path| path.exists())
            .ok_or_else(|| JournalError::NotFound(id.into()))
    }

    /// Refuses a process that does not run as the user who owns the store, even if that is root.
    ///
    /// # Errors
    ///
    /// The store is another user's.
    pub fn check_owner(&self) -> Result<()> {
        match self.folder.metadata() {
            Ok(folder) if !private::is_own(&folder) => {
                Err(JournalError::NotOwner(self.folder.to_path_buf()))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn lock_file(&self) -> Result<File> {
        let path = self.folder.join("lock");
        private::open(&path).map_err(cannot("write", &path))
    }

    /// Blocks removals until the returned file is dropped. Hold it only briefly, since they wait
    /// for it.
    pub(crate) fn hold_off_removal(&self) -> Result<File> {
        self.lock_file().inspect(|lock| drop(lock.lock_shared()))
    }
}

/// Whether `name` can be a file's name or a key in an object store, and leads nowhere else.
pub fn is_plain(name: &str) -> bool {
    (1..=128).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

pub(crate) fn ids_in(folder: &Path) -> Result<Vec<RunId>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(cannot("read", folder))?,
    };
    let store = Store::new(folder);
    let id =
        |entry: fs::DirEntry| Some(RunId::from(entry.file_name().to_str()?.strip_suffix(ENDING)?));
    Ok(entries.flatten().filter_map(id).filter(|id| store.path_of(id.as_str()).is_ok()).collect())
}
