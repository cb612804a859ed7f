//! The thread beside one sandboxed command. It notes the paths that the command changes, and ends a
//! command that passes its limits, or for which a file is no longer guarded.

use std::{
    fmt,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    net::Shutdown,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{fs::MetadataExt, net::UnixStream},
    },
    path::PathBuf,
    sync::{Arc, OnceLock},
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use llm_do_worktree::{Touched, Trace, database_of};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
    },
    process::{Pid, Signal, kill_process},
};

use super::{
    CommandLimits,
    file_calls::{self, Paused},
    own_secrets::OwnSecrets,
    usage::Excess,
};

const MEASURE_EVERY: Duration = Duration::from_millis(100);

/// What a command that is starting tells its supervisor.
pub(super) enum Report<'a> {
    /// The id of its first process, whose end is the end of all the others.
    Started(Pid),
    /// It is confined. This is where its calls are reported, if they are.
    Confined(Option<BorrowedFd<'a>>),
}

impl Report<'_> {
    /// It allocates nothing.
    pub(super) fn send(&self, socket: &UnixStream) -> rustix::io::Result<()> {
        let (number, listener) = match self {
            Self::Started(process) => (process.as_raw_pid(), &[][..]),
            Self::Confined(listener) => (0, listener.as_slice()),
        };
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extra = SendAncillaryBuffer::new(&mut space);
        if !listener.is_empty() {
            extra.push(SendAncillaryMessage::ScmRights(listener));
        }
        sendmsg(socket, &[IoSlice::new(&number.to_ne_bytes())], &mut extra, SendFlags::NOSIGNAL)
            .map(drop)
    }
}

/// What a supervisor has seen of its command.
#[derive(Default)]
pub(super) struct Seen {
    pub(super) touched: Touched,
    pub(super) ending: Option<Ending>,
}

/// Why a command was ended.
pub(super) enum Ending {
    Excess(Excess),
    /// A mount is on a file and not on its name. So a file that someone puts in a guarded one's
    /// place, as an editor does when it saves, has no guard.
    Unguarded(PathBuf),
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Excess(excess) => excess.fmt(f),
            Self::Unguarded(path) => write!(
                f,
                "the command was ended, since {} was replaced or made while it ran, and the sandbox could not guard it; start it again",
                path.display()
            ),
        }
    }
}

/// A path that a mount guards, and the file that was there.
pub(super) struct Guarded {
    path: PathBuf,
    file: Option<(u64, Option<SystemTime>)>,
}

impl Guarded {
    pub(super) fn at(path: PathBuf) -> Self {
        let file = path.symlink_metadata().ok().map(|found| (found.ino(), found.created().ok()));
        Self { path, file }
    }

    fn is_replaced(&self) -> bool {
        let now = Self::at(self.path.clone()).file;
        now.is_some() && now != self.file
    }
}

/// What a supervisor is to watch.
#[derive(Default)]
pub(super) struct Duties {
    pub(super) root: PathBuf,
    pub(super) limits: CommandLimits,
    pub(super) trace: Option<Arc<Trace>>,
    pub(super) own_secrets: Arc<OwnSecrets>,
    /// What the command may not read.
    pub(super) covered: Vec<Guarded>,
    /// What it may not change, since that could not be undone.
    pub(super) beyond_undo: Vec<Guarded>,
}

pub(super) struct Supervisor {
    socket: Arc<UnixStream>,
    /// Where the command sends its [`Report`]s. It stays open, so that only a shutdown ends the thread.
    pub(super) commands_end: Arc<UnixStream>,
    /// A file that the command must not go on with.
    pub(super) unguarded: Arc<OnceLock<PathBuf>>,
    thread: Option<JoinHandle<Seen>>,
}

impl Supervisor {
    pub(super) fn start(duties: Duties) -> io::Result<Self> {
        let (socket, commands_end) = UnixStream::pair()?;
        let (socket, unguarded) = (Arc::new(socket), Arc::<OnceLock<PathBuf>>::default());
        let watch = Watch {
            duties,
            socket: socket.clone(),
            unguarded: unguarded.clone(),
            first: None,
            seen: Seen::default(),
        };
        let thread = thread::Builder::new().name("sandbox".into()).spawn(|| watch.run())?;
        Ok(Self { socket, commands_end: Arc::new(commands_end), unguarded, thread: Some(thread) })
    }

    /// To be called once the command has ended.
    pub(super) fn finish(&mut self) -> Seen {
        let _ = self.socket.shutdown(Shutdown::Both);
        self.thread.take().and_then(|thread| thread.join().ok()).unwrap_or_default()
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.finish();
    }
}

struct Watch {
    duties: Duties,
    socket: Arc<UnixStream>,
    unguarded: Arc<OnceLock<PathBuf>>,
    first: Option<Pid>,
    seen: Seen,
}

impl Watch {
    fn run(mut self) -> Seen {
        let (mut measured_at, mut listener) = (Instant::now(), None::<OwnedFd>);
        let timeout = Timespec { tv_sec: 0, tv_nsec: MEASURE_EVERY.subsec_nanos().into() };
        loop {
            let calls = listener.as_ref().map(|listener| PollFd::new(listener, PollFlags::IN));
            let mut waiting: Vec<_> =
                [PollFd::new(&*self.socket, PollFlags::IN)].into_iter().chain(calls).collect();
            let _ = poll(&mut waiting, Some(&timeout));
            let [of_socket, of_listener] =
                [0, 1].map(|at| waiting.get(at).map_or(PollFlags::empty(), PollFd::revents));
            if of_listener.contains(PollFlags::IN) {
                if let Some(call) = listener.as_ref().and_then(Paused::receive) {
                    self.note_call(call);
                }
            } else if !of_listener.is_empty() {
                listener = None;
            }
            if !of_socket.is_empty() && !self.take_report(&mut listener) {
                return self.seen;
            }
            if measured_at.elapsed() >= MEASURE_EVERY {
                self.measure();
                measured_at = Instant::now();
            }
        }
    }

    /// Returns whether there was one.
    fn take_report(&mut self, listener: &mut Option<OwnedFd>) -> bool {
        let (mut number, mut space) =
            ([0; 4], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut extra = RecvAncillaryBuffer::new(&mut space);
        let received = recvmsg(
            self.socket.as_fd(),
            &mut [IoSliceMut::new(&mut number)],
            &mut extra,
            RecvFlags::CMSG_CLOEXEC,
        );
        if !received.is_ok_and(|message| message.bytes == number.len()) {
            return false;
        }
        match (Pid::from_raw(i32::from_ne_bytes(number)), extra.drain().next()) {
            (Some(first), _) => self.first = Some(first),
            (None, Some(RecvAncillaryMessage::ScmRights(mut files))) => {
                *listener = files.next().inspect(file_calls::ask_for_quick_turns);
            }
            (None, _) => self.set_incomplete(),
        }
        true
    }

    fn set_incomplete(&mut self) {
        self.seen.touched.set_incomplete();
        if let Some(trace) = &self.duties.trace {
            trace.set_incomplete();
        }
    }

    fn note_call(&mut self, call: Paused<'_>) {
        let (paths, is_tree) = match call.paths() {
            Ok(found) => found,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return self.set_incomplete();
            }
            // The process has gone, or has made a call that fails.
            Err(_) => return,
        };
        for whole in paths {
            let Ok(path) = whole.strip_prefix(&self.duties.root) else { continue };
            if call.may_only_read() && database_of(&whole).is_some() && whole.exists() {
                continue;
            }
            let mut guards =
                self.duties.beyond_undo.iter().filter(|guard| whole.starts_with(&guard.path));
            if guards.any(Guarded::is_replaced) {
                self.end(Ending::Unguarded(whole));
                return call.refuse();
            }
            self.duties.own_secrets.touch(&whole);
            self.seen.touched.add(path, is_tree);
            if let Some(trace) = &self.duties.trace {
                trace.touch(path, is_tree);
            }
        }
    }

    /// The sandbox's own `/proc`, for as long as the command runs.
    fn proc(&self) -> Option<PathBuf> {
        let proc = PathBuf::from(format!("/proc/{}/root/proc", self.first?.as_raw_pid()));
        // Before the command has changed its root, and once its id is another process's, this is
        // the machine's own `/proc`. The sandbox's has no entry for llm-do.
        (proc.is_dir() && proc.join("self").read_link().is_err()).then_some(proc)
    }

    fn end(&mut self, ending: Ending) {
        if let Some(first) =
            self.first.filter(|_| self.seen.ending.is_none() && self.proc().is_some())
        {
            let _ = kill_process(first, Signal::KILL);
            self.seen.ending = Some(ending);
        }
    }

    fn measure(&mut self) {
        if let Some(trace) = &self.duties.trace {
            trace.mark_alive();
        }
        let Some(proc) = self.proc() else { return };
        let replaced =
            self.duties.covered.iter().find(|guard| guard.is_replaced()).map(|guard| &guard.path);
        let unguarded = replaced.or(self.unguarded.get()).cloned().map(Ending::Unguarded);
        if let Some(ending) =
            unguarded.or_else(|| self.duties.limits.excess(&proc).map(Ending::Excess))
        {
            self.end(ending);
        }
    }
}
