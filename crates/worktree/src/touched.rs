//! The paths that a command has asked the kernel to change.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

/// Past this, a command counts as having touched everything.
const MAX_PATHS: usize = 500_000;

/// Paths relative to the working folder.
#[derive(Debug, Default)]
pub struct Touched {
    files: HashSet<PathBuf>,
    /// Paths that were renamed, which changes all that is under them.
    trees: HashSet<PathBuf>,
    is_incomplete: bool,
}

impl Touched {
    /// Adds `path` and, if it `is_tree`, all that is under it. Returns whether it is new.
    pub fn add(&mut self, path: &Path, is_tree: bool) -> bool {
        let paths = if is_tree { &mut self.trees } else { &mut self.files };
        self.is_incomplete |= paths.len() >= MAX_PATHS;
        !self.is_incomplete && paths.insert(path.to_owned())
    }

    /// Says that the command may have changed paths that were not added.
    pub fn set_incomplete(&mut self) {
        self.is_incomplete = true;
    }

    /// Whether every path that the command changed has been added.
    pub fn is_complete(&self) -> bool {
        !self.is_incomplete
    }

    /// Whether `path` was added, or is under a tree that was.
    pub fn covers(&self, path: &Path) -> bool {
        self.files.contains(path)
            || (!self.trees.is_empty() && path.ancestors().any(|up| self.trees.contains(up)))
    }

    /// Whether `path`, or anything under it, is covered.
    pub fn reaches(&self, path: &Path) -> bool {
        self.covers(path) || self.files.iter().chain(&self.trees).any(|it| it.starts_with(path))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.trees.is_empty()
    }
}
