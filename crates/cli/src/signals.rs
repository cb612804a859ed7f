//! Signals and other outside events that end a run.

use std::{io, time::Duration};

use llm_do_project::{CancelHandle, events::CancelReason};
use tokio::sync::watch;

use crate::{exit::Exit, output::fail};

/// Agents mostly wait, and a second thread would only pass each delta back and forth. The main
/// thread writes the output.
const WORKER_THREADS: usize = 1;

/// How long a run that has been stopped may take to write its last events. It runs out only when the
/// output is a full pipe that nobody reads.
pub(crate) const GRACE: Duration = Duration::from_secs(3);

/// What Ctrl-C cancels. That is the whole command, or only the current turn in a chat.
#[derive(Clone)]
pub(crate) struct Interrupts(watch::Sender<CancelHandle>);

impl Interrupts {
    pub(crate) fn next_turn(&self) -> CancelHandle {
        let turn = CancelHandle::new();
        self.0.send_replace(turn.clone());
        turn
    }

    fn interrupt(&self) {
        self.0.borrow().cancel();
    }
}

/// Does `work` on this thread, with Ctrl-C and the like wired to the handle that it is given.
pub(crate) fn with_signals(work: impl AsyncFnOnce(CancelHandle, Interrupts) -> Exit) -> Exit {
    grow_file_table();
    let mut threads = tokio::runtime::Builder::new_multi_thread();
    let threads = match threads.worker_threads(WORKER_THREADS).enable_all().build() {
        Ok(threads) => threads,
        Err(error) => return fail(Exit::Failed, &format!("cannot start: {error}")),
    };
    let exit = threads.block_on(async {
        let cancel = CancelHandle::new();
        match watch(&cancel) {
            Ok(interrupts) => work(cancel, interrupts).await,
            Err(error) => fail(Exit::Failed, &format!("cannot watch for signals: {error}")),
        }
    });
    // A thread may be blocked on stdin for ever.
    threads.shutdown_background();
    exit
}

/// Linux doubles a process's table of open files whenever it fills up. Once the process has a second
/// thread, each doubling blocks for several milliseconds, which a run with many connections would
/// pay several times. With one thread it takes microseconds, so it is done ahead of time.
fn grow_file_table() {
    // The table keeps its size when the copy is closed. If this fails, it grows later as usual.
    #[cfg(target_os = "linux")]
    let _ = rustix::io::fcntl_dupfd_cloexec(io::stderr(), 1000);
}

/// The exit code of a stdio server. A client that closes the server's stdout has ended the session
/// normally.
pub(crate) fn exit_of_stdio_server(reason: CancelReason) -> Exit {
    if reason == CancelReason::ReaderGone { Exit::Success } else { reason.into() }
}

/// Cancels the run on Ctrl-C, SIGTERM, SIGQUIT and SIGHUP, and when stdout's reader leaves.
fn watch(cancel: &CancelHandle) -> io::Result<Interrupts> {
    let interrupts = Interrupts(watch::Sender::new(cancel.clone()));
    platform::watch(cancel, interrupts.clone())?;
    #[cfg(unix)]
    platform::watch_stdout(cancel.clone())?;
    let cancel = cancel.clone();
    tokio::spawn(async move {
        let reason = cancel.cancelled().await;
        tokio::time::sleep(GRACE).await;
        llm_do_ui_display::restore_terminal();
        std::process::exit(Exit::from(reason) as i32);
    });
    Ok(interrupts)
}

/// Cancels once the parent process has ended. The end of stdin usually says so first, but a fork of
/// the parent may keep that open.
pub(crate) fn end_with_parent(cancel: &CancelHandle) {
    #[cfg(not(unix))]
    let _ = cancel;
    #[cfg(unix)]
    {
        const LOOK_EVERY: Duration = Duration::from_millis(250);
        let (parent, cancel) = (rustix::process::getppid(), cancel.clone());
        tokio::spawn(async move {
            while rustix::process::getppid() == parent {
                tokio::time::sleep(LOOK_EVERY).await;
            }
            cancel.cancel_because(CancelReason::ReaderGone);
        });
    }
}

/// Two futures: one for the first Ctrl-C, SIGTERM or SIGHUP, and one for a Ctrl-C after it.
pub(crate) fn two_requests_to_end() -> io::Result<(impl Future, impl Future)> {
    let first = CancelHandle::new();
    let second = CancelHandle::new();
    let interrupts = Interrupts(watch::Sender::new(first.clone()));
    platform::watch(&first, interrupts.clone())?;
    let next = second.clone();
    let first = async move {
        first.cancelled().await;
        interrupts.0.send_replace(next)
    };
    Ok((first, async move { second.cancelled().await }))
}

/// Raises the limit on open files. Each run of a server holds two sockets and a journal, and the
/// usual soft limit is 1,024.
pub(crate) fn allow_many_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        const ENOUGH: u64 = 65_536;
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = maximum.unwrap_or(ENOUGH).min(ENOUGH);
        // If the limit cannot be raised, a run that cannot open a file reports that.
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: current.map(|current| current.max(wanted)), maximum },
        );
    }
}

#[cfg(unix)]
mod platform {
    use llm_do_project::events::CancelReason;
    use rustix::{
        event::{PollFd, PollFlags, poll},
        fs::{FileType, fstat},
    };
    use tokio::signal::unix::{SignalKind, signal};

    use super::{CancelHandle, Interrupts, io};

    pub(super) fn watch(cancel: &CancelHandle, interrupts: Interrupts) -> io::Result<()> {
        let mut ctrl_c = signal(SignalKind::interrupt())?;
        tokio::spawn(async move {
            while ctrl_c.recv().await.is_some() {
                interrupts.interrupt();
            }
        });
        // Commands and servers have sessions of their own, so a closed terminal does not reach them.
        let hang_up = (!ignores_hang_up()).then_some(SignalKind::hangup());
        for kind in hang_up.into_iter().chain([SignalKind::terminate(), SignalKind::quit()]) {
            let mut signals = signal(kind)?;
            let cancel = cancel.clone();
            tokio::spawn(async move {
                if signals.recv().await.is_some() {
                    cancel.cancel_because(CancelReason::Terminated);
                }
            });
        }
        Ok(())
    }

    /// Whether SIGHUP is ignored, as it is under `nohup`. That choice must be kept.
    #[expect(unsafe_code, reason = "no safe API tells what a signal is set to do")]
    fn ignores_hang_up() -> bool {
        // SAFETY: all zeros is a valid `sigaction`, and with no new action given the call only fills it in.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        }
    }

    /// Cancels the run when stdout's reader leaves. A failed write would show that too, but the
    /// next write may be minutes away.
    pub(super) fn watch_stdout(cancel: CancelHandle) -> io::Result<()> {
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
    use super::{CancelHandle, Interrupts, io};

    pub(super) fn watch(_: &CancelHandle, interrupts: Interrupts) -> io::Result<()> {
        tokio::spawn(async move {
            while tokio::signal::ctrl_c().await.is_ok() {
                interrupts.interrupt();
            }
        });
        Ok(())
    }
}

/// Does the work of a command that serves many runs at once.
pub(crate) fn on_all_cores(work: impl Future<Output = Result<(), String>>) -> Result<(), String> {
    let threads = tokio::runtime::Builder::new_multi_thread().enable_all().build();
    let threads = threads.map_err(|error| format!("cannot start: {error}"))?;
    let done = threads.block_on(work);
    threads.shutdown_background();
    done
}
