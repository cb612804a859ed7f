//! Finds the files to search, and notices when they change.

use std::{
    collections::HashMap,
    fs::Metadata,
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use ignore::WalkBuilder;
use llm_do_runtime::ToolError;
use llm_do_sandbox::paths::with_slashes;

use crate::{root::Root, walk_errors};

const MAX_FILES: usize = 100_000;
/// File times are coarse, so a file that was written this recently may change again without its
/// time changing.
const SETTLING_TIME: Duration = Duration::from_secs(2);

pub(super) struct Found {
    pub(super) path: PathBuf,
    /// Where it leads, if it is a link.
    pub(super) real: PathBuf,
    /// A value that changes when the file does, or `None` if the file is too new to tell.
    pub(super) stamp: Option<String>,
}

/// The files by name. Hidden and ignored ones are left out, and so are the agents and their
/// `project.json`, whose instructions would match every question.
pub(super) fn scan(
    root: &Root,
    index_folder: Option<&Path>,
    cancelled: &dyn Fn() -> bool,
) -> Result<HashMap<String, Found>, ToolError> {
    let index_folder = index_folder.and_then(|folder| folder.canonicalize().ok());
    let mut walk = WalkBuilder::new(root.path());
    // Only the project's own ignore files count, so that it searches alike wherever it is put.
    walk.parents(false).git_global(false).git_exclude(false).require_git(false);
    walk.filter_entry(move |entry| Some(entry.path()) != index_folder.as_deref());
    let mut files = HashMap::new();
    for entry in walk.build() {
        let Some(entry) = walk_errors::readable(entry)? else { continue };
        if cancelled() {
            return Err(ToolError::new("cancelled"));
        }
        let path = entry.path().strip_prefix(root.path())?;
        let name = with_slashes(path);
        let real = if entry.path_is_symlink() {
            root.resolve(path).ok().map(|it| it.relative().into())
        } else {
            Some(path.to_owned())
        };
        let Some(real) = real.filter(|_| name != "project.json" && !name.ends_with(".agent"))
        else {
            continue;
        };
        if let Some(metadata) = entry.path().metadata().ok().filter(Metadata::is_file) {
            files.insert(name, Found { path: path.to_owned(), real, stamp: stamp(&metadata) });
        }
        if files.len() > MAX_FILES {
            return Err(ToolError::new(format!(
                "the project has over {MAX_FILES} files; list what need not be searched in .ignore"
            )));
        }
    }
    Ok(files)
}

fn stamp(metadata: &Metadata) -> Option<String> {
    let modified = metadata.modified().ok()?;
    if modified.elapsed().is_ok_and(|age| age < SETTLING_TIME) {
        return None;
    }
    let nanos = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    // Include the inode's change time, since copying or unpacking can preserve the size and the
    // modification time.
    #[cfg(unix)]
    let nanos = {
        use std::os::unix::fs::MetadataExt;
        format!("{nanos} {}.{}", metadata.ctime(), metadata.ctime_nsec())
    };
    Some(format!("{} {nanos}", metadata.len()))
}
