//! A folder that confines paths: none can lead outside it.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};
use llm_do_runtime::ToolError;

use llm_do_sandbox::{
    paths::{follow_links, with_slashes},
    shortage,
};
use llm_do_worktree::text;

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

    /// Empty for the root itself.
    pub(crate) fn relative(&self) -> &Path {
        &self.0
    }

    /// With `/` between its parts on every platform.
    pub(crate) fn name(&self) -> String {
        with_slashes(self.as_path())
    }
}

/// An error that names the path as the model gave it.
pub(crate) fn cannot(verb: &str, path: &str, error: &io::Error) -> ToolError {
    let cause = match error.kind() {
        io::ErrorKind::NotFound => "there is no such file or folder".into(),
        _ => error.to_string(),
    };
    shortage::failure(error, format!("cannot {verb} `{path}`: {cause}"))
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
        let real = follow_links(self.path.clone(), path, |_| {})
            .ok_or_else(|| ToolError::new(format!("`{}` has a loop of links", path.display())))?;
        let inside = real.strip_prefix(&self.path).map_err(|_| {
            ToolError::new(format!(
                "`{}` is outside the folder that this tool may use",
                path.display()
            ))
        })?;
        Ok(Inside(inside.to_owned()))
    }

    /// Opens a path that has been resolved. A sandboxed command that runs at the same time could
    /// have swapped in a link since, so any link is refused, even one that stays inside.
    pub(crate) fn open_resolved(&self, path: &Path, to_write: bool) -> io::Result<File> {
        #[cfg(target_os = "linux")]
        {
            use rustix::{
                fs::{Mode, OFlags, ResolveFlags, openat2},
                io::Errno,
            };
            let access = if to_write { OFlags::RDWR } else { OFlags::RDONLY };
            let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
            match openat2(&self.dir, path, flags, Mode::empty(), resolve) {
                // A kernel without this call has no sandbox either.
                Err(Errno::NOSYS | Errno::PERM) => {}
                opened => return Ok(opened?.into()),
            }
        }
        let mut options = cap_std::fs::OpenOptions::new();
        Ok(self.dir.open_with(path, options.read(true).write(to_write))?.into_std())
    }

    /// [`open_resolved`](Self::open_resolved), for a folder. Missing ones are made.
    pub(crate) fn make_folder(&self, path: &Path) -> io::Result<Dir> {
        let open = |path| {
            if cfg!(target_os = "linux") {
                self.open_resolved(path, false).map(Dir::from_std_file)
            } else {
                self.dir.open_dir(path)
            }
        };
        let (Some(above), Some(name)) = (path.parent(), path.file_name()) else {
            return self.dir.try_clone();
        };
        open(path).or_else(|_| match self.make_folder(above)?.create_dir(name) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => open(path),
        })
    }

    /// Opens a regular file to read. A pipe or a device might never end.
    pub(crate) fn open_file(&self, file: &Inside, max_bytes: u64) -> io::Result<File> {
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
        self.open_resolved(file.as_path(), false)
    }

    pub(crate) fn read(&self, file: &Inside, max_bytes: u64) -> io::Result<Vec<u8>> {
        text::read_at_most(self.open_file(file, max_bytes)?, max_bytes)
    }
}
