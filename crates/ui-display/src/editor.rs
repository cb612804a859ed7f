//! The line editor of a chat.

use std::{
    io::{self, BufRead, IsTerminal, Read, Write},
    path::PathBuf,
};

use rustyline::{
    Behavior, Cmd, CompletionType, Config, Context, Editor, Helper, KeyCode, KeyEvent, Modifiers,
    completion::{Completer, FilenameCompleter, Pair},
    error::ReadlineError,
    highlight::Highlighter,
    hint::Hinter,
    history::FileHistory,
    validate::Validator,
};

use crate::clean;

const PROMPT: &str = "> ";
const ANSWER_PROMPT: &str = "? ";
const MORE_PROMPT: &str = "  ";
const HISTORY_ENTRIES: usize = 1000;
const MAX_LINE_BYTES: u64 = 32 << 20;

/// Reads a person's messages. Where stdin is no terminal, or a dumb one, each line of it is a message.
pub struct LineEditor {
    editor: Option<Editor<Completions, FileHistory>>,
    history: Option<PathBuf>,
    /// What the next prompt begins with.
    unsent: String,
}

struct Completions {
    commands: Vec<String>,
    files: FilenameCompleter,
}

impl LineEditor {
    /// An editor that completes these commands, and file names after them, and keeps its history in this file.
    ///
    /// # Errors
    ///
    /// The terminal cannot be used.
    pub fn new(commands: Vec<String>, history: Option<PathBuf>) -> io::Result<Self> {
        if !io::stdin().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb")
        {
            return Ok(Self { editor: None, history: None, unsent: String::new() });
        }
        // On the terminal itself, so that a redirected stdout gets only answers.
        let config =
            Config::builder().behavior(Behavior::PreferTerm).completion_type(CompletionType::List);
        let config = config.max_history_size(HISTORY_ENTRIES).map_err(io::Error::other)?;
        let mut editor = Editor::with_config(config.build()).map_err(io::Error::other)?;
        editor.set_helper(Some(Completions { commands, files: FilenameCompleter::new() }));
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        // Ignore a history that cannot be read, since the chat works without it.
        for path in history.iter() {
            drop(editor.load_history(path));
        }
        Ok(Self { editor: Some(editor), history, unsent: String::new() })
    }

    /// Puts `text`, which was typed during a turn and not sent, at the next prompt.
    pub fn prefill(&mut self, text: &str) {
        text.clone_into(&mut self.unsent);
    }

    /// The next message; empty after Ctrl-C, and `None` after Ctrl-D.
    ///
    /// # Errors
    ///
    /// The input cannot be read.
    pub fn read(&mut self) -> io::Result<Option<String>> {
        let Some(editor) = &mut self.editor else { return read_plain_line() };
        match read_message(editor, &std::mem::take(&mut self.unsent)) {
            Ok(message) => {
                let message = clean(&message);
                if editor.add_history_entry(&message).unwrap_or(false) {
                    self.history.iter().for_each(|path| drop(editor.append_history(path)));
                }
                Ok(Some(message))
            }
            Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    /// [`read`](Self::read), for the answer to a question. That is not kept in the history.
    ///
    /// # Errors
    ///
    /// The input cannot be read.
    pub fn read_answer(&mut self) -> io::Result<Option<String>> {
        let Some(editor) = &mut self.editor else { return read_plain_line() };
        match editor.readline(ANSWER_PROMPT) {
            Ok(answer) => Ok(Some(answer)),
            Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(io::Error::other(error)),
        }
    }
}

/// A backslash where Enter is pressed begins a new line. Those within a paste stay.
fn read_message(
    editor: &mut Editor<Completions, FileHistory>,
    unsent: &str,
) -> rustyline::Result<String> {
    let ahead = clean(&[unsent, &typed_ahead().unwrap_or_default()].concat());
    let mut message = editor.readline_with_initial(PROMPT, (ahead.trim_end_matches('\n'), ""))?;
    while message.ends_with('\\') {
        message.pop();
        message = format!("{message}\n{}", editor.readline(MORE_PROMPT)?);
    }
    Ok(message)
}

/// The text that was typed while nothing read the keys. A paste was not bracketed then, so each of
/// its lines would otherwise be sent as a message.
#[cfg(unix)]
fn typed_ahead() -> io::Result<String> {
    use rustix::termios::{LocalModes, OptionalActions::Now, tcgetattr, tcsetattr};

    let mut tty = std::fs::File::open("/dev/tty")?;
    let found = tcgetattr(&tty)?;
    // Leave line mode, since an unfinished line can be read only in that way.
    let mut by_letter = found.clone();
    by_letter.local_modes -= LocalModes::ICANON;
    tcsetattr(&tty, Now, &by_letter)?;
    let mut bytes = Vec::new();
    while let Ok(waiting @ 1..) = rustix::io::ioctl_fionread(&tty)
        && (bytes.len() as u64) < MAX_LINE_BYTES
        && (&mut tty).take(waiting).read_to_end(&mut bytes).is_ok_and(|count| count > 0)
    {
        // The terminal holds back the rest of a long paste until there is room.
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    tcsetattr(&tty, Now, &found)?;
    Ok(String::from_utf8_lossy(&bytes).replace('\r', "\n"))
}

#[cfg(not(unix))]
fn typed_ahead() -> io::Result<String> {
    Ok(String::new())
}

fn read_plain_line() -> io::Result<Option<String>> {
    if io::stdin().is_terminal() {
        io::stderr().write_all(PROMPT.as_bytes())?;
    }
    let mut line = Vec::new();
    match io::stdin().lock().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64 {
        0 => Ok(None),
        MAX_LINE_BYTES => Err(io::Error::other("a line is over 32 MiB")),
        _ => Ok(Some(
            String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').trim_end().to_owned(),
        )),
    }
}

/// Whether the last word is an `@path`. A space after a backslash is a part of it.
pub(crate) fn ends_in_mention(typed: &str) -> bool {
    typed
        .replace("\\ ", "_")
        .rsplit(char::is_whitespace)
        .next()
        .is_some_and(|word| word.starts_with('@'))
}

impl Completer for Completions {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        at: usize,
        context: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        match &line[..at] {
            typed if ends_in_mention(typed) => self.files.complete(line, at, context),
            typed if !typed.starts_with('/') => Ok((0, Vec::new())),
            typed if typed.contains(' ') => self.files.complete(line, at, context),
            typed => {
                let pair = |command: &String| Pair {
                    display: command.clone(),
                    replacement: command.clone(),
                };
                Ok((
                    0,
                    self.commands
                        .iter()
                        .filter(|command| command.starts_with(typed))
                        .map(pair)
                        .collect(),
                ))
            }
        }
    }
}

impl Validator for Completions {}

impl Hinter for Completions {
    type Hint = String;
}

impl Highlighter for Completions {}

impl Helper for Completions {}

/// The terminal's original mode. Dropping this restores it, even while another thread is inside
/// [`LineEditor::read`], as when a signal ends the process.
pub struct TerminalMode {
    #[cfg(unix)]
    saved: Option<(std::fs::File, rustix::termios::Termios)>,
}

impl TerminalMode {
    /// Notes the mode of the controlling terminal, if there is one.
    pub fn save() -> Self {
        Self {
            #[cfg(unix)]
            saved: std::fs::File::options()
                .write(true)
                .open("/dev/tty")
                .ok()
                .filter(|_| io::stdin().is_terminal())
                .and_then(|tty| rustix::termios::tcgetattr(&tty).ok().map(|mode| (tty, mode))),
        }
    }
}

#[cfg(unix)]
impl Drop for TerminalMode {
    fn drop(&mut self) {
        use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
        const BRACKETED_PASTE_OFF: &[u8] = b"\x1b[?2004l\n";

        if let Some((tty, mode)) = &mut self.saved
            && tcgetattr(&*tty).is_ok_and(|now| now.local_modes != mode.local_modes)
        {
            // The terminal may have gone.
            let _ = tcsetattr(&*tty, OptionalActions::Now, mode);
            let _ = tty.write_all(BRACKETED_PASTE_OFF);
        }
    }
}
