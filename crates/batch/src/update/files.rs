//! The files that a row's answer depends on, besides those that define the project.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock, PoisonError},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use llm_do_host::project::Project;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::label::{Digest, short_digest};

/// A larger file is known by its size and its time, so that a look stays quick.
const MAX_READ_BYTES: u64 = 32 << 20;
/// The same for a file that is only one of a folder's.
const MAX_READ_BYTES_IN_FOLDER: u64 = 256 << 10;
const MAX_FILES_IN_FOLDER: usize = 10_000;
/// Stands for the digest of what was read, where nobody knows that any more.
pub(super) const CHANGED: &str = "changed";

/// What a row's task has read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reads {
    /// The digest of each file that it has named.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) files: BTreeMap<String, String>,
    /// The digest of the folders, if it has made a call that may have read any of their files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) folder: Option<String>,
}

impl Reads {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether any of it had changed again by the time that the task ended.
    pub(crate) fn has_changed(&self) -> bool {
        self.has_changed_file() || self.folder.as_deref() == Some(CHANGED)
    }

    /// The same for the files that it is known to have read. A log that grows in the folder is none.
    pub(crate) fn has_changed_file(&self) -> bool {
        self.files.values().any(|digest| digest == CHANGED)
    }
}

/// One or more files, as they are now.
pub(super) struct Seen {
    pub(super) digest: String,
    /// When the newest was written. `None` if there is none.
    pub(super) modified: Option<SystemTime>,
}

impl Seen {
    /// A time in the future is from another clock, and says nothing.
    pub(super) fn is_written_since(&self, since_ms: u64) -> bool {
        let until_now = UNIX_EPOCH + Duration::from_millis(since_ms)..=SystemTime::now();
        self.modified.is_some_and(|at| until_now.contains(&at))
    }
}

/// The size and the time of a file.
type Stamp = (u64, Option<SystemTime>);

/// The digests of files as they are now. A file is read again only if its size or time has changed.
pub(crate) struct Files {
    root: PathBuf,
    folder: PathBuf,
    /// The batch's own data and output, which change all the time.
    own: Vec<PathBuf>,
    known: Mutex<HashMap<(PathBuf, Stamp), Option<String>>>,
    of_folders: OnceLock<Seen>,
}

impl Files {
    pub(crate) fn new(project: &Project, own: impl IntoIterator<Item = PathBuf>) -> Self {
        let root = project.root().canonicalize().unwrap_or_else(|_| project.root().into());
        Self {
            root,
            folder: project.origin().folder.clone().into(),
            own: own.into_iter().collect(),
            known: Mutex::default(),
            of_folders: OnceLock::new(),
        }
    }

    /// Of the files at these paths from the project's folder.
    pub(crate) fn of_attachments(&self, paths: &[Value]) -> Digest {
        let digests: Vec<_> =
            paths.iter().filter_map(Value::as_str).map(|it| self.of_path(it).digest).collect();
        if digests.is_empty() {
            Digest::default()
        } else {
            Digest::of(digests.join(" ").as_bytes())
        }
    }

    /// A tool takes a path from the project's folder or from the working folder, so both count.
    fn places_of(&self, path: &str) -> Vec<PathBuf> {
        let mut places = vec![self.root.join(path), self.folder.join(path)];
        places.dedup();
        places
    }

    pub(super) fn is_among(&self, path: &str, real_paths: &BTreeSet<PathBuf>) -> bool {
        let mut real = self.places_of(path).into_iter().filter_map(|it| it.canonicalize().ok());
        real.any(|real| real_paths.contains(&real))
    }

    pub(super) fn of_path(&self, path: &str) -> Seen {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut digests, mut modified) = (Vec::new(), None);
        for file in self.places_of(path) {
            let Some(stamp) = stamp_of(&file) else { continue };
            modified = modified.max(stamp.1);
            let read = |(file, stamp): &(PathBuf, Stamp)| digest_of(file, *stamp, MAX_READ_BYTES);
            digests.extend(known.entry((file, stamp)).or_insert_with_key(read).clone());
        }
        Seen { digest: short_digest(digests.join(" ").as_bytes()), modified }
    }

    /// Of the project's folder and the working folder, as they were at the first look.
    pub(super) fn of_folders(&self) -> &Seen {
        self.of_folders.get_or_init(|| {
            let (mut listing, mut modified) = (String::new(), None);
            let folders =
                [&self.root].into_iter().chain(Some(&self.folder).filter(|it| **it != self.root));
            for entry in folders.flat_map(|folder| self.walk(folder)) {
                let Some(stamp) = stamp_of(entry.path()) else { continue };
                if let Some(digest) = digest_of(entry.path(), stamp, MAX_READ_BYTES_IN_FOLDER) {
                    listing += &format!("{} {digest}\n", entry.path().display());
                    modified = modified.max(stamp.1);
                }
            }
            Seen { digest: short_digest(listing.as_bytes()), modified }
        })
    }

    fn walk(&self, folder: &Path) -> impl Iterator<Item = ignore::DirEntry> + use<> {
        let own = self.own.clone();
        let mut walk = ignore::WalkBuilder::new(folder);
        walk.sort_by_file_name(Ord::cmp);
        walk.filter_entry(move |entry| {
            entry.file_name() != "__pycache__" && own.iter().all(|own| own != entry.path())
        });
        walk.build().flatten().take(MAX_FILES_IN_FOLDER)
    }

    /// What has changed of `reads`, in words.
    pub(crate) fn change_in(&self, reads: &Reads) -> Option<String> {
        if reads.files.iter().any(|(path, then)| self.of_path(path).digest != *then) {
            return Some("a file that was read".into());
        }
        let then = reads.folder.as_deref()?;
        (then != self.of_folders().digest).then(|| "a file that may have been read".into())
    }
}

/// `None` unless `path` is a regular file.
fn stamp_of(path: &Path) -> Option<Stamp> {
    let about = path.metadata().ok().filter(|about| about.is_file())?;
    Some((about.len(), about.modified().ok()))
}

fn digest_of(path: &Path, (size, modified): Stamp, most_bytes: u64) -> Option<String> {
    if size > most_bytes {
        return Some(format!("{size} {modified:?}"));
    }
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(most_bytes).read_to_end(&mut bytes)).ok()?;
    Some(short_digest(&bytes))
}
