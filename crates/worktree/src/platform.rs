//! What differs between Unix and other systems.

#[cfg(not(unix))]
pub(crate) use self::other::*;
#[cfg(unix)]
pub(crate) use self::unix::*;

#[cfg(unix)]
mod unix {
    use std::{
        ffi::OsString,
        fs::{self, File, Metadata, Permissions},
        io,
        os::unix::{
            ffi::OsStringExt,
            fs::{DirBuilderExt, MetadataExt, PermissionsExt},
        },
        path::Path,
        time::{Duration, SystemTime, UNIX_EPOCH},
    };

    use rustix::fs::{Mode, OFlags};

    pub(crate) fn mode(metadata: &Metadata) -> u32 {
        metadata.mode() & 0o7777
    }

    pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        fs::set_permissions(path, Permissions::from_mode(mode))
    }

    /// Gives `path` the owner of `other`. Only root can, and only root needs to: the folder's user
    /// could not otherwise change the files that root restores.
    pub(crate) fn try_to_own_like(path: &Path, other: &Metadata) {
        let _ = std::os::unix::fs::lchown(path, Some(other.uid()), Some(other.gid()));
    }

    /// The inode's change time. Unlike the modification time, no program can set it back.
    pub(crate) fn changed_at(metadata: &Metadata) -> SystemTime {
        UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32)
    }

    pub(crate) fn inode(metadata: &Metadata) -> u64 {
        metadata.ino()
    }

    pub(crate) fn has_hard_links(metadata: &Metadata) -> bool {
        metadata.nlink() > 1
    }

    /// A running command may have put a link or a pipe where a file just was.
    pub(crate) fn open_file(path: &Path) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
    }

    pub(crate) fn make_private_folder(path: &Path) -> io::Result<()> {
        fs::DirBuilder::new().mode(0o700).recursive(true).create(path)
    }

    pub(crate) fn make_link(target: &Path, path: &Path) -> io::Result<()> {
        std::os::unix::fs::symlink(target, path)
    }

    pub(crate) fn name_from(bytes: Vec<u8>) -> OsString {
        OsString::from_vec(bytes)
    }
}

#[cfg(not(unix))]
mod other {
    use std::{
        ffi::OsString,
        fs::{self, File, Metadata},
        io,
        path::Path,
        time::{SystemTime, UNIX_EPOCH},
    };

    pub(crate) fn mode(_: &Metadata) -> u32 {
        0
    }

    pub(crate) fn set_mode(_: &Path, _: u32) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn try_to_own_like(_: &Path, _: &Metadata) {}

    pub(crate) fn changed_at(metadata: &Metadata) -> SystemTime {
        metadata.modified().unwrap_or(UNIX_EPOCH)
    }

    pub(crate) fn inode(_: &Metadata) -> u64 {
        0
    }

    pub(crate) fn has_hard_links(_: &Metadata) -> bool {
        false
    }

    pub(crate) fn open_file(path: &Path) -> io::Result<File> {
        File::open(path)
    }

    pub(crate) fn make_private_folder(path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    pub(crate) fn make_link(_: &Path, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn name_from(bytes: Vec<u8>) -> OsString {
        String::from_utf8_lossy(&bytes).into_owned().into()
    }
}
