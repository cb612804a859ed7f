//! The system calls that change files. The kernel pauses a command at each, so that llm-do learns which
//! paths the command changes, and can tell those from what others change meanwhile.
//!
//! The mounts are what confines a command, and not this. A change that is missed here is still
//! on record, only not as the command's for certain.

#![expect(unsafe_code, reason = "seccomp's notifications have no safe interface")]

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::File,
    io,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::FileExt},
    },
    path::{Path, PathBuf},
};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use crate::paths::follow_links_by;

/// Where a call has a path: the places of its folder's descriptor and of its text, among the arguments.
#[derive(Clone, Copy)]
struct PathAt {
    folder: Option<usize>,
    text: Option<usize>,
}

const fn plain(text: usize) -> PathAt {
    PathAt { folder: None, text: Some(text) }
}

const fn under(folder: usize) -> PathAt {
    PathAt { folder: Some(folder), text: Some(folder + 1) }
}

#[derive(Clone, Copy)]
enum Effect {
    Changes(PathAt),
    /// It changes the file only if the flags at this place say so.
    Opens(PathAt, u8),
    Moves(PathAt, PathAt),
}

/// The C library has no name for it on every architecture.
const SYS_FCHMODAT2: libc::c_long = 452;
const WRITING_FLAGS: [libc::c_int; 4] =
    [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC];

const CALLS: &[(libc::c_long, Effect)] = &[
    (libc::SYS_openat, Effect::Opens(under(0), 2)),
    (libc::SYS_openat2, Effect::Changes(under(0))),
    (libc::SYS_truncate, Effect::Changes(plain(0))),
    (libc::SYS_mkdirat, Effect::Changes(under(0))),
    (libc::SYS_mknodat, Effect::Changes(under(0))),
    (libc::SYS_unlinkat, Effect::Changes(under(0))),
    (libc::SYS_fchmod, Effect::Changes(PathAt { folder: Some(0), text: None })),
    (libc::SYS_pwrite64, Effect::Changes(PathAt { folder: Some(0), text: None })),
    (libc::SYS_ftruncate, Effect::Changes(PathAt { folder: Some(0), text: None })),
    (libc::SYS_fchmodat, Effect::Changes(under(0))),
    (SYS_FCHMODAT2, Effect::Changes(under(0))),
    (libc::SYS_symlinkat, Effect::Changes(under(1))),
    (libc::SYS_linkat, Effect::Changes(under(2))),
    (libc::SYS_renameat2, Effect::Moves(under(0), under(2))),
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    (SYS_RENAMEAT, Effect::Moves(under(0), under(2))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Effect::Opens(plain(0), 1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, Effect::Changes(plain(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, Effect::Changes(plain(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, Effect::Changes(plain(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rmdir, Effect::Changes(plain(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, Effect::Changes(plain(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Effect::Changes(plain(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, Effect::Changes(plain(1))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, Effect::Changes(plain(1))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, Effect::Moves(plain(0), plain(1))),
];
#[cfg(target_arch = "x86_64")]
const SYS_RENAMEAT: libc::c_long = libc::SYS_renameat;
#[cfg(target_arch = "aarch64")]
const SYS_RENAMEAT: libc::c_long = 38;

/// The filter that pauses a process at each of the calls.
pub(super) fn filter() -> io::Result<BpfProgram> {
    let compile = || -> Result<BpfProgram, BackendError> {
        let mut rules = BTreeMap::new();
        for &(call, effect) in CALLS {
            let mut cases = Vec::new();
            if let Effect::Opens(_, flags) = effect {
                for flag in WRITING_FLAGS.map(|flag| flag as u64) {
                    let has_flag = SeccompCmpOp::MaskedEq(flag);
                    let condition =
                        SeccompCondition::new(flags, SeccompCmpArgLen::Dword, has_flag, flag)?;
                    cases.push(SeccompRule::new(vec![condition])?);
                }
            }
            rules.insert(call, cases);
        }
        let architecture = std::env::consts::ARCH.try_into()?;
        SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Trace(0), architecture)?
            .try_into()
    };
    // The library has no action for a notification, so another one stands in for it until here.
    let mut program = compile().map_err(io::Error::other)?;
    let is_return = |code: u16| u32::from(code) == libc::BPF_RET | libc::BPF_K;
    for step in
        program.iter_mut().filter(|it| is_return(it.code) && it.k == libc::SECCOMP_RET_TRACE)
    {
        step.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    Ok(program)
}

/// Puts this process under `filter`, and returns where its calls are reported. `None` if the kernel
/// refuses, as it does under a container's own listener. It allocates nothing.
pub(super) fn install(filter: &BpfProgram) -> Option<OwnedFd> {
    let program =
        libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
    // From Linux 5.19, a signal need not interrupt a call that is being looked at.
    [libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0].into_iter().find_map(|flag| {
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | flag;
        // SAFETY: the program outlives the call, which only reads it, and returns a new descriptor.
        unsafe {
            let listener = libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &raw const program,
            );
            (listener >= 0).then(|| OwnedFd::from_raw_fd(listener as i32))
        }
    })
}

/// Has the kernel switch straight between the command and the listener's thread, from Linux 6.6.
pub(super) fn ask_for_quick_turns(listener: &OwnedFd) {
    const SYNC_WAKE_UP: libc::c_ulong = 1;
    // SAFETY: this request takes a number, and no pointer.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
}

/// A call at which a process is paused. It goes on when this is dropped.
pub(super) struct Paused<'a> {
    listener: &'a OwnedFd,
    call: libc::seccomp_notif,
    is_refused: bool,
}

impl<'a> Paused<'a> {
    /// The next call. `None` if its process has been killed meanwhile.
    pub(super) fn receive(listener: &'a OwnedFd) -> Option<Self> {
        // SAFETY: all zeros is a valid notification, which the kernel requires and then fills in.
        unsafe {
            let mut call: libc::seccomp_notif = std::mem::zeroed();
            let done =
                libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call);
            (done == 0).then(|| Self { listener, call, is_refused: false })
        }
    }

    /// The real paths that the call changes, and whether it changes all that is under them.
    pub(super) fn paths(&self) -> io::Result<(Vec<PathBuf>, bool)> {
        let number = libc::c_long::from(self.call.data.nr);
        match self.effect() {
            _ if number == libc::SYS_openat2 && !self.opens_to_write()? => Ok((Vec::new(), false)),
            Some(Effect::Changes(at) | Effect::Opens(at, _)) => Ok((self.real_paths(at)?, false)),
            Some(Effect::Moves(from, to)) => {
                Ok(([self.real_paths(from)?, self.real_paths(to)?].concat(), true))
            }
            None => Ok((Vec::new(), false)),
        }
    }

    fn effect(&self) -> Option<Effect> {
        let number = libc::c_long::from(self.call.data.nr);
        CALLS.iter().find(|(call, _)| *call == number).map(|&(_, effect)| effect)
    }

    /// Whether the call opens a file as SQLite does, which is for writing even if it only reads. Its
    /// writes are calls of `pwrite`.
    pub(super) fn may_only_read(&self) -> bool {
        let Some(Effect::Opens(_, flags)) = self.effect() else { return false };
        let telling = libc::O_RDWR | libc::O_NOFOLLOW | libc::O_TRUNC | libc::O_APPEND;
        self.call.data.args[usize::from(flags)] as libc::c_int & telling
            == libc::O_RDWR | libc::O_NOFOLLOW
    }

    /// Makes the call fail.
    pub(super) fn refuse(mut self) {
        self.is_refused = true;
    }

    /// Some calls change a link, and others what it leads to, so a link gives both.
    fn real_paths(&self, at: PathAt) -> io::Result<Vec<PathBuf>> {
        let path = self.path(at)?;
        // The kernel gives an open file's real path. What is under `/proc` is another thing out here.
        if at.text.is_none() || path.starts_with("/proc") {
            return Ok(vec![path.components().collect()]);
        }
        let root = PathBuf::from(format!("/proc/{}/root", self.call.pid));
        let read_link = |path: &Path| root.join(path.strip_prefix("/").ok()?).read_link().ok();
        let real = |path: &Path| follow_links_by(PathBuf::new(), path, read_link);
        let itself = path
            .parent()
            .and_then(real)
            .zip(path.file_name())
            .map(|(folder, name)| folder.join(name));
        let target =
            itself.as_deref().is_none_or(|itself| read_link(itself).is_some()).then(|| real(&path));
        Ok(itself.into_iter().chain(target.flatten()).collect())
    }

    /// `openat2` has its flags in memory, where a filter cannot see them.
    fn opens_to_write(&self) -> io::Result<bool> {
        let mut flags = [0; 8];
        self.read_memory(2, &mut flags)?;
        Ok(WRITING_FLAGS.iter().any(|&flag| u64::from_ne_bytes(flags) & flag as u64 != 0))
    }

    fn read_memory(&self, argument: usize, bytes: &mut [u8]) -> io::Result<usize> {
        File::open(format!("/proc/{}/mem", self.call.pid))?
            .read_at(bytes, self.call.data.args[argument])
    }

    fn path(&self, at: PathAt) -> io::Result<PathBuf> {
        let mut text = [0; libc::PATH_MAX as usize];
        if let Some(argument) = at.text {
            self.read_memory(argument, &mut text)?;
        }
        let path = PathBuf::from(OsStr::from_bytes(
            text.split(|&byte| byte == 0).next().unwrap_or_default(),
        ));
        if path.is_absolute() {
            return Ok(path);
        }
        let folder = match at.folder.map(|argument| self.call.data.args[argument] as i32) {
            None | Some(libc::AT_FDCWD) => format!("/proc/{}/cwd", self.call.pid),
            Some(descriptor) => format!("/proc/{}/fd/{descriptor}", self.call.pid),
        };
        Ok(std::fs::read_link(folder)?.join(path))
    }
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        let goes_on = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let (error, flags) = if self.is_refused { (-libc::EROFS, 0) } else { (0, goes_on) };
        let reply = libc::seccomp_notif_resp { id: self.call.id, val: 0, error, flags };
        // SAFETY: the reply outlives the call, which only reads it.
        unsafe {
            libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const reply)
        };
    }
}
