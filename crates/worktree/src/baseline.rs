//! What the runs of one host share: the copy of their working folder, and word of other runs.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use crate::{
    MAX_FILE_BYTES,
    copies::{self, Care, Copies},
    entry::{Change, Entry},
    neighbours::Neighbours,
    tracker::{Earlier, OwnPaths, Tracker},
};

/// The folder in the store that has the copies, and the list of executing calls.
pub(crate) const COPIES_FOLDER: &str = "copies";
/// Old copies are not freed on every system, so past this a folder is copied anew.
const MAX_PACK_BYTES: u64 = 2 << 30;

/// Removes the copies that killed processes have left in `store`.
pub fn sweep(store: &Path) {
    copies::sweep(&store.join(COPIES_FOLDER));
}

/// The copy of a working folder. Runs share it, so that only the first copies every file.
#[derive(Default)]
pub struct Baseline(Mutex<Known>);

#[derive(Default)]
struct Known {
    newest: Option<Arc<SharedFolder>>,
    /// Every folder that a run still uses.
    in_use: Vec<Weak<SharedFolder>>,
    outputs: HashSet<PathBuf>,
}

impl Baseline {
    /// Keeps the file at this real path out of every record, since llm-do writes its output there.
    /// Sandboxed commands cannot change it.
    pub fn leave_out(&self, file: PathBuf) {
        let mut known = self.known();
        for folder in known.in_use.iter().filter_map(Weak::upgrade) {
            let inner = file.strip_prefix(&folder.root).ok().map(Path::to_owned);
            folder.lock().tracker.own.outputs.extend(inner);
        }
        known.outputs.insert(file);
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The shared state for a new run in the real folder `root`, whose runs are stored in `store`.
    pub(crate) fn folder(&self, root: &Path, store: &Path) -> io::Result<Arc<SharedFolder>> {
        let mut known = self.known();
        let is_usable = |folder: &&Arc<SharedFolder>| {
            let state = folder.lock();
            folder.root == root
                && state.failure.is_none()
                && state.copies.pack.reserved() < MAX_PACK_BYTES
                && state.copies.are_on_disk()
        };
        if let Some(folder) = known.newest.as_ref().filter(is_usable) {
            return Ok(folder.clone());
        }
        known.newest = None;
        let place = store.join(COPIES_FOLDER);
        let (copies, neighbours) = (Copies::create(&place)?, Neighbours::open(&place)?);
        let inner = |path: PathBuf| Some(path.strip_prefix(root).ok()?.to_owned());
        // The shell may have sent stdout or stderr to a file.
        let streams = ["/dev/stdout", "/dev/stderr"].map(Path::new).map(Path::canonicalize);
        let outputs = known.outputs.iter().cloned().chain(streams.into_iter().flatten());
        let own = OwnPaths {
            store: inner(store.canonicalize()?),
            outputs: outputs.filter_map(inner).collect(),
        };
        let tracker = Tracker::new(root, own);
        let state =
            FolderState { copies, tracker, neighbours, unseen: HashMap::new(), failure: None };
        let folder = Arc::new(SharedFolder { root: root.to_owned(), state: Mutex::new(state) });
        known.in_use.retain(|folder| folder.strong_count() > 0);
        known.in_use.push(Arc::downgrade(&folder));
        Ok(known.newest.insert(folder).clone())
    }
}

pub(crate) struct SharedFolder {
    pub(crate) root: PathBuf,
    state: Mutex<FolderState>,
}

impl SharedFolder {
    pub(crate) fn lock(&self) -> MutexGuard<'_, FolderState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct FolderState {
    /// This is dropped first, which spares freeing each of the tracker's copies by itself.
    pub(crate) copies: Copies,
    pub(crate) tracker: Tracker,
    pub(crate) neighbours: Neighbours,
    /// For each run with a call that is executing, the changes that it has not taken yet.
    unseen: HashMap<u64, Earlier>,
    /// Why the tracker is of no more use.
    failure: Option<String>,
}

impl FolderState {
    /// Looks at the folder, and returns what has changed since `run` last asked. Changes are kept
    /// for `run` from now until it [leaves](Self::leave).
    pub(crate) fn changes_for(&mut self, run: u64, care: Care) -> io::Result<Vec<Change>> {
        self.look(care)?;
        let earlier = self.unseen.insert(run, Earlier::new()).unwrap_or_default();
        let is_output = |path: &PathBuf| self.tracker.own.outputs.contains(path);
        let changes =
            earlier.into_iter().filter(|(path, _)| !is_output(path)).map(|(path, before)| Change {
                after: self.tracker.entry(&path).cloned(),
                path,
                before,
            });
        Ok(changes.filter(Change::is_real).collect())
    }

    pub(crate) fn leave(&mut self, run: u64) {
        self.unseen.remove(&run);
    }

    pub(crate) fn look(&mut self, care: Care) -> io::Result<()> {
        if let Some(failure) = &self.failure {
            return Err(io::Error::other(failure.clone()));
        }
        let (is_first, reserved) = (!self.tracker.has_looked(), self.copies.pack.reserved());
        let earlier = self.tracker.look(&mut self.copies, care).inspect_err(|error| {
            self.failure = Some(error.to_string());
            if is_first {
                // Give the room back, since the disk may be full and the journal needs some.
                let _ = self.copies.pack.file().set_len(reserved);
            }
        })?;
        for unseen in self.unseen.values_mut() {
            for (path, before) in &earlier {
                unseen.entry(path.clone()).or_insert_with(|| before.clone());
            }
        }
        Ok(())
    }

    /// What is at the absolute `path`, with a copy. `earlier` is a version that it may have grown from.
    pub(crate) fn copy_of(
        &self,
        path: &Path,
        earlier: Option<&Entry>,
    ) -> io::Result<Option<Entry>> {
        let Some(mut entry) = Entry::at(path) else { return Ok(None) };
        if entry.is_file() && entry.stamp.size <= MAX_FILE_BYTES {
            let earlier = earlier.and_then(Entry::content);
            entry.set_content(self.copies.copier(Care::Exact).copy(
                path,
                entry.stamp.size,
                earlier,
            )?);
        }
        Ok(Some(entry))
    }
}
