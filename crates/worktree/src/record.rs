//! What one run has changed, as it is stored: a folder with two files. `log.jsonl` has a line for each
//! change, and `contents` has the bytes that those lines point to.
//!
//! ```json
//! {"changed":{"path":"a.py","before":"absent","after":{"file":{"content":{"offset":0,"length":12},"mode":420,"has_hard_links":false}}}}
//! {"out_of_reach":{"path":"data.bin","why":"it is too large, or cannot be read"}}
//! {"note":"…"}
//! ```

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    io::{self, Write},
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    MAX_FILE_BYTES, is_placeholder,
    pack::{Pack, Span},
    platform, snapshot,
};

const LOG: &str = "log.jsonl";
const CONTENTS: &str = "contents";

/// What is at a path.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Version {
    Absent,
    Folder { mode: u32 },
    Link(PathBuf),
    File { content: Vec<u8>, mode: u32, has_hard_links: bool },
}

/// Ignores hard links, since a new link does not change a file.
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

impl Version {
    /// `None` for what cannot be recorded. A path that leads through a link or a file counts as absent.
    pub(crate) fn on_disk(root: &Path, path: &Path) -> Option<Self> {
        if !has_real_parents(root, path) {
            return Some(Self::Absent);
        }
        let path = root.join(path);
        let metadata = match path.symlink_metadata() {
            Ok(metadata) if !is_placeholder(&metadata) => metadata,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return None,
            _ => return Some(Self::Absent),
        };
        let mode = platform::mode(&metadata);
        match metadata.file_type() {
            kind if kind.is_dir() => Some(Self::Folder { mode }),
            kind if kind.is_symlink() => path.read_link().ok().map(Self::Link),
            kind if kind.is_file() && metadata.len() <= MAX_FILE_BYTES => Some(Self::File {
                content: snapshot::read(&path, metadata.len())?,
                mode,
                has_hard_links: platform::has_hard_links(&metadata),
            }),
            _ => None,
        }
    }
}

/// Whether none of the folders above `path` is a link or a file. They need not exist.
pub(crate) fn has_real_parents(root: &Path, path: &Path) -> bool {
    let mut parents = path.ancestors().skip(1);
    !parents.any(|above| root.join(above).symlink_metadata().is_ok_and(|found| !found.is_dir()))
}

/// A path as text, or as bytes if it is not Unicode.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Name {
    Text(String),
    Bytes(Vec<u8>),
}

impl Name {
    fn of(path: &Path) -> Self {
        let bytes = || Self::Bytes(path.as_os_str().as_encoded_bytes().into());
        path.to_str().map_or_else(bytes, |text| Self::Text(text.into()))
    }

    fn into_path(self) -> PathBuf {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => platform::name_from(bytes).into(),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stored {
    Absent,
    Folder { mode: u32 },
    Link(Name),
    File { content: Span, mode: u32, has_hard_links: bool },
}

impl Stored {
    fn load(&self, contents: &Pack) -> io::Result<Version> {
        Ok(match *self {
            Self::Absent => Version::Absent,
            Self::Folder { mode } => Version::Folder { mode },
            Self::Link(ref target) => Version::Link(target.clone().into_path()),
            Self::File { content, mode, has_hard_links } => {
                Version::File { content: contents.get(content)?, mode, has_hard_links }
            }
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Changed { path: Name, before: Stored, after: Stored },
    OutOfReach { path: Name, why: String },
    Note(String),
}

pub(crate) struct Writer {
    log: File,
    contents: Pack,
    /// The two versions of each path's newest change. A repeated version is stored once, which also
    /// tells a reader that two changes are consecutive.
    newest: HashMap<PathBuf, [Stored; 2]>,
}

impl Writer {
    pub(crate) fn create(folder: &Path) -> io::Result<Self> {
        platform::make_private_folder(folder)?;
        let open =
            |name| File::options().read(true).append(true).create(true).open(folder.join(name));
        let contents = Pack::new(open(CONTENTS)?);
        Ok(Self { log: open(LOG)?, contents, newest: HashMap::new() })
    }

    pub(crate) fn changed(&mut self, path: &Path, old: &Version, new: &Version) -> io::Result<()> {
        let (before, after) = (self.store(path, old)?, self.store(path, new)?);
        self.newest.insert(path.to_owned(), [before.clone(), after.clone()]);
        self.write(&Line::Changed { path: Name::of(path), before, after })
    }

    pub(crate) fn out_of_reach(&mut self, path: &Path, why: &str) -> io::Result<()> {
        self.write(&Line::OutOfReach { path: Name::of(path), why: why.into() })
    }

    pub(crate) fn note(&mut self, text: &str) -> io::Result<()> {
        self.write(&Line::Note(text.into()))
    }

    fn store(&self, path: &Path, version: &Version) -> io::Result<Stored> {
        for known in self.newest.get(path).into_iter().flatten() {
            if known.load(&self.contents)? == *version {
                return Ok(known.clone());
            }
        }
        Ok(match *version {
            Version::Absent => Stored::Absent,
            Version::Folder { mode } => Stored::Folder { mode },
            Version::Link(ref target) => Stored::Link(Name::of(target)),
            Version::File { ref content, mode, has_hard_links } => {
                Stored::File { content: self.contents.add(content)?, mode, has_hard_links }
            }
        })
    }

    fn write(&mut self, line: &Line) -> io::Result<()> {
        self.log.write_all(&[serde_json::to_vec(line)?, b"\n".into()].concat())
    }
}

/// What a run did to one path.
pub struct FileChange {
    /// From the working folder.
    pub path: PathBuf,
    /// Before and after each stretch of the run's changes. There is more than one stretch only if
    /// something else changed the file in between.
    stretches: Vec<[Stored; 2]>,
}

impl FileChange {
    /// Whether something else changed the file between two changes of the run.
    pub fn was_interleaved(&self) -> bool {
        self.stretches.len() > 1
    }
}

/// What a run has changed.
#[derive(Default)]
pub struct Record {
    /// Sorted by path, so a folder comes before its contents.
    pub changes: Vec<FileChange>,
    /// The paths that it changed and that are not on record, and why.
    pub out_of_reach: BTreeMap<PathBuf, String>,
    /// What else may be missing.
    pub notes: Vec<String>,
    contents: Option<Pack>,
}

impl Record {
    /// Reads the record in `folder`. A run that changed nothing has no folder.
    ///
    /// # Errors
    ///
    /// It cannot be read, or is damaged.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let log = match fs::read(folder.join(LOG)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            log => log?,
        };
        let contents = Some(Pack::new(File::open(folder.join(CONTENTS))?));
        let mut record = Self { contents, ..Self::default() };
        let mut by_path = BTreeMap::<PathBuf, Vec<[Stored; 2]>>::new();
        // A kill may have torn the last line.
        for line in log.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"))
        {
            match serde_json::from_slice(line)? {
                Line::Changed { path, before, after } => {
                    let stretches = by_path.entry(inside(path)?).or_default();
                    match stretches.last_mut() {
                        // Calls that overlap can each have seen the same change.
                        Some(last) if last.contains(&before) => last[1] = after,
                        _ => stretches.push([before, after]),
                    }
                }
                Line::OutOfReach { path, why } => {
                    drop(record.out_of_reach.insert(inside(path)?, why))
                }
                Line::Note(text) if record.notes.contains(&text) => {}
                Line::Note(text) => record.notes.push(text),
            }
        }
        for (path, mut stretches) in by_path {
            stretches.retain(|[before, after]| before != after);
            record
                .changes
                .extend((!stretches.is_empty()).then_some(FileChange { path, stretches }));
        }
        Ok(record)
    }

    /// The file before and after each stretch of `change`.
    ///
    /// # Errors
    ///
    /// The record cannot be read.
    pub fn versions(&self, change: &FileChange) -> io::Result<Vec<[Version; 2]>> {
        let contents = self.contents.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let load = |[old, new]: &[Stored; 2]| Ok([old.load(contents)?, new.load(contents)?]);
        change.stretches.iter().map(load).collect()
    }
}

fn inside(name: Name) -> io::Result<PathBuf> {
    let path = name.into_path();
    let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
    is_inside.then_some(path).ok_or_else(|| io::Error::other("a path in it leaves the folder"))
}
