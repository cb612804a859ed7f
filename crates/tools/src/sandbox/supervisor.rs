//! The thread beside one sandboxed command. It notes the paths that the command changes, and ends a
//! command that passes its limits.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    net::Shutdown,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::{Path, PathBuf},
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use llm_do_worktree::{Touched, Trace};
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
    usage::Excess,
};
use crate::boundary::real;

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
    pub(super) excess: Option<Excess>,
}

pub(super) struct Supervisor {
    socket: Arc<UnixStream>,
    /// Where the command sends its [`Report`]s. It stays open, so that only a shutdown ends the thread.
    pub(super) commands_end: Arc<UnixStream>,
    thread: Option<JoinHandle<Seen>>,
}

impl Supervisor {
    pub(super) fn start(
        root: &Path,
        limits: CommandLimits,
        trace: Option<Arc<Trace>>,
    ) -> io::Result<Self> {
        let (socket, commands_end) = UnixStream::pair()?;
        let socket = Arc::new(socket);
        let watch = Watch {
            root: root.to_owned(),
            socket: socket.clone(),
            limits,
            trace,
            first: None,
            listener: None,
            seen: Seen::default(),
        };
        let thread = thread::Builder::new().name("sandbox".into()).spawn(|| watch.run())?;
        Ok(Self { socket, commands_end: Arc::new(commands_end), thread: Some(thread) })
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
    root: PathBuf,
    socket: Arc<UnixStream>,
    limits: CommandLimits,
    trace: Option<Arc<Trace>>,
    first: Option<Pid>,
    listener: Option<OwnedFd>,
    seen: Seen,
}

impl Watch {
    fn run(mut self) -> Seen {
        let mut measured_at = Instant::now();
        let timeout = Timespec { tv_sec: 0, tv_nsec: MEASURE_EVERY.subsec_nanos().into() };
        loop {
            let listener =
                self.listener.as_ref().map(|listener| PollFd::new(listener, PollFlags::IN));
            let mut waiting: Vec<_> =
                [PollFd::new(&*self.socket, PollFlags::IN)].into_iter().chain(listener).collect();
            let _ = poll(&mut waiting, Some(&timeout));
            let [of_socket, of_listener] =
                [0, 1].map(|at| waiting.get(at).map_or(PollFlags::empty(), PollFd::revents));
            if of_listener.contains(PollFlags::IN) {
                self.note_call();
            } else if !of_listener.is_empty() {
                self.listener = None;
            }
            if !of_socket.is_empty() && !self.take_report() {
                return self.seen;
            }
            if measured_at.elapsed() >= MEASURE_EVERY {
                self.measure();
                measured_at = Instant::now();
            }
        }
    }

    /// Returns whether there was one.
    fn take_report(&mut self) -> bool {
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
                self.listener = files.next().inspect(file_calls::ask_for_quick_turns);
            }
            (None, _) => self.set_incomplete(),
        }
        true
    }

    fn set_incomplete(&mut self) {
        self.seen.touched.set_incomplete();
        if let Some(trace) = &self.trace {
            trace.set_incomplete();
        }
    }

    fn note_call(&mut self) {
        let Some(call) = self.listener.as_ref().and_then(Paused::receive) else { return };
        let (paths, is_tree) = match call.paths() {
            Ok(found) => found,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                drop(call);
                return self.set_incomplete();
            }
            // The process has gone, or has made a call that fails.
            Err(_) => return,
        };
        // These lead to what llm-do itself has open.
        let is_own = |path: &&PathBuf| path.starts_with("/dev") || path.starts_with("/proc");
        for path in paths.iter().filter(|path| path.starts_with(&self.root) || !is_own(path)) {
            // Some calls change a link, and others what it leads to.
            let itself =
                path.parent().zip(path.file_name()).map(|(folder, name)| real(folder).join(name));
            let target =
                itself.as_ref().is_none_or(|itself| itself.is_symlink()).then(|| real(path));
            for path in
                itself.iter().chain(&target).filter_map(|path| path.strip_prefix(&self.root).ok())
            {
                self.seen.touched.add(path, is_tree);
                if let Some(trace) = &self.trace {
                    trace.touch(path, is_tree);
                }
            }
        }
    }

    fn measure(&mut self) {
        if let Some(trace) = &self.trace {
            trace.mark_alive();
        }
        let Some(first) = self.first.filter(|_| self.seen.excess.is_none()) else { return };
        // Before the command has changed its root, and once its id is another process's, this is
        // the machine's own `/proc`. The sandbox's has no entry for llm-do.
        let proc = PathBuf::from(format!("/proc/{}/root/proc", first.as_raw_pid()));
        if proc.join("self").read_link().is_ok() {
            return;
        }
        self.seen.excess = self.limits.excess(&proc);
        if self.seen.excess.is_some() {
            let _ = kill_process(first, Signal::KILL);
        }
    }
}
