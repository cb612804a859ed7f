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
            fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt},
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

    pub(crate) fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        file.read_exact_at(bytes, offset)
    }

    pub(crate) fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        file.write_all_at(bytes, offset)
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn free_range(file: &File, offset: u64, length: u64) {
        use rustix::fs::{FallocateFlags, fallocate};
        let _ =
            fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, length);
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn free_range(_: &File, _: u64, _: u64) {}

    /// Whether another process has a lock on a part of `file`.
    pub(crate) fn has_record_lock(file: &File) -> bool {
        use rustix::process::{Flock, FlockType, fcntl_getlk};
        fcntl_getlk(file, &Flock::from(FlockType::WriteLock)).is_ok_and(|lock| lock.is_some())
    }

    /// Makes an attempt to lock `file` fail for as long as it is open here.
    pub(crate) fn mark_in_use(file: &File) -> io::Result<()> {
        file.lock_shared()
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
        os::windows::fs::FileExt,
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

    pub(crate) fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let is_whole = file.seek_read(bytes, offset)? == bytes.len();
        is_whole.then_some(()).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    pub(crate) fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let is_whole = file.seek_write(bytes, offset)? == bytes.len();
        is_whole.then_some(()).ok_or_else(|| io::ErrorKind::WriteZero.into())
    }

    pub(crate) fn free_range(_: &File, _: u64, _: u64) {}

    /// A file that is in use cannot be replaced here anyway.
    pub(crate) fn has_record_lock(_: &File) -> bool {
        false
    }

    /// A lock here would also stop reads and writes. A file that is open cannot be taken from its
    /// user, who only loses the name.
    pub(crate) fn mark_in_use(_: &File) -> io::Result<()> {
        Ok(())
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
