//! A folder that no path can leave.

use std::{
    ffi::OsString,
    io,
    path::{Component, Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};
use llm_do_runtime::ToolError;

use crate::text;

const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;

pub(crate) struct Root {
    path: PathBuf,
    /// Every open goes through this, so a link that is swapped in after a check still cannot lead out.
    dir: Dir,
}

/// A path inside a [`Root`], relative to it, with no link and no `..` left in it.
pub(crate) struct Inside(PathBuf);

impl Inside {
    pub(crate) fn as_path(&self) -> &Path {
        if self.0.as_os_str().is_empty() { Path::new(".") } else { &self.0 }
    }

    /// With `/` between its parts on every platform.
    pub(crate) fn name(&self) -> String {
        with_slashes(self.as_path())
    }
}

pub(crate) fn with_slashes(path: &Path) -> String {
    path.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}

/// An error that names the path as the model gave it.
pub(crate) fn cannot(verb: &str, path: &str, error: &io::Error) -> ToolError {
    let cause = match error.kind() {
        io::ErrorKind::NotFound => "there is no such file or folder".into(),
        _ => error.to_string(),
    };
    ToolError::new(format!("cannot {verb} `{path}`: {cause}"))
}

impl Root {
    pub(crate) fn open(path: &Path) -> Result<Self, ToolError> {
        let open = || {
            let path = path.canonicalize()?;
            Ok(Self { dir: Dir::open_ambient_dir(&path, ambient_authority())?, path })
        };
        open().map_err(|error| cannot("open", &path.to_string_lossy(), &error))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn dir(&self) -> &Dir {
        &self.dir
    }

    /// Where `path` really leads. The file need not exist.
    pub(crate) fn resolve(&self, path: impl AsRef<Path>) -> Result<Inside, ToolError> {
        let path = path.as_ref();
        if path.as_os_str().len() > MAX_PATH_BYTES {
            return Err(ToolError::new(format!("the path is over {MAX_PATH_BYTES} bytes long")));
        }
        let real = follow_links(self.path.clone(), path)
            .ok_or_else(|| ToolError::new(format!("`{}` has a loop of links", path.display())))?;
        let inside = real.strip_prefix(&self.path).map_err(|_| {
            ToolError::new(format!(
                "`{}` is outside the folder that this tool may use",
                path.display()
            ))
        })?;
        Ok(Inside(inside.to_owned()))
    }

    /// The content of a regular file. A pipe or a device might never end.
    pub(crate) fn read(&self, file: &Inside, max_bytes: u64) -> io::Result<Vec<u8>> {
        let metadata = self.dir.metadata(file.as_path())?;
        if !metadata.is_file() {
            return Err(io::Error::other(if metadata.is_dir() {
                "it is a folder"
            } else {
                "it is not a regular file"
            }));
        }
        if metadata.len() > max_bytes {
            return Err(text::too_large(max_bytes));
        }
        text::read_at_most(self.dir.open(file.as_path())?, max_bytes)
    }
}

/// Like `canonicalize`, but it goes on past parts that do not exist, and through dangling links.
fn follow_links(mut real: PathBuf, path: &Path) -> Option<PathBuf> {
    let reversed = |path: &Path| {
        path.components().rev().map(|part| part.as_os_str().to_owned()).collect::<Vec<_>>()
    };
    let mut pending: Vec<OsString> = reversed(path);
    let mut links = 0;
    while let Some(part) = pending.pop() {
        match Path::new(&part).components().next() {
            Some(Component::CurDir) | None => {}
            Some(Component::ParentDir) => drop(real.pop()),
            Some(_) => {
                real.push(&part);
                if let Ok(target) = real.read_link() {
                    links += 1;
                    if links > MAX_LINKS {
                        return None;
                    }
                    real.pop();
                    pending.extend(reversed(&target));
                }
            }
        }
    }
    Some(real)
}
