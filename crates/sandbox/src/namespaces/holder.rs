//! The user namespace and the network that the commands of one run share.

#![expect(unsafe_code, reason = "namespaces are made between fork and exec, by raw system calls")]

use std::{
    ffi::CStr,
    fs::File,
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
};

use rustix::{
    fs::{CWD, Mode, OFlags, openat},
    io::{Errno, Result},
    process::{getgid, getuid},
    thread::CapabilitySet,
};

pub(super) fn checked(returned: impl Into<i64>) -> Result<()> {
    match returned.into() {
        ..0 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::INVAL)),
        _ => Ok(()),
    }
}

pub(super) fn write_setting(file: &CStr, text: &str) -> Result<()> {
    let file = openat(CWD, file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::io::write(file, text.as_bytes()).map(drop)
}

/// A user namespace and its network, which last for as long as these files are open.
pub(super) struct Namespaces {
    pub(super) user: File,
    pub(super) network: File,
    /// The capabilities that commands keep. Usually there are none.
    pub(super) kept: CapabilitySet,
}

impl Namespaces {
    /// Creates the namespaces. A process with threads cannot, so a `shell` process creates them,
    /// and waits until they have been opened.
    pub(super) fn create(mut shell: Command, folder: &Path) -> io::Result<Self> {
        // Root often works in another user's folder, such as an unpacked archive or a container's
        // volume. To write there, a command needs all users mapped, and the capability to override
        // file modes.
        let is_foreign = getuid().is_root() && rustix::fs::stat(folder)?.st_uid != 0;
        let [users, groups] =
            [getuid().as_raw(), getgid().as_raw()].map(|id| format!("{id} {id} 1"));
        let unshare = move || {
            // SAFETY: it takes no pointer.
            checked(unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNET) })?;
            let own_maps = [
                (c"/proc/self/setgroups", "deny"),
                (c"/proc/self/uid_map", &users),
                (c"/proc/self/gid_map", &groups),
            ];
            for (file, text) in own_maps.into_iter().filter(|_| !is_foreign) {
                write_setting(file, text)?;
            }
            Ok(bring_up_loopback()?)
        };
        // SAFETY: the closure only makes system calls, and allocates nothing.
        unsafe { shell.pre_exec(unshare) };
        shell
            .args(["-c", "read _"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let refused = |error| {
            if crate::shortage::is_shortage(&error) {
                error
            } else {
                io::Error::other(format!("cannot make a user namespace: {error}"))
            }
        };
        let mut holder = shell.spawn().map_err(refused)?;
        let [user, network] =
            ["user", "net"].map(|kind| File::open(format!("/proc/{}/ns/{kind}", holder.id())));
        let kept = if is_foreign {
            map_everyone(holder.id()).map(|()| CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER)
        } else {
            Ok(CapabilitySet::empty())
        };
        // Waiting closes the holder's stdin, which ends it.
        holder.wait()?;
        Ok(Self { user: user?, network: network?, kept: kept? })
    }
}

/// Maps each user and group id of this process to itself in the namespace of `process`.
fn map_everyone(process: u32) -> io::Result<()> {
    for file in ["uid_map", "gid_map"] {
        let own = std::fs::read_to_string(format!("/proc/self/{file}"))?;
        let words: Vec<_> = own.split_whitespace().collect();
        let ranges =
            words.chunks_exact(3).map(|range| format!("{0} {0} {1}\n", range[0], range[2]));
        std::fs::write(format!("/proc/{process}/{file}"), ranges.collect::<String>())?;
    }
    Ok(())
}

fn bring_up_loopback() -> Result<()> {
    // SAFETY: all zeros is a valid `ifreq`, which outlives the call that reads it.
    unsafe {
        let socket = libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0);
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        checked(libc::ioctl(socket, libc::SIOCSIFFLAGS as _, &raw const request))
    }
}
