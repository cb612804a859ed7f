//! What an undo or a redo has done, and what it has left alone.

use std::{io, path::PathBuf};

use super::step::{Outcome, Step};
use crate::format::Stored;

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
    /// Not removed, because they may be the only copy of something that could not be put back.
    pub kept: Vec<PathBuf>,
    /// The repositories that were left whole, because their `.git` cannot go with their files.
    pub repositories: Vec<PathBuf>,
    /// The databases that were left whole, because they are in use or have been written to since.
    pub databases: Vec<PathBuf>,
    /// They could not be written.
    pub failed: Vec<(PathBuf, io::Error)>,
}

impl Restored {
    pub(super) fn add(&mut self, step: &Step<'_>, outcome: io::Result<Outcome>) {
        let path = step.path.to_owned();
        let is_folder = |side: &Stored| matches!(side, Stored::Folder { .. } | Stored::Absent);
        match outcome {
            Ok(Outcome::Restored) if is_folder(&step.from.stored) && is_folder(&step.to.stored) => {
            }
            Ok(Outcome::Restored) => {
                self.in_part.extend(step.is_partial.then(|| path.clone()));
                self.restored.push(path);
            }
            Ok(Outcome::ChangedSince) => self.changed_since.push(path),
            Ok(Outcome::NothingToDo) => {}
            Err(error) => self.failed.push((path, error)),
        }
    }
}
