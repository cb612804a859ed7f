//! What is at one path at one moment.

use std::{
    fs::Metadata,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use crate::{
    copies::Content,
    format::{Identity, Name, Seal, Stored},
    is_placeholder, platform,
    stamp::{Stamp, nanoseconds},
};

pub(crate) fn now() -> u64 {
    nanoseconds(SystemTime::now())
}

/// Whether a file system's time `at` is certainly before `now`. Its clock moves in ticks of a few
/// milliseconds, or of two seconds on some file systems.
pub(crate) fn is_before(at: u64, now: u64) -> bool {
    let is_coarse = at.is_multiple_of(1_000_000_000);
    let tick = Duration::from_millis(if is_coarse { 2000 } else { 20 });
    at + (tick.as_nanos() as u64) < now
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) stamp: Stamp,
    /// The file is old enough that another change would give it another stamp.
    pub(crate) is_settled: bool,
    pub(crate) is_ignored: bool,
    pub(crate) kind: Kind,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Kind {
    Folder {
        mode: u32,
    },
    /// A folder that is not looked into.
    Sealed(Seal),
    Link(PathBuf),
    File {
        mode: u32,
        has_hard_links: bool,
        modified_at: u64,
        /// `None` for a file that is past the limits, or cannot be read.
        content: Option<Content>,
    },
}

impl Entry {
    /// The entry at `path`, with no copy yet. `None` for a socket, a pipe or a device.
    pub(crate) fn new(path: &Path, metadata: &Metadata, now: u64) -> Option<Self> {
        let mode = platform::mode(metadata);
        let kind = match metadata.file_type() {
            kind if kind.is_file() => Kind::File {
                mode,
                has_hard_links: platform::has_hard_links(metadata),
                modified_at: metadata.modified().map_or(0, nanoseconds),
                content: None,
            },
            kind if kind.is_symlink() => Kind::Link(path.read_link().ok()?),
            kind if kind.is_dir() && !is_placeholder(metadata) => Kind::Folder { mode },
            _ => return None,
        };
        let stamp = Stamp::of(metadata);
        Some(Self { stamp, is_settled: is_before(stamp.changed_at, now), is_ignored: false, kind })
    }

    pub(crate) fn at(path: &Path) -> Option<Self> {
        let now = now();
        Self::new(path, &path.symlink_metadata().ok()?, now)
    }

    pub(crate) fn content(&self) -> Option<&Content> {
        if let Kind::File { content, .. } = &self.kind { content.as_ref() } else { None }
    }

    pub(crate) fn set_content(&mut self, copy: Option<Content>) {
        if let Kind::File { content, .. } = &mut self.kind {
            *content = copy;
        }
    }

    pub(crate) fn is_file(&self) -> bool {
        matches!(self.kind, Kind::File { .. })
    }

    pub(crate) fn has_hard_links(&self) -> bool {
        matches!(self.kind, Kind::File { has_hard_links: true, .. })
    }

    pub(crate) fn is_folder(&self) -> bool {
        matches!(self.kind, Kind::Folder { .. } | Kind::Sealed(_))
    }

    /// Whether a change to it could not be undone.
    pub(crate) fn is_uncopied(&self) -> bool {
        matches!(self.kind, Kind::File { content: None, .. } | Kind::Sealed(Seal::Unlisted))
    }

    pub(crate) fn identity(&self) -> Option<Identity> {
        let Kind::File { modified_at, .. } = self.kind else { return None };
        Some(Identity { inode: self.stamp.inode, size: self.stamp.size, modified_at })
    }

    /// Whether this is certainly what has `metadata` now. A folder's entry does not cover its contents.
    pub(crate) fn is_still(&self, metadata: &Metadata) -> bool {
        let is_same_folder = || metadata.is_dir() && platform::inode(metadata) == self.stamp.inode;
        match self.kind {
            Kind::Folder { mode } => is_same_folder() && mode == platform::mode(metadata),
            Kind::Sealed(_) => is_same_folder(),
            _ => self.is_settled && self.stamp == Stamp::of(metadata),
        }
    }
}

/// `entry` as a record holds it.
pub(crate) fn stored(entry: Option<&Entry>) -> Stored {
    let Some(entry) = entry else { return Stored::Absent };
    match entry.kind {
        Kind::Folder { mode } => Stored::Folder { mode },
        Kind::Sealed(seal) => Stored::Sealed { inode: entry.stamp.inode, seal },
        Kind::Link(ref target) => Stored::Link(Name::of(target)),
        Kind::File { mode, has_hard_links, content: Some(ref content), .. } => {
            Stored::File { content: content.span(), mode, has_hard_links }
        }
        Kind::File { content: None, .. } => {
            entry.identity().map_or(Stored::Absent, Stored::Uncopied)
        }
    }
}

/// How one path differs between two moments.
#[derive(Clone)]
pub(crate) struct Change {
    pub(crate) path: PathBuf,
    pub(crate) before: Option<Entry>,
    pub(crate) after: Option<Entry>,
}

impl Change {
    pub(crate) fn is_real(&self) -> bool {
        !stored(self.before.as_ref()).is_same(&stored(self.after.as_ref()))
    }
}
