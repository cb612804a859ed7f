use std::{
    cmp::Reverse,
    collections::HashSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use llm_do_runtime_events::RunId;

use crate::{
    JournalError, Reader, Summary,
    error::{Result, cannot},
    format::End,
    private, reader,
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

    /// All runs, newest first, and what is wrong with each journal that does not open. It reads
    /// the first and last line of each; [`query`](Self::query) finds some runs without reading all.
    ///
    /// # Errors
    ///
    /// The folder cannot be read.
    pub fn list(&self) -> Result<(Vec<Summary>, Vec<JournalError>)> {
        let (mut runs, mut faults) = (Vec::new(), Vec::new());
        for id in ids_in(&self.folder)? {
            match self.summary(&id) {
                Ok(summary) => runs.push(summary),
                Err(_) if !reader::has_begun(&self.path_of(id.as_str())?) => {}
                Err(JournalError::NotFound(_)) => {}
                Err(fault) => faults.push(fault),
            }
        }
        runs.sort_by_key(|run| Reverse(run.header.started_at_ms));
        Ok((runs, faults))
    }

    /// One run, as [`list`](Self::list) has it.
    ///
    /// # Errors
    ///
    /// It has been removed, or its journal does not open.
    pub fn summary(&self, run: &RunId) -> Result<Summary> {
        self.ends(run).map(|(summary, _)| summary)
    }

    pub(crate) fn ends(&self, run: &RunId) -> Result<(Summary, Option<End>)> {
        let path = self.path_of(run.as_str())?;
        let journal = Reader::open(&path).map_err(|error| match error {
            JournalError::Io { source, .. } if source.kind() == io::ErrorKind::NotFound => {
                JournalError::NotFound(run.to_string())
            }
            error => error,
        });
        Summary::of(journal?).map_err(cannot("read", &path))
    }

    /// Opens a run's journal, also one that is kept only because a later run needs it.
    ///
    /// # Errors
    ///
    /// The errors of [`Reader::open`].
    pub fn open(&self, run: &RunId) -> Result<Reader> {
        Ok(Reader::open(&self.locate(run.as_str())?)?.with_histories_from(Some(self)))
    }

    /// The runs that `run` resumes or continues, oldest first, followed by `run` itself.
    ///
    /// # Errors
    ///
    /// One of them is missing, or does not open.
    pub fn lineage(&self, run: &RunId) -> Result<Vec<RunId>> {
        let (mut lineage, mut seen, mut next) = (Vec::new(), HashSet::new(), Some(run.clone()));
        while let Some(run) = next.filter(|run| seen.insert(run.clone())) {
            next = reader::preamble(&self.locate(run.as_str())?)?.resumed_from;
            lineage.push(run);
        }
        lineage.reverse();
        Ok(lineage)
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
        let is_plain = (1..=128).contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let path = is_plain.then(|| self.folder.join(format!("{id}{ENDING}")));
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
