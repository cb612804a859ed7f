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

/// The top of the repository that `folder` is a part of. A repository above it that ignores the
/// folder, or every file in it, does not count: a home that keeps its dotfiles in git does that.
pub fn repository_of(folder: &Path) -> Option<&Path> {
    let has_history =
        |above: &&Path| above.join(".git").metadata().is_ok_and(|git| !is_placeholder(&git));
    let top = folder.ancestors().find(has_history)?;
    if top == folder {
        return Some(top);
    }
    let inner = folder.strip_prefix(top).ok()?;
    let mut rules = Ignores::of(top);
    let is_left_out =
        rules.covers(inner, true) || rules.covers(&inner.with_file_name("any name"), false);
    (!is_left_out).then_some(top)
}

/// A walk of the working folder `root` that leaves out what `.gitignore`, `.ignore` and git's own
/// lists name. Hidden files are kept, so the caller has to leave out `.git`.
pub fn walker(root: &Path) -> WalkBuilder {
    let is_in_repository = repository_of(root).is_some();
    let mut walk = WalkBuilder::new(root);
    // Ignore files above the folder count only up to the top of its repository.
    walk.hidden(false).parents(is_in_repository).require_git(is_in_repository).current_dir(root);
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
