//! One version of a path, with its content.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::{MAX_FILE_BYTES, is_placeholder, platform};

/// What is at a path.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Version {
    Absent,
    Folder {
        mode: u32,
    },
    Link(PathBuf),
    File {
        content: Vec<u8>,
        mode: u32,
        has_hard_links: bool,
    },
    /// A file or a folder whose content is not on record.
    Unknown,
}

/// Ignores hard links, since a new link does not change a file. Nothing equals what is unknown.
impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Absent, Self::Absent) => true,
            (Self::Folder { mode }, Self::Folder { mode: other }) => mode == other,
            (Self::Link(target), Self::Link(other)) => target == other,
            (Self::File { content, mode, .. }, Self::File { content: bytes, mode: other, .. }) => {
                mode == other && content == bytes
            }
            _ => false,
        }
    }
}

/// Comparing larger texts takes too long, and nobody would read the result.
const MAX_TEXT_BYTES: usize = 10 << 20;

impl Version {
    /// What a diff shows of it. `None` for a file that is not text, too large or not on record.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::File { content, .. } if content.len() <= MAX_TEXT_BYTES => {
                str::from_utf8(content).ok().filter(|text| !text.contains('\0'))
            }
            Self::Link(target) => target.to_str(),
            Self::Absent | Self::Folder { .. } => Some(""),
            Self::File { .. } | Self::Unknown => None,
        }
    }

    /// A path that leads through a link or a file counts as absent.
    pub(crate) fn on_disk(root: &Path, path: &Path) -> Self {
        if !has_real_parents(root, path) {
            return Self::Absent;
        }
        let path = root.join(path);
        let metadata = match path.symlink_metadata() {
            Ok(metadata) if !is_placeholder(&metadata) => metadata,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Self::Unknown,
            _ => return Self::Absent,
        };
        let mode = platform::mode(&metadata);
        let known = match metadata.file_type() {
            kind if kind.is_dir() => Some(Self::Folder { mode }),
            kind if kind.is_symlink() => path.read_link().ok().map(Self::Link),
            kind if kind.is_file() && metadata.len() <= MAX_FILE_BYTES => {
                let has_hard_links = platform::has_hard_links(&metadata);
                read_start(&path, metadata.len()).map(|content| Self::File {
                    content,
                    mode,
                    has_hard_links,
                })
            }
            _ => None,
        };
        known.unwrap_or(Self::Unknown)
    }
}

/// Whether none of the folders above `path` is a link or a file. They need not exist.
pub(crate) fn has_real_parents(root: &Path, path: &Path) -> bool {
    let mut parents = path.ancestors().skip(1);
    !parents.any(|above| root.join(above).symlink_metadata().is_ok_and(|found| !found.is_dir()))
}

/// The first `length` bytes of a file, if it has that many.
pub(crate) fn read_start(path: &Path, length: u64) -> Option<Vec<u8>> {
    let mut content = vec![0; length.min(MAX_FILE_BYTES) as usize];
    platform::open_file(path).ok()?.read_exact(&mut content).ok()?;
    Some(content)
}
