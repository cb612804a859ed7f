//! One definition of "ignored" for searching, listing and undoing. It is git's, even outside a
//! repository.

use std::{fs::Metadata, path::Path};

use ignore::{IncrementalIgnore, WalkBuilder};

use crate::platform;

/// The mode of an empty folder that the sandbox puts where a command must not create anything.
pub const PLACEHOLDER_MODE: u32 = 0o1555;

/// Whether this is a placeholder folder, which counts as absent.
pub fn is_placeholder(metadata: &Metadata) -> bool {
    metadata.is_dir() && platform::mode(metadata) == PLACEHOLDER_MODE
}

/// A walk from `start` that leaves out what `.gitignore`, `.ignore` and git's own lists name. Hidden
/// files are kept, so the caller has to leave out `.git`.
pub fn walker(start: &Path) -> WalkBuilder {
    let nearest = start.ancestors().find_map(|folder| folder.join(".git").metadata().ok());
    let is_in_repository = nearest.is_some_and(|git| !is_placeholder(&git));
    let mut walk = WalkBuilder::new(start);
    // In a repository, this keeps the ignore files above its top from counting.
    walk.hidden(false).require_git(is_in_repository).current_dir(start);
    walk
}

/// Tells whether single paths under a folder are ignored.
pub struct Ignores(Option<IncrementalIgnore>);

impl Ignores {
    /// For the paths under `root`.
    pub fn of(root: &Path) -> Self {
        Self(walker(root).build_matchers().pop())
    }

    /// Whether `path`, which is relative to the root, or a folder above it is ignored.
    pub fn covers(&mut self, path: &Path, is_folder: bool) -> bool {
        self.0.as_mut().is_some_and(|rules| rules.matched(path, is_folder).is_ignore())
    }
}
