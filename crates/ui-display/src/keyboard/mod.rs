//! Reads what a person types during a run, and passes each line to the caller.

pub(crate) mod keys;
pub(crate) mod tty;

use std::{
    io::{self, PipeReader, PipeWriter},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use rustyline::completion::{FilenameCompleter, longest_common_prefix};

use self::{
    keys::{Key, Keys},
    tty::Tty,
};
use crate::{editor::ends_in_mention, rich::TypingLine};

/// What the person has done.
pub enum Typed<'a> {
    /// Ended a line with Enter.
    Line(&'a str),
    /// Pressed Esc.
    Escape,
}

/// Reads the terminal's keys until it is finished or dropped.
pub struct Keyboard {
    thread: Option<JoinHandle<String>>,
    is_done: Arc<AtomicBool>,
    /// Closing it wakes the thread.
    wake: Option<PipeWriter>,
}

struct Listener<F> {
    tty: Tty,
    keys: Keys,
    line: String,
    /// Where the line is drawn. Without one it is echoed.
    shown_in: Option<TypingLine>,
    tell: F,
}

impl Keyboard {
    /// Starts listening. Returns `None` if there is no terminal, or another program is reading it.
    /// `tell` returns whether it has accepted a line. A line that it has not accepted stays in the
    /// editor.
    pub fn listen(
        shown_in: Option<TypingLine>,
        tell: impl FnMut(Typed<'_>) -> bool + Send + 'static,
    ) -> Option<Self> {
        let (mut tty, (woken, wake)) = (Tty::open()?, io::pipe().ok()?);
        if !tty.enter_key_mode() {
            return None;
        }
        let listener = Listener { tty, keys: Keys::default(), line: String::new(), shown_in, tell };
        let is_done = Arc::<AtomicBool>::default();
        let seen = is_done.clone();
        let thread = thread::Builder::new().spawn(move || listener.run(&seen, &woken)).ok()?;
        Some(Self { thread: Some(thread), is_done, wake: Some(wake) })
    }

    /// Puts the terminal back, and returns what was typed and not taken.
    pub fn finish(&mut self) -> String {
        self.is_done.store(true, Ordering::SeqCst);
        self.wake = None;
        self.thread.take().and_then(|thread| thread.join().ok()).unwrap_or_default()
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        self.finish();
    }
}

impl<F: FnMut(Typed<'_>) -> bool> Listener<F> {
    fn run(mut self, is_done: &AtomicBool, woken: &PipeReader) -> String {
        while !is_done.load(Ordering::SeqCst) {
            let Some(reading) = tty::keys_if_free().filter(|_| self.tty.is_in_front()) else {
                thread::sleep(Duration::from_millis(10));
                continue;
            };
            // A shell sets its own mode while this process is stopped.
            self.tty.enter_key_mode();
            let Ok(key) = self.keys.next(&mut self.tty, Some(woken)) else { break };
            // Release the lock before drawing. Drawing waits for a question to end, and a question
            // waits for this lock.
            drop(reading);
            if let Some(key) = key {
                self.press(key);
            }
        }
        self.line
    }

    fn press(&mut self, key: Key) {
        let mut choices = Vec::new();
        let echo = match key {
            Key::Enter if self.keys.has_more_text() => {
                keys::edit(&mut self.line, &Key::Text("\n".into()))
            }
            Key::Enter if self.line.trim().is_empty() || (self.tell)(Typed::Line(&self.line)) => {
                self.line.clear();
                "\n".into()
            }
            Key::Escape => {
                (self.tell)(Typed::Escape);
                return;
            }
            Key::Suspend => {
                return match &self.shown_in {
                    Some(row) => row.with_the_view_erased(|| self.tty.suspend()),
                    None => self.tty.suspend(),
                };
            }
            Key::Tab if ends_in_mention(&self.line) => {
                let (start, found) = FilenameCompleter::new()
                    .complete_path(&self.line, self.line.len())
                    .unwrap_or_default();
                let rest = longest_common_prefix(&found)
                    .and_then(|common| common.strip_prefix(&self.line[start..]));
                let rest = Key::Text(crate::clean(rest.unwrap_or_default()));
                choices.extend(
                    found.iter().filter(|_| found.len() > 1).map(|path| path.display.clone()),
                );
                keys::edit(&mut self.line, &rest)
            }
            key => keys::edit(&mut self.line, &key),
        };
        match &self.shown_in {
            Some(_) if self.keys.has_more_text() => {}
            Some(row) => row.show(&self.line, &choices),
            None => drop(self.tty.write(&echo)),
        }
    }
}
