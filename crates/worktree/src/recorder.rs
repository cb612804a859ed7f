//! Records what changes in a folder while a run's calls execute, and nothing that changes between them.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use crate::{
    Ignores, Version,
    pack::Pack,
    platform,
    record::Writer,
    snapshot::{Difference, IGNORED, MAX_TOTAL_BYTES, Snapshot, TOO_LARGE},
};

/// The newest snapshot of a folder. Runs share it, so that only the first copies every file.
///
/// The copies are in an unnamed temporary file, which the system frees however the process ends.
#[derive(Default)]
pub struct Baseline(Mutex<Option<Arc<Snapshot>>>);

impl Baseline {
    fn refresh(&self, root: &Path, own: &Path) -> io::Result<Arc<Snapshot>> {
        if std::env::home_dir()
            .is_some_and(|home| home.canonicalize().unwrap_or(home).starts_with(root))
        {
            return Err(io::Error::other("it contains your home folder"));
        }
        let mut newest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Old copies accumulate in the pack, so start a new one once it is too large.
        let has_room =
            |known: &&Snapshot| known.pack().size().is_ok_and(|size| size < 2 * MAX_TOTAL_BYTES);
        let earlier = newest.as_deref().filter(has_room);
        let pack = match earlier {
            Some(earlier) => earlier.pack().clone(),
            None => {
                platform::make_private_folder(own)?;
                Arc::new(Pack::new(tempfile::tempfile_in(own)?))
            }
        };
        let snapshot = Snapshot::take(root, &own.canonicalize()?, earlier, pack)?;
        Ok(newest.insert(Arc::new(snapshot)).clone())
    }
}

/// Keeps the record of one run. Calls are told apart by any number that the caller gives them.
pub struct Recorder {
    root: PathBuf,
    own: PathBuf,
    baseline: Arc<Baseline>,
    log: Log,
    /// The running calls that may change any file, and the folder as the first of them found it.
    open_calls: HashSet<u64>,
    before: Option<Arc<Snapshot>>,
    /// The running calls that change one file, with that file and its missing folders as they were.
    targets: HashMap<u64, Vec<(PathBuf, Option<Version>)>>,
    has_given_up: bool,
}

/// A record whose folder is made only when there is something to put in it.
struct Log {
    folder: PathBuf,
    writer: Option<Writer>,
}

impl Log {
    fn writer(&mut self) -> io::Result<&mut Writer> {
        let writer = self.writer.take().map_or_else(|| Writer::create(&self.folder), Ok)?;
        Ok(self.writer.insert(writer))
    }

    fn add(&mut self, path: &Path, difference: Difference) -> io::Result<()> {
        match difference {
            Difference::Changed(old, new) if old == new => Ok(()),
            Difference::Changed(old, new) => self.writer()?.changed(path, &old, &new),
            Difference::OutOfReach(why) => self.writer()?.out_of_reach(path, why),
        }
    }
}

impl Recorder {
    /// Records changes under `root` in the folder `record`. `own` is the folder of all that is stored
    /// about runs, which is left out if it is under `root`.
    pub fn new(root: &Path, record: PathBuf, own: PathBuf, baseline: Arc<Baseline>) -> Self {
        Self {
            root: root.canonicalize().unwrap_or_else(|_| root.to_owned()),
            own,
            baseline,
            log: Log { folder: record, writer: None },
            open_calls: HashSet::new(),
            before: None,
            targets: HashMap::new(),
            has_given_up: false,
        }
    }

    /// A call is about to execute. `target` is the absolute path of the one file that it changes, if
    /// that is known.
    ///
    /// # Errors
    ///
    /// The record cannot be written.
    pub fn begin(&mut self, call: u64, target: Option<&Path>) -> io::Result<()> {
        let Some(target) = target else {
            self.open_calls.insert(call);
            if self.before.is_none() {
                self.before = self.snapshot()?;
            }
            return Ok(());
        };
        let Ok(path) = target.strip_prefix(&self.root) else {
            return self.note(&format!("{} is outside the working folder.", target.display()));
        };
        if path.iter().any(|part| part == ".git") || Ignores::of(&self.root).covers(path, false) {
            return self.log.add(path, Difference::OutOfReach(IGNORED));
        }
        if self.before.is_some() {
            // The snapshots around the calls that are running cover this file too.
            self.open_calls.insert(call);
            return Ok(());
        }
        let missing = path.ancestors().skip(1).take_while(|above| !self.root.join(above).exists());
        let as_it_is = |path: &Path| (path.to_owned(), Version::on_disk(&self.root, path));
        self.targets.insert(call, [path].into_iter().chain(missing).map(as_it_is).collect());
        Ok(())
    }

    /// That call has ended.
    ///
    /// # Errors
    ///
    /// The record cannot be written.
    pub fn end(&mut self, call: u64) -> io::Result<()> {
        for (path, old) in self.targets.remove(&call).unwrap_or_default() {
            let difference = match old.zip(Version::on_disk(&self.root, &path)) {
                Some((old, new)) => Difference::Changed(old, new),
                None => Difference::OutOfReach(TOO_LARGE),
            };
            self.log.add(&path, difference)?;
        }
        if self.open_calls.remove(&call)
            && self.open_calls.is_empty()
            && let Some(before) = self.before.take()
            && let Some(after) = self.snapshot()?
        {
            before
                .compare(&after, &self.root, |path, difference| self.log.add(path, difference))?;
        }
        Ok(())
    }

    /// Says, for whoever reads the record, what it lacks.
    ///
    /// # Errors
    ///
    /// The record cannot be written.
    pub fn note(&mut self, text: &str) -> io::Result<()> {
        self.log.writer()?.note(text)
    }

    fn snapshot(&mut self) -> io::Result<Option<Arc<Snapshot>>> {
        if self.has_given_up {
            return Ok(None);
        }
        match self.baseline.refresh(&self.root, &self.own) {
            Ok(snapshot) => Ok(Some(snapshot)),
            Err(error) => {
                self.has_given_up = true;
                let what = "What commands changed is missing, since the working folder could not be copied";
                self.note(&format!("{what}: {error}.")).map(|()| None)
            }
        }
    }
}
