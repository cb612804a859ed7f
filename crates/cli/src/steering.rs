//! Connects the keyboard to one run: a line steers it, and Esc stops it.

use std::{
    collections::VecDeque,
    io::{self, IsTerminal},
    path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use llm_do_project::{
    CancelHandle, RuntimeEvent,
    events::{AgentEvent, Attachment},
    runtime::SteerHandle,
};
use llm_do_tools::FileAttachments;
use llm_do_ui_display::{Keyboard, Typed, TypingLine};

use crate::{args::RunFlags, chat_command::command_in, display::is_dumb, input};

/// The lines that have been sent, and that the model has not been given.
#[derive(Clone, Default)]
pub(crate) struct Unread(Arc<Mutex<Lines>>);

#[derive(Default)]
struct Lines {
    sent: VecDeque<String>,
    /// How many of the lines the run has confirmed with an event.
    queued: usize,
}

impl Unread {
    fn lines(&self) -> MutexGuard<'_, Lines> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn observe(&self, event: &RuntimeEvent) {
        match event.agent_event() {
            Some(AgentEvent::SteeringQueued(_)) => self.lines().queued += 1,
            Some(AgentEvent::SteeringDelivered) => {
                let mut lines = self.lines();
                let delivered = std::mem::take(&mut lines.queued).min(lines.sent.len());
                lines.sent.drain(..delivered);
            }
            _ => {}
        }
    }
}

pub(crate) struct Steering {
    keyboard: Option<Keyboard>,
    pub(crate) unread: Unread,
}

impl Steering {
    /// Listens if a person is at a terminal that is this process's alone. `files` reads what a line mentions.
    pub(crate) fn listen(
        flags: &RunFlags,
        shown_in: Option<TypingLine>,
        files: FileAttachments,
        steering: SteerHandle,
        cancel: CancelHandle,
    ) -> Self {
        let unread = Unread::default();
        let is_chat = flags.input.chat;
        let is_wanted = if is_chat {
            io::stdin().is_terminal() && !is_dumb()
        } else {
            shown_in.is_some() && !flags.output.nobody_is_asked() && flags.input.control.is_none()
        };
        let sent = unread.clone();
        let tell = move |typed: Typed<'_>| match typed {
            Typed::Escape => {
                cancel.cancel();
                true
            }
            // A command is for the prompt, where it waits until the turn has ended.
            Typed::Line(line) if is_chat && command_in(line).is_some() => false,
            Typed::Line(line) => {
                let (text, files) = with_files(line.trim(), &files);
                let mut lines = sent.lines();
                let is_taken = steering.steer(text, files);
                lines.sent.extend(is_taken.then(|| line.to_owned()));
                is_taken
            }
        };
        let keyboard = (is_wanted && (is_chat || !may_share_the_terminal()))
            .then(|| Keyboard::listen(shown_in, tell));
        Self { keyboard: keyboard.flatten(), unread }
    }

    /// Puts the terminal back, and returns all that was typed and has not reached the model.
    pub(crate) fn finish(mut self) -> String {
        let draft = self.keyboard.as_mut().map(Keyboard::finish).filter(|draft| !draft.is_empty());
        self.unread.lines().sent.drain(..).chain(draft).collect::<Vec<_>>().join("\n")
    }
}

/// Whether another process may be reading the terminal. A pager later in the pipeline wants the
/// keys too, and `xargs` starts several runs at once with `/dev/null` as their input.
fn may_share_the_terminal() -> bool {
    #[cfg(unix)]
    {
        use std::os::fd::{AsFd, BorrowedFd};

        use rustix::fs::{FileType, fstat};
        let kind = |stream: BorrowedFd<'_>| {
            fstat(stream).map(|stat| FileType::from_raw_mode(stat.st_mode))
        };
        let stdin = io::stdin();
        let stdout = io::stdout();
        kind(stdout.as_fd()) == Ok(FileType::Fifo)
            || (kind(stdin.as_fd()) == Ok(FileType::CharacterDevice) && !stdin.is_terminal())
    }
    #[cfg(not(unix))]
    true
}

/// The line with the files that it mentions. For one that cannot be attached, the text says why.
fn with_files(line: &str, source: &FileAttachments) -> (String, Vec<Attachment>) {
    let mut text = line.to_owned();
    let mut files = Vec::new();
    for name in input::mentions(line, source.root()) {
        // A name that is no file of the working folder is one of the project's.
        let path = path::absolute(&name).ok().filter(|path| path.is_file());
        match source.read(&path.unwrap_or_else(|| name.clone().into()), &name) {
            Ok(file) => files.push(file),
            Err(why) => text.push_str(&format!(" ({why})")),
        }
    }
    (text, files)
}
