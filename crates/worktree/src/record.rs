//! Reads what one run has changed.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    Touched, Version,
    format::{self, Author, CONTENTS, DRAFT, Identity, LOG, Line, Seal, Stored, VERSION},
    pack::Pack,
    version::read_start,
};

const NO_COPY: &str = "it was past the limits of what is copied, or could not be read";

/// One version of a path, and the pack that its content is in.
#[derive(Clone)]
pub(crate) struct Side {
    pub(crate) stored: Stored,
    pub(crate) pack: Arc<Pack>,
}

/// What tells one file or folder without a copy from another, wherever it is moved.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Opaque<'a> {
    File(Identity),
    /// An inode is soon used again, so the name has to be the same too.
    Folder(u64, Option<&'a std::ffi::OsStr>),
}

impl Side {
    /// The content of a file that is stored whole.
    pub(crate) fn content(&self) -> io::Result<Option<Vec<u8>>> {
        let Stored::File { content, .. } = self.stored else { return Ok(None) };
        self.pack.get(content).map(Some)
    }

    /// `file` is where the path is on disk, which has the start of a file that was only added to.
    pub(crate) fn load(&self, file: &Path) -> io::Result<Version> {
        Ok(match self.stored {
            Stored::Absent => Version::Absent,
            Stored::Folder { mode } => Version::Folder { mode },
            Stored::Link(ref target) => Version::Link(target.clone().into_path()),
            Stored::File { content, mode, has_hard_links } => {
                Version::File { content: self.pack.get(content)?, mode, has_hard_links }
            }
            Stored::Ending { start, sum, content: ending, mode, has_hard_links } => {
                let summed = start.saturating_sub(format::SUMMED_BYTES) as usize;
                let has_sum = |start: &Vec<u8>| {
                    start.get(summed..).is_some_and(|end| crc32fast::hash(end) == sum)
                };
                match read_start(file, start).filter(has_sum) {
                    Some(mut content) => {
                        content.extend(self.pack.get(ending)?);
                        Version::File { content, mode, has_hard_links }
                    }
                    None => Version::Unknown,
                }
            }
            Stored::Uncopied(_) | Stored::Sealed { .. } => Version::Unknown,
        })
    }

    pub(crate) fn opaque<'a>(&self, path: &'a Path) -> Option<Opaque<'a>> {
        match self.stored {
            Stored::Uncopied(identity) => Some(Opaque::File(identity)),
            Stored::Sealed { inode, .. } => Some(Opaque::Folder(inode, path.file_name())),
            _ => None,
        }
    }

    pub(crate) fn is_rebuilt(&self) -> bool {
        matches!(self.stored, Stored::Sealed { seal: Seal::Rebuilt, .. })
    }
}

/// Consecutive changes of one path, by the run or by something else.
#[derive(Clone)]
pub(crate) struct Stretch {
    pub(crate) before: Side,
    pub(crate) after: Side,
    pub(crate) by: Author,
    /// Whether `before` is the `after` of the stretch before it.
    pub(crate) follows: bool,
}

/// What a draft says of the calls that were executing when it was last written to.
#[derive(Default)]
pub(crate) struct Unfinished {
    /// How much of the index describes the folder, if a call might change any file.
    pub(crate) index_length: Option<u64>,
    pub(crate) touched: Touched,
    /// The files that a call was about to change, as they were.
    pub(crate) targets: BTreeMap<PathBuf, Side>,
}

/// The lines of a record or a draft, folded.
#[derive(Default)]
pub(crate) struct Log {
    pub(crate) stretches: BTreeMap<PathBuf, Vec<Stretch>>,
    pub(crate) out_of_reach: BTreeMap<PathBuf, String>,
    pub(crate) notes: Vec<String>,
    pub(crate) unfinished: Unfinished,
}

impl Log {
    pub(crate) fn read(folder: &Path) -> io::Result<Self> {
        let bytes = fs::read(folder.join(LOG))?;
        let pack = Arc::new(Pack::new(File::open(folder.join(CONTENTS))?));
        let side = |stored| Side { stored, pack: pack.clone() };
        let mut log = Self::default();
        for line in format::whole_lines(&bytes) {
            match serde_json::from_slice(line)? {
                Line::Version(..=VERSION) => {}
                Line::Version(_) => return Err(io::Error::other("a newer llm-do has written it")),
                Line::Changed { path, before, after, by, follows } => {
                    let path = path.into_inner_path()?;
                    // Version 1 stores a repeated version once. Calls that overlap can each have
                    // seen the same change there, so it may repeat either side.
                    let repeats = |last: &Stretch| {
                        [&last.before.stored, &last.after.stored].contains(&&before)
                    };
                    let follows = follows.unwrap_or_else(|| log.last(&path).is_some_and(repeats));
                    log.unfinished.targets.remove(&path);
                    log.add(
                        path,
                        Stretch { before: side(before), after: side(after), by, follows },
                    );
                }
                Line::OutOfReach { path, why } => {
                    log.out_of_reach.insert(path.into_inner_path()?, why);
                }
                Line::Note(text) if log.notes.contains(&text) => {}
                Line::Note(text) => log.notes.push(text),
                Line::Open { index_length } => log.unfinished.index_length = Some(index_length),
                Line::Targeted { path, before } => {
                    log.unfinished.targets.insert(path.into_inner_path()?, side(before));
                }
                Line::Touched { path, is_tree } => {
                    log.unfinished.touched.add(&path.into_path(), is_tree);
                }
                Line::Closed => log.unfinished = Unfinished::default(),
            }
        }
        Ok(log)
    }

    pub(crate) fn last(&self, path: &Path) -> Option<&Stretch> {
        self.stretches.get(path)?.last()
    }

    pub(crate) fn add(&mut self, path: PathBuf, next: Stretch) {
        let stretches = self.stretches.entry(path).or_default();
        match stretches.last_mut() {
            Some(last) if next.follows && last.by.is_the_run() == next.by.is_the_run() => {
                last.after = next.after;
                if next.by == Author::FileTool {
                    last.by = next.by;
                }
            }
            _ => stretches.push(next),
        }
    }

    /// Drops the changes that cancel out, and those of rebuilt folders, unless one was only moved.
    pub(crate) fn drop_what_is_no_change(&mut self) {
        let moved: HashSet<_> = {
            let (left, arrived) = (self.opaque(|it| &it.before), self.opaque(|it| &it.after));
            let inode = |moved: &Opaque<'_>| match moved {
                Opaque::Folder(inode, _) => Some(*inode),
                Opaque::File(_) => None,
            };
            left.intersection(&arrived).filter_map(inode).collect()
        };
        let counts = |side: &Side| match side.stored {
            Stored::Absent => false,
            Stored::Sealed { inode, seal: Seal::Rebuilt } => moved.contains(&inode),
            _ => true,
        };
        self.stretches.retain(|_, stretches| {
            stretches.retain(|Stretch { before, after, .. }| {
                let is_same =
                    Arc::ptr_eq(&before.pack, &after.pack) && before.stored.is_same(&after.stored);
                !is_same && (counts(before) || counts(after))
            });
            !stretches.is_empty()
        });
    }

    /// The files and folders without a copy that are on this side of a change.
    fn opaque(&self, side: fn(&Stretch) -> &Side) -> HashSet<Opaque<'_>> {
        let all =
            self.stretches.iter().flat_map(|(path, all)| all.iter().map(move |one| (path, one)));
        all.filter_map(|(path, stretch)| side(stretch).opaque(path)).collect()
    }
}

/// What happened to one path during a run's calls.
pub struct FileChange {
    /// From the working folder.
    pub path: PathBuf,
    /// There is more than one only if something else changed the file too.
    pub(crate) stretches: Vec<Stretch>,
}

impl FileChange {
    /// Whether the path was never anything but a folder.
    pub fn is_of_a_folder(&self) -> bool {
        let mut sides = self.stretches.iter().flat_map(|it| [&it.before.stored, &it.after.stored]);
        sides.all(|side| matches!(side, Stored::Absent | Stored::Folder { .. }))
    }

    pub(crate) fn of_the_run(&self) -> impl DoubleEndedIterator<Item = &Stretch> {
        self.stretches.iter().filter(|stretch| stretch.by.is_the_run())
    }
}

/// What a run has changed.
#[derive(Default)]
pub struct Record {
    /// The paths that the run changed. They are sorted, so a folder comes before its contents.
    pub changes: Vec<FileChange>,
    /// The paths that changed during its calls, but not by them for certain.
    pub of_others: Vec<FileChange>,
    /// The paths that it changed and that cannot be restored, and why.
    pub out_of_reach: BTreeMap<PathBuf, String>,
    /// What else may be missing.
    pub notes: Vec<String>,
    pub(crate) folder: PathBuf,
    /// The run's working folder.
    pub(crate) root: PathBuf,
}

impl Record {
    /// Reads the record in `folder`, of a run that worked in `root`. A run that changed nothing has
    /// no folder.
    ///
    /// # Errors
    ///
    /// It cannot be read, or is damaged.
    pub fn open(folder: &Path, root: &Path) -> io::Result<Self> {
        let mut log = Log::default();
        // A run that is just ending replaces its draft between two of these.
        for place in [folder, &folder.join(DRAFT), folder] {
            match Log::read(place) {
                Err(error)
                    if error.kind() == io::ErrorKind::NotFound && !place.join(LOG).exists() => {}
                read => {
                    log = read?;
                    break;
                }
            }
        }
        log.drop_what_is_no_change();
        let mut out_of_reach = std::mem::take(&mut log.out_of_reach);
        let arrived = log.opaque(|stretch| &stretch.after);
        for (path, stretches) in &log.stretches {
            let is_lost = |Stretch { before, by, .. }: &Stretch| {
                by.is_the_run()
                    && !before.is_rebuilt()
                    && before.opaque(path).is_some_and(|it| !arrived.contains(&it))
            };
            if stretches.iter().any(is_lost) {
                out_of_reach.insert(path.clone(), NO_COPY.into());
            }
        }
        let all = log.stretches.into_iter().map(|(path, stretches)| FileChange { path, stretches });
        let (changes, of_others) = all.partition(|change| change.of_the_run().next().is_some());
        let (folder, root) = (folder.to_owned(), root.to_owned());
        Ok(Self { changes, of_others, out_of_reach, notes: log.notes, folder, root })
    }

    /// The file before and after each stretch of the run's changes to it.
    ///
    /// # Errors
    ///
    /// The record cannot be read.
    pub fn versions(&self, change: &FileChange) -> io::Result<Vec<[Version; 2]>> {
        let file = self.root.join(&change.path);
        let load =
            |stretch: &Stretch| Ok([stretch.before.load(&file)?, stretch.after.load(&file)?]);
        change.of_the_run().map(load).collect()
    }
}
