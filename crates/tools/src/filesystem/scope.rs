//! The folder that a file tool works in, and what the tools share.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use ignore::WalkBuilder;
use llm_do_runtime::{Review, Subject, ToolError, events::RunSettings};
use llm_do_sandbox::{
    boundary::{Access, Boundary, ReadPolicy},
    shortage,
};
use llm_do_worktree::Ignores;
use serde_json::Value;

use super::{
    buffers::{Buffers, Editor},
    nearest,
};
use crate::{
    blocking::blocking,
    root::{Inside, Root, cannot},
};

/// About the most text that a search or a listing gives a model.
pub(super) const MAX_RESULT_BYTES: usize = 20_000;
/// Code gets all the results of a search, as a list, or an error if there are more than this.
pub(super) const MAX_RESULTS_FOR_CODE: usize = 100_000;

/// What a file tool works on.
#[derive(Clone)]
pub(super) struct Scope {
    pub(super) folder: Arc<Path>,
    pub(super) boundary: Boundary,
    /// These are the tools of `code`.
    pub(super) is_code: bool,
    pub(super) buffers: Option<Arc<dyn Buffers>>,
}

impl Scope {
    /// Opens the folder, and runs `work` on a blocking thread.
    pub(super) async fn with_folder<T: Send + 'static>(
        &self,
        settings: &RunSettings,
        work: impl FnOnce(Folder) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let Self { folder, boundary, is_code, buffers } = self.clone();
        let settings = settings.clone();
        let editor = buffers.map(|buffers| Editor(buffers, tokio::runtime::Handle::current()));
        blocking(move || {
            shortage::ensure_room()?;
            let root = Root::open(&folder)?;
            let policy = Arc::new(boundary.policy(root.path(), &settings).within_root());
            work(Folder { root, policy, boundary, is_code, settings, editor })
        })
        .await
    }

    pub(super) async fn review_reading(&self, args: &Value) -> Result<Review, ToolError> {
        let (root, path) = (self.folder.clone(), args["path"].as_str().unwrap_or(".").to_owned());
        blocking(move || {
            Ok(Review::new(false).with_subject(subject(&Root::open(&root)?.resolve(&path)?, &path)))
        })
        .await
    }
}

/// Rules see where a path really leads, so that `reports/../secret` is not `reports/**`. Deny rules
/// also see it as written, in case it is a link.
pub(super) fn subject(file: &Inside, as_written: &str) -> Subject {
    Subject::path(file.name()).or_maybe(Subject::path(as_written.trim_start_matches("./")))
}

/// A path for a result that has one on each line.
pub(super) fn on_one_line(path: &Path) -> String {
    llm_do_sandbox::paths::with_slashes(path).replace('\n', "\\n")
}

/// Whether `folder` is ignored. A Python virtual environment counts, since it has its own
/// `.gitignore` that ignores everything in it.
pub(super) fn is_ignored_folder(ignores: &mut Ignores, folder: &Path) -> bool {
    ignores.covers(folder, true)
        || ignores.covers(&folder.join(".gitignore"), false)
            && ignores.covers(&folder.join("any name"), false)
}

/// A scope, opened for one call.
pub(super) struct Folder {
    pub(super) root: Root,
    pub(super) policy: Arc<ReadPolicy>,
    pub(super) boundary: Boundary,
    pub(super) is_code: bool,
    pub(super) settings: RunSettings,
    pub(super) editor: Option<Editor>,
}

impl Folder {
    pub(super) fn whole_path(&self, file: &Inside) -> PathBuf {
        self.root.path().join(file.relative())
    }

    /// The editor, if changes go through it.
    pub(super) fn changing_editor(&self) -> Option<&Editor> {
        self.editor.as_ref().filter(|editor| editor.0.takes_writes())
    }

    /// Resolves `path`, and fails if a model may not even find it.
    pub(super) fn resolve(&self, verb: &str, path: &str) -> Result<Inside, ToolError> {
        let file = self.root.resolve(path)?;
        match self.policy.access_as(file.relative(), Path::new(path)) {
            Access::Refused(why) => Err(ToolError::new(format!("cannot {verb} `{path}`: {why}"))),
            _ => Ok(file),
        }
    }

    /// The error for `path`. If the path does not exist, the error suggests the most similar one
    /// that does.
    pub(super) fn cannot(&self, verb: &str, path: &str, error: &io::Error) -> ToolError {
        let plain = cannot(verb, path, error);
        match (error.kind() == io::ErrorKind::NotFound)
            .then(|| nearest::path(self.root.path(), &self.walk(self.root.path(), true), path))
            .flatten()
        {
            Some(nearest) => ToolError::new(format!("{plain}; the nearest is `{nearest}`")),
            None => plain,
        }
    }

    /// Where a walk of `path` begins, and whether ignore files apply. They do not apply to a
    /// file, or to a folder that is itself ignored, since a model that names it wants to see into it.
    pub(super) fn start(
        &self,
        verb: &str,
        path: Option<&str>,
    ) -> Result<(PathBuf, bool), ToolError> {
        let path = path.unwrap_or(".");
        let inside = self.resolve(verb, path)?;
        let found = self.root.dir().metadata(inside.as_path());
        let is_folder = found.map_err(|error| self.cannot(verb, path, &error))?.is_dir();
        let mut ignores = Ignores::of(self.root.path());
        let path = inside.relative();
        let is_ignored =
            is_folder && path.parent().is_some() && is_ignored_folder(&mut ignores, path);
        Ok((self.root.path().join(path), is_folder && !is_ignored))
    }

    /// A walk of the files under `start` that leaves out `.git`, what a model may not find and, if
    /// it `follows_ignores`, what is ignored. It may also give the folders above `start`.
    pub(super) fn walk(&self, start: &Path, follows_ignores: bool) -> WalkBuilder {
        // The ignore files between the root and `start` count, so such a walk begins at the root.
        let mut walk = if follows_ignores {
            llm_do_worktree::walker(self.root.path())
        } else {
            let mut walk = WalkBuilder::new(start);
            walk.standard_filters(false);
            walk
        };
        let policy = self.policy.clone();
        let inner = (start != self.root.path()).then(|| start.to_owned());
        walk.filter_entry(move |entry| {
            let path = entry.path();
            match &inner {
                Some(start) if start.starts_with(path) => true,
                Some(start) if !path.starts_with(start) => false,
                _ => entry.file_name() != ".git" && policy.refusal(path).is_none(),
            }
        });
        walk
    }
}
