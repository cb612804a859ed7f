//! What is in one folder at one moment.

use std::{
    collections::{HashMap, HashSet},
    ffi::{OsStr, OsString},
    fs::{self, DirEntry},
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use crate::{Ignores, is_placeholder, pack::Span, platform};

/// Metadata that changes when a file does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) size: u64,
    pub(crate) inode: u64,
    changed_at: SystemTime,
}

pub(crate) struct Entry {
    pub(crate) stamp: Stamp,
    /// The file is old enough that another change would give it another stamp.
    is_settled: bool,
    pub(crate) kind: Kind,
}

#[derive(PartialEq)]
pub(crate) enum Kind {
    Folder {
        mode: u32,
    },
    Link(PathBuf),
    /// `copy` is `None` for a file that is too large, or cannot be read.
    File {
        mode: u32,
        has_hard_links: bool,
        copy: Option<Span>,
    },
}

/// Whether a file system's time `at` is certainly before `now`. Its clock moves in ticks of a few
/// milliseconds, or of two seconds on some file systems.
pub(crate) fn is_before(at: SystemTime, now: SystemTime) -> bool {
    let is_coarse = at.duration_since(UNIX_EPOCH).is_ok_and(|at| at.subsec_nanos() == 0);
    at + Duration::from_millis(if is_coarse { 2000 } else { 20 }) < now
}

impl Entry {
    /// `None` for a socket, a pipe or a device.
    fn of(found: &DirEntry, now: SystemTime) -> Option<Self> {
        let metadata = &found.metadata().ok()?;
        let mode = platform::mode(metadata);
        let kind = match metadata.file_type() {
            kind if kind.is_file() => {
                Kind::File { mode, has_hard_links: platform::has_hard_links(metadata), copy: None }
            }
            kind if kind.is_symlink() => Kind::Link(found.path().read_link().ok()?),
            kind if kind.is_dir() && !is_placeholder(metadata) => Kind::Folder { mode },
            _ => return None,
        };
        let changed_at = platform::changed_at(metadata);
        let stamp = Stamp { size: metadata.len(), inode: platform::inode(metadata), changed_at };
        Some(Self { stamp, is_settled: is_before(changed_at, now), kind })
    }

    pub(crate) fn copy(&self) -> Option<Span> {
        if let Kind::File { copy, .. } = self.kind { copy } else { None }
    }

    /// Whether `later` is certainly unchanged. A folder's entry does not cover its contents.
    pub(crate) fn is_still(&self, later: &Self) -> bool {
        match self.kind {
            Kind::Folder { .. } => self.kind == later.kind,
            _ => self.is_settled && self.stamp == later.stamp,
        }
    }
}

#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) entries: HashMap<OsString, Entry>,
    /// The names among those that are folders.
    pub(crate) folders: Vec<OsString>,
    /// The names that were not looked at, because they are ignored.
    pub(crate) skipped: HashSet<OsString>,
    /// The folder cannot be listed.
    pub(crate) is_closed: bool,
}

impl Listing {
    /// Lists `folder`, which is relative to `root`. It skips the folder `own`.
    pub(crate) fn read(
        root: &Path,
        folder: &Path,
        own: Option<&Path>,
        ignores: &mut Ignores,
    ) -> Self {
        let (mut listing, now) = (Self::default(), SystemTime::now());
        let Ok(all) = fs::read_dir(root.join(folder)) else {
            return Self { is_closed: true, ..listing };
        };
        for found in all.flatten() {
            let name = found.file_name();
            let (path, is_folder) =
                (folder.join(&name), found.file_type().is_ok_and(|kind| kind.is_dir()));
            let is_left_out =
                name == ".git" || own == Some(&path) || ignores.covers(&path, is_folder);
            // Do not record the sandbox's temporary placeholders as skipped.
            if is_left_out && !found.metadata().is_ok_and(|found| is_placeholder(&found)) {
                listing.skipped.insert(name);
            } else if let Some(entry) = Entry::of(&found, now) {
                listing.folders.extend(is_folder.then(|| name.clone()));
                listing.entries.insert(name, entry);
            }
        }
        listing
    }

    /// Whether the folder at `path` still has just this in it.
    pub(crate) fn is_current(&self, path: &Path) -> bool {
        let (now, mut seen) = (SystemTime::now(), 0);
        let is_known = |found: DirEntry| {
            let name = found.file_name();
            if self.skipped.contains(&name) {
                seen += 1;
                return true;
            }
            let Some(entry) = Entry::of(&found, now) else { return true };
            seen += 1;
            self.entries.get(&name).is_some_and(|known| known.is_still(&entry))
        };
        fs::read_dir(path).is_ok_and(|all| all.flatten().all(is_known))
            && seen == self.entries.len() + self.skipped.len()
            && !self.is_closed
    }

    /// Whether `later` has the same ignore files.
    pub(crate) fn ignores_as(&self, later: &Self) -> bool {
        [".gitignore", ".ignore"].map(OsStr::new).into_iter().all(|name| {
            match (self.entries.get(name), later.entries.get(name)) {
                (Some(old), Some(new)) => old.is_still(new),
                (None, None) => self.skipped.contains(name) == later.skipped.contains(name),
                _ => false,
            }
        })
    }
}
