//! Everything outside the process that ends a run.

use std::{io, time::Duration};

use llm_do_project::{CancelHandle, events::CancelReason};

use crate::exit::Exit;

/// How long a cancelled run may take to say its last words. It runs out only when the output is a
/// full pipe that nobody reads.
const GRACE: Duration = Duration::from_secs(3);

/// Cancels the run on Ctrl-C, SIGTERM and SIGHUP, and when stdout's reader leaves.
pub(crate) fn watch(cancel: &CancelHandle) -> io::Result<()> {
    platform::watch(cancel)?;
    let cancel = cancel.clone();
    tokio::spawn(async move {
        let reason = cancel.cancelled().await;
        tokio::time::sleep(GRACE).await;
        std::process::exit(Exit::from(reason) as i32);
    });
    Ok(())
}

#[cfg(unix)]
mod platform {
    use rustix::{
        event::{PollFd, PollFlags, poll},
        fs::{FileType, fstat},
    };
    use tokio::signal::unix::{SignalKind, signal};

    use super::{CancelHandle, CancelReason, io};

    pub(super) fn watch(cancel: &CancelHandle) -> io::Result<()> {
        let asked = [
            (SignalKind::interrupt(), CancelReason::Requested),
            (SignalKind::terminate(), CancelReason::Terminated),
        ];
        // Commands and servers have sessions of their own, so a closed terminal does not reach them.
        let hang_up =
            (!ignores_hang_up()).then_some((SignalKind::hangup(), CancelReason::Terminated));
        for (kind, reason) in asked.into_iter().chain(hang_up) {
            let (mut signals, cancel) = (signal(kind)?, cancel.clone());
            tokio::spawn(async move {
                if signals.recv().await.is_some() {
                    cancel.cancel_because(reason);
                }
            });
        }
        watch_stdout(cancel.clone())
    }

    /// As under `nohup`, whose choice must stand.
    #[expect(unsafe_code, reason = "no safe API tells what a signal is set to do")]
    fn ignores_hang_up() -> bool {
        // SAFETY: all zeros is a valid `sigaction`, and with no new action given the call only fills it in.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        }
    }

    /// A failed write would tell too, but the next write may be minutes away.
    fn watch_stdout(cancel: CancelHandle) -> io::Result<()> {
        let kind = fstat(io::stdout()).map(|stat| FileType::from_raw_mode(stat.st_mode));
        if !matches!(kind, Ok(FileType::Fifo | FileType::Socket)) {
            return Ok(());
        }
        let wait = move || {
            let stdout = io::stdout();
            // Errors and hang-ups are reported without being asked for.
            let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
            let polled = rustix::io::retry_on_intr(|| poll(&mut watched, None));
            if polled.is_ok() && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP) {
                cancel.cancel_because(CancelReason::ReaderGone);
            }
        };
        std::thread::Builder::new().spawn(wait).map(drop)
    }
}

#[cfg(not(unix))]
mod platform {
    use super::{CancelHandle, CancelReason, io};

    pub(super) fn watch(cancel: &CancelHandle) -> io::Result<()> {
        let cancel = cancel.clone();
        tokio::spawn(async move {
            if tokio::signal::ctrl_c().await.is_ok() {
                cancel.cancel_because(CancelReason::Requested);
            }
        });
        Ok(())
    }
}
