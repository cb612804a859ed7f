//! Finds what needs protection in the working folder: denied files, files that may hold secrets, other
//! repositories, and sockets.
//!
//! It covers ignored folders too, before and after every command. So it remembers each folder, and
//! lists it again only if it has changed.

use std::{
    collections::{BTreeSet, HashMap},
    fs::{self, FileType, Permissions},
    io,
    os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use globset::GlobSet;
use llm_do_runtime::{events::Rule, rules::DeniedPaths};

use crate::boundary::{self, SecretFile, git};

/// The limit on findings, each of which takes a mount.
const MAX_FINDINGS: usize = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Finding {
    /// A deny rule for `read_file` covers it.
    Hidden,
    /// Its name is that of a file with secrets.
    MaybeSecret,
    /// A deny rule for writing covers it, or it has a protected name.
    ReadOnly,
    /// A `.git`, or a bare repository.
    Repository,
    /// A socket or a named pipe, whose other end may be outside.
    Channel,
    /// A folder that cannot be listed, and so may hold any of these.
    Unlisted,
}

impl Finding {
    pub(super) fn is_read_only(self) -> bool {
        matches!(self, Self::ReadOnly | Self::Repository)
    }
}

pub(super) struct Rules {
    deny: Vec<Rule>,
    unreadable: DeniedPaths,
    pub(super) unwritable: DeniedPaths,
    protected_names: GlobSet,
}

impl Rules {
    pub(super) fn new(deny: &[Rule], protected_names: GlobSet) -> Self {
        let unreadable = DeniedPaths::new(deny, &["read_file"]);
        Self {
            deny: deny.into(),
            unreadable,
            unwritable: boundary::unwritable(deny),
            protected_names,
        }
    }

    fn is_read_only(&self, path: &Path) -> bool {
        self.unwritable.covering(path).is_some() || self.protected_names.is_match(path)
    }

    fn judge(&self, path: &Path, kind: FileType, is_in_read_only: bool) -> Option<Finding> {
        Some(match () {
            () if self.unreadable.covering(path).is_some() => Finding::Hidden,
            () if kind.is_socket() || kind.is_fifo() => Finding::Channel,
            () if path.ends_with(".git") => Finding::Repository,
            () if !is_in_read_only && self.is_read_only(path) => Finding::ReadOnly,
            () => return None,
        })
    }
}

struct Listing {
    /// The folder's inode and time of change. `None` if that is too recent to rely on.
    stamp: Option<(u64, i64, i64)>,
    findings: Vec<(PathBuf, Finding)>,
    folders: Vec<PathBuf>,
}

/// The surveys of a project's folders. Its runs share them, so that each folder is listed once.
#[derive(Default)]
pub struct Surveys(Mutex<HashMap<PathBuf, Survey>>);

impl Surveys {
    pub(super) fn with<T>(&self, folder: &Path, work: impl FnOnce(&mut Survey) -> T) -> T {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        work(all.entry(folder.to_owned()).or_default())
    }
}

#[derive(Default)]
pub(super) struct Survey {
    /// The rules that the listings were made under.
    deny: Vec<Rule>,
    listings: HashMap<PathBuf, Listing>,
}

impl Survey {
    /// The findings, by their paths from `root`.
    pub(super) fn of(
        &mut self,
        root: &Path,
        rules: &Rules,
    ) -> io::Result<BTreeSet<(PathBuf, Finding)>> {
        let findings = self.walk(root, rules, |_| false);
        if findings.iter().filter(|(_, it)| *it != Finding::MaybeSecret).count() > MAX_FINDINGS {
            let why = format!(
                "the deny rules cover over {MAX_FINDINGS} separate files; name their folders instead"
            );
            return Err(io::Error::other(why));
        }
        Ok(findings)
    }

    /// Like [`of`](Self::of), for after a command. It first makes new folders listable, since the
    /// command may have removed that permission to hide what it put there.
    pub(super) fn with_new_folders_opened(
        &mut self,
        root: &Path,
        rules: &Rules,
        before: &BTreeSet<(PathBuf, Finding)>,
    ) -> BTreeSet<(PathBuf, Finding)> {
        self.walk(root, rules, |folder| !before.contains(&(folder.to_owned(), Finding::Unlisted)))
    }

    fn walk(
        &mut self,
        root: &Path,
        rules: &Rules,
        may_open: impl Fn(&Path) -> bool,
    ) -> BTreeSet<(PathBuf, Finding)> {
        if self.deny != rules.deny {
            self.deny.clone_from(&rules.deny);
            self.listings.clear();
        }
        let (mut findings, mut pending, now) =
            (BTreeSet::new(), vec![PathBuf::new()], SystemTime::now());
        while let Some(folder) = pending.pop() {
            let Some(metadata) =
                root.join(&folder).symlink_metadata().ok().filter(|found| found.is_dir())
            else {
                continue;
            };
            if metadata.mode() & 0o500 != 0o500 && may_open(&folder) {
                let _ = fs::set_permissions(
                    root.join(&folder),
                    Permissions::from_mode(metadata.mode() | 0o500),
                );
            }
            let stamp = (metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
            let listing = match self.listings.get(&folder) {
                Some(known) if known.stamp == Some(stamp) => known,
                _ => {
                    // Some file systems keep times only to two seconds.
                    let changed_at =
                        UNIX_EPOCH + Duration::from_secs(metadata.ctime().max(0) as u64);
                    let stamp = (changed_at + Duration::from_secs(2) < now).then_some(stamp);
                    self.listings
                        .entry(folder.clone())
                        .insert_entry(list(root, &folder, rules, stamp))
                        .into_mut()
                }
            };
            findings.extend(listing.findings.iter().cloned());
            pending.extend(listing.folders.iter().cloned());
        }
        findings
    }
}

fn list(root: &Path, folder: &Path, rules: &Rules, stamp: Option<(u64, i64, i64)>) -> Listing {
    let mut listing = Listing { stamp, findings: Vec::new(), folders: Vec::new() };
    let Ok(entries) = fs::read_dir(root.join(folder)) else {
        listing.findings.push((folder.to_owned(), Finding::Unlisted));
        return listing;
    };
    let is_in_read_only = folder.ancestors().any(|above| rules.is_read_only(above));
    let is_in_history = folder.iter().any(|part| part == ".git");
    for entry in entries.flatten() {
        let (path, Ok(kind)) = (folder.join(entry.file_name()), entry.file_type()) else {
            continue;
        };
        if path.ends_with("HEAD") && !is_in_history && git::is_history(&root.join(folder)) {
            listing.findings.push((folder.to_owned(), Finding::Repository));
        }
        let finding = rules.judge(&path, kind, is_in_read_only);
        if !kind.is_dir()
            && finding != Some(Finding::Hidden)
            && SecretFile::named(&root.join(&path)).is_some()
        {
            listing.findings.push((path.clone(), Finding::MaybeSecret));
        }
        // Only the top of `.git` is looked at, where git's file monitor has its socket.
        if kind.is_dir() && finding != Some(Finding::Hidden) && !is_in_history {
            listing.folders.push(path.clone());
        }
        listing.findings.extend(finding.map(|finding| (path, finding)));
    }
    listing
}
