//! Has the kernel say which paths of a folder have changed, so that the others need no look.

use std::path::PathBuf;

#[cfg(target_os = "linux")]
pub(crate) use self::linux::Watcher;
#[cfg(not(target_os = "linux"))]
pub(crate) use self::other::Watcher;

/// A path that may have changed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Suspect {
    pub(crate) path: PathBuf,
    /// It may be another file or folder than before, even if its metadata is the same.
    pub(crate) is_replaced: bool,
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{
        collections::{BTreeSet, HashMap},
        ffi::OsStr,
        mem::MaybeUninit,
        os::{fd::OwnedFd, unix::ffi::OsStrExt},
        path::{Path, PathBuf},
    };

    use rustix::{
        fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
        io::Errno,
    };

    use super::Suspect;

    /// The file systems that only this machine can change: ext4, XFS, Btrfs, F2FS, ZFS, tmpfs and
    /// overlays. The kernel hears nothing of a change that reaches a shared one from elsewhere.
    const LOCAL: [u32; 7] =
        [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x2fc1_2fc1, 0x0102_1994, 0x794c_7630];

    pub(crate) struct Watcher {
        queue: OwnedFd,
        folders: HashMap<i32, PathBuf>,
    }

    impl Watcher {
        pub(crate) fn start() -> Option<Self> {
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            Some(Self { queue, folders: HashMap::new() })
        }

        /// Watches `folder`, which is relative to `root`. After `false`, the watcher is of no use.
        pub(crate) fn add(&mut self, root: &Path, folder: &Path) -> bool {
            let events = WatchFlags::CREATE
                | WatchFlags::DELETE
                | WatchFlags::MODIFY
                | WatchFlags::ATTRIB
                | WatchFlags::CLOSE_WRITE
                | WatchFlags::MOVE
                | WatchFlags::ONLYDIR
                | WatchFlags::DONT_FOLLOW;
            let path = root.join(folder);
            let is_shared = rustix::fs::statfs(&path)
                .is_ok_and(|system| !LOCAL.contains(&(system.f_type as u32)));
            match inotify::add_watch(&self.queue, &path, events) {
                Ok(watch) => {
                    self.folders.insert(watch, folder.to_owned());
                    !is_shared
                }
                // Its parent reports that it has gone.
                Err(error) => matches!(error, Errno::NOENT | Errno::NOTDIR),
            }
        }

        /// The paths with an event since the last call. `None` if events were lost.
        pub(crate) fn suspects(&mut self) -> Option<BTreeSet<Suspect>> {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut events = inotify::Reader::new(&self.queue, &mut buffer);
            let mut suspects = BTreeSet::new();
            loop {
                let event = match events.next() {
                    Ok(event) => event,
                    Err(Errno::AGAIN) => return Some(suspects),
                    Err(_) => return None,
                };
                let kinds = event.events();
                if kinds.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT) {
                    return None;
                }
                if kinds.contains(ReadFlags::IGNORED) {
                    self.folders.remove(&event.wd());
                }
                if let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) {
                    suspects.insert(Suspect {
                        path: folder.join(OsStr::from_bytes(name.to_bytes())),
                        is_replaced: kinds.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO),
                    });
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod other {
    use std::{collections::BTreeSet, path::Path};

    use super::Suspect;

    pub(crate) enum Watcher {}

    impl Watcher {
        pub(crate) fn start() -> Option<Self> {
            None
        }

        pub(crate) fn add(&mut self, _: &Path, _: &Path) -> bool {
            match *self {}
        }

        pub(crate) fn suspects(&mut self) -> Option<BTreeSet<Suspect>> {
            match *self {}
        }
    }
}
