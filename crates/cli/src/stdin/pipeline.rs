//! Finds out who is at the other end of stdin: a command of a pipeline, whose text is meant for
//! this run, or only a parent that has left a pipe open.

/// Whether stdin has yet to reach its end. Where that cannot be told, it is taken to be so.
pub(super) fn is_open() -> bool {
    #[cfg(unix)]
    {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        let stdin = std::io::stdin();
        let mut watched = [PollFd::new(&stdin, PollFlags::IN)];
        // A file, and a pipe with no writer, are always ready.
        poll(&mut watched, Some(&Timespec::default())) != Ok(1)
    }
    #[cfg(not(unix))]
    true
}

/// Whether another command of a pipeline is known to hold stdin's other end.
pub(super) fn can_still_write() -> bool {
    #[cfg(target_os = "linux")]
    {
        super::linux::can_still_write()
    }
    // A shell with job control makes a pipeline's first command the leader of its process group.
    #[cfg(all(unix, not(target_os = "linux")))]
    {
        use rustix::process::{getpgid, getpgrp, getpid, getppid};
        getpgrp() != getpid() && getpgid(getppid()).is_ok_and(|parents| parents != getpgrp())
    }
    #[cfg(not(unix))]
    false
}
