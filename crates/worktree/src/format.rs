//! How a run's changes are stored: a folder with two files. `log.jsonl` has a line for each change,
//! and `contents` has the bytes that those lines point to.
//!
//! ```json
//! {"version":2}
//! {"changed":{"path":"a.py","before":"absent","after":{"file":{"content":{"offset":0,"length":12},"mode":420,"has_hard_links":false}},"by":"command","follows":false}}
//! {"out_of_reach":{"path":"data.bin","why":"…"}}
//! {"note":"…"}
//! ```
//!
//! Until the run has ended, the two files are in the subfolder `draft`, with an `index`. Version 1
//! has no first line, no `by` and no `follows`.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{pack::Span, platform, stamp::Stamp};

pub(crate) const VERSION: u32 = 2;
pub(crate) const LOG: &str = "log.jsonl";
pub(crate) const CONTENTS: &str = "contents";
pub(crate) const INDEX: &str = "index";
pub(crate) const DRAFT: &str = "draft";
/// The subfolder for the files without a copy that an undo has taken out of the working folder.
pub(crate) const ASIDE: &str = "aside";

pub(crate) const SUMMED_BYTES: u64 = 64 << 10;

/// A path as text, or as bytes if it is not Unicode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Name {
    Text(String),
    Bytes(Vec<u8>),
}

impl Name {
    pub(crate) fn of(path: &Path) -> Self {
        let bytes = || Self::Bytes(path.as_os_str().as_encoded_bytes().into());
        path.to_str().map_or_else(bytes, |text| Self::Text(text.into()))
    }

    pub(crate) fn into_path(self) -> PathBuf {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => platform::name_from(bytes).into(),
        }
    }

    /// The path, which must stay inside the folder that it is relative to.
    pub(crate) fn into_inner_path(self) -> io::Result<PathBuf> {
        let path = self.into_path();
        let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        is_inside.then_some(path).ok_or_else(|| io::Error::other("a path in it leaves the folder"))
    }
}

/// What a file without a copy is known by, also after a move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) inode: u64,
    pub(crate) size: u64,
    pub(crate) modified_at: u64,
}

/// Why a folder is not looked into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Seal {
    /// It is a `.git`.
    History,
    /// A tool rebuilds it, or it is where runs are stored.
    Rebuilt,
    /// It has too many files, or cannot be listed.
    Unlisted,
}

/// One version of what is at a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stored {
    Absent,
    Folder {
        mode: u32,
    },
    Link(Name),
    File {
        content: Span,
        mode: u32,
        has_hard_links: bool,
    },
    /// A file that was only added to. Its first `start` bytes are not stored, since they are in
    /// the file before and after. `sum` is the CRC-32 of the last [`SUMMED_BYTES`] of them.
    Ending {
        start: u64,
        sum: u32,
        content: Span,
        mode: u32,
        has_hard_links: bool,
    },
    Uncopied(Identity),
    Sealed {
        inode: u64,
        seal: Seal,
    },
}

impl Stored {
    /// Whether both are the same, if they point into the same pack. A new hard link changes no file.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { content, mode, .. }, Self::File { content: span, mode: other, .. }) => {
                content == span && mode == other
            }
            _ => self == other,
        }
    }

    /// Whether it can be moved back to where it was, but not made again.
    pub(crate) fn is_opaque(&self) -> bool {
        matches!(self, Self::Uncopied(_) | Self::Sealed { .. })
    }
}

/// Who made a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Author {
    /// A call of the run that named the file.
    FileTool,
    /// Another call of the run.
    #[default]
    Command,
    /// It happened during a call of the run, but something else did it, or may have.
    Other,
}

impl Author {
    pub(crate) fn is_the_run(self) -> bool {
        self != Self::Other
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Line {
    Version(u32),
    Changed {
        path: Name,
        before: Stored,
        after: Stored,
        #[serde(default)]
        by: Author,
        /// Whether `before` is the `after` of the path's previous line.
        follows: Option<bool>,
    },
    OutOfReach {
        path: Name,
        why: String,
    },
    Note(String),
    /// In a draft: calls are executing, and the start of the index describes the folder as the
    /// lines so far leave it.
    Open {
        index_length: u64,
    },
    /// In a draft: a call is about to change this file.
    Targeted {
        path: Name,
        before: Stored,
    },
    /// In a draft: a command is about to change this path and, for a tree, all that is under it.
    Touched {
        path: Name,
        is_tree: bool,
    },
    /// In a draft: no call is executing.
    Closed,
}

/// A line of the index. A later line for the same path replaces it. The stamp is there if any
/// change would alter it.
pub(crate) type IndexLine = (Name, Stored, Option<Stamp>);

pub(crate) fn push_line(lines: &mut Vec<u8>, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *lines, line)?;
    lines.push(b'\n');
    Ok(())
}

/// The lines of `bytes`, without a last one that a kill has torn.
pub(crate) fn whole_lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"))
}
