//! Puts files back as they were before a run, or as the run left them.
//!
//! A file is replaced only if it still matches the recorded version exactly. So no unrecorded
//! change is ever lost, and an interrupted undo can simply be run again.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{FileChange, Record, Version, platform, record::has_real_parents};

/// Which side of a run's changes the files are to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Restore the files to how they were before the run.
    Undo,
    /// Restore the files to how the run left them.
    Redo,
}

/// What was done about each file. Folders are named only if something is wrong with them.
#[derive(Debug, Default)]
pub struct Restored {
    /// The files that were restored.
    pub restored: Vec<PathBuf>,
    /// The restored files that something else had changed between the run's calls. Only the run's
    /// later changes are covered.
    pub in_part: Vec<PathBuf>,
    /// Left alone, because they have been changed since.
    pub changed_since: Vec<PathBuf>,
    /// They could not be written.
    pub failed: Vec<(PathBuf, io::Error)>,
}

enum Outcome {
    Restored { is_folder: bool },
    NothingToDo,
    ChangedSince,
}

impl Record {
    /// Undoes or redoes the changes under `root`.
    pub fn restore(&self, root: &Path, direction: Direction) -> Restored {
        let mut report = Restored::default();
        // Remove a folder's contents before the folder, and create them after it.
        let removals = self.changes.iter().rev().map(|change| (change, true));
        for (change, is_removal) in
            removals.chain(self.changes.iter().map(|change| (change, false)))
        {
            let path = change.path.clone();
            match self.restore_one(root, change, direction, is_removal) {
                Ok(Outcome::Restored { is_folder: false }) => {
                    report.in_part.extend(change.was_interleaved().then(|| path.clone()));
                    report.restored.push(path);
                }
                Ok(Outcome::ChangedSince) => report.changed_since.push(path),
                Ok(_) => {}
                Err(error) => report.failed.push((path, error)),
            }
        }
        report.restored.sort();
        report.changed_since.sort();
        report.failed.sort_by(|a, b| a.0.cmp(&b.0));
        report.failed.dedup_by(|a, b| a.0 == b.0);
        report
    }

    /// Restores one path. Removals and other changes are made in separate passes, and `is_removal`
    /// says which pass this is.
    fn restore_one(
        &self,
        root: &Path,
        change: &FileChange,
        direction: Direction,
        is_removal: bool,
    ) -> io::Result<Outcome> {
        let Some([before, after]) = self.versions(change)?.pop() else {
            return Ok(Outcome::NothingToDo);
        };
        let (from, to) =
            if direction == Direction::Undo { (after, before) } else { (before, after) };
        if is_removal != (to == Version::Absent) {
            return Ok(Outcome::NothingToDo);
        }
        let now = match Version::on_disk(root, &change.path) {
            Some(now) if now == to => return Ok(Outcome::NothingToDo),
            Some(now) if now == from && has_real_parents(root, &change.path) => now,
            _ => return Ok(Outcome::ChangedSince),
        };
        let is_folder =
            [&now, &to].iter().all(|side| matches!(side, Version::Folder { .. } | Version::Absent));
        match replace(&root.join(&change.path), &now, &to) {
            Ok(()) => Ok(Outcome::Restored { is_folder }),
            // It holds ignored files, or files that were left alone and are named themselves.
            Err(error) if is_folder && error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                Ok(Outcome::NothingToDo)
            }
            Err(error) => Err(error),
        }
    }
}

fn replace(path: &Path, now: &Version, wanted: &Version) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
    match (now, wanted) {
        (Version::Absent, _) => fs::create_dir_all(folder)?,
        (Version::Folder { .. }, Version::Folder { .. }) => {}
        (Version::Folder { .. }, _) => fs::remove_dir(path)?,
        // Write in place, since a rename would break the file's hard links.
        (
            Version::File { has_hard_links: true, .. },
            Version::File { has_hard_links: true, content, mode },
        ) => {
            return fs::write(path, content).and_then(|()| platform::set_mode(path, *mode));
        }
        (_, Version::File { .. }) => {}
        _ => fs::remove_file(path)?,
    }
    let owner = path.symlink_metadata().or_else(|_| folder.metadata())?;
    match wanted {
        Version::Absent => Ok(()),
        Version::Link(target) => platform::make_link(target, path),
        Version::Folder { mode } => {
            fs::create_dir_all(path)?;
            platform::try_to_own_like(path, &owner);
            platform::set_mode(path, *mode)
        }
        Version::File { content, mode, .. } => {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(content)?;
            platform::try_to_own_like(file.path(), &owner);
            platform::set_mode(file.path(), *mode)?;
            file.persist(path).map(drop).map_err(|failure| failure.error)
        }
    }
}
