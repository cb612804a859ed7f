//! Asks a person, on the controlling terminal, whether a call may run.
//!
//! It does not read stdin, which may be a pipe that has ended. Ctrl-C stays a signal, and cancels
//! the run as it does at any other time.

mod form;
mod pager;
mod question;

use std::io;

pub use self::question::Question;
use crate::{
    Look,
    keyboard::{
        keys::{self, Key, Keys},
        tty::{self, Tty},
    },
};

/// The rows that a question needs beside its diff.
const QUESTION_ROWS: usize = 11;

/// What a person said.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Run this call.
    Yes,
    /// Run it, and all that the question's rule allows.
    YesForRun,
    /// Do not, for this reason if there is one.
    No(Option<String>),
}

/// An [`Answer`], or one of the further things that a person can do at a question.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reply {
    /// They answered.
    Answer(Answer),
    /// Run the call, and all that its rule allows, in every run of this project.
    YesForProject,
    /// The values that they gave for a form.
    Filled(serde_json::Map<String, serde_json::Value>),
    /// They pressed Esc.
    Stop,
}

/// The terminal that this process may ask on.
pub struct Prompt {
    tty: Tty,
    keys: Keys,
    look: Look,
}

enum Input {
    Line(String),
    /// The process was suspended and resumed, so the question must be drawn again.
    Resumed,
    /// What stands for a reply by itself. `None` if the question is withdrawn.
    Done(Option<Reply>),
}

impl Prompt {
    /// `None` if there is no terminal, or this process is in its background.
    pub fn open(look: Look) -> Option<Self> {
        Some(Self { tty: Tty::open()?, keys: Keys::default(), look })
    }

    /// Blocks until there is an answer. `None` as soon as `is_withdrawn`.
    ///
    /// # Errors
    ///
    /// The terminal has gone.
    pub fn ask(
        &mut self,
        question: &Question,
        is_withdrawn: &dyn Fn() -> bool,
    ) -> io::Result<Option<Answer>> {
        let reply = self.ask_offering(question, false, is_withdrawn)?;
        Ok(reply
            .map(|reply| if let Reply::Answer(answer) = reply { answer } else { Answer::No(None) }))
    }

    /// [`ask`](Self::ask), for a caller that can stop the run, and perhaps keep a rule for the project.
    ///
    /// # Errors
    ///
    /// The terminal has gone.
    pub fn ask_offering(
        &mut self,
        question: &Question,
        can_keep: bool,
        is_withdrawn: &dyn Fn() -> bool,
    ) -> io::Result<Option<Reply>> {
        let _keys = tty::take_the_keys();
        self.tty.enter_key_mode();
        let reply = self.converse(question, can_keep && question.rule.is_some(), is_withdrawn);
        self.tty.release();
        reply
    }

    fn converse(
        &mut self,
        question: &Question,
        can_keep: bool,
        is_withdrawn: &dyn Fn() -> bool,
    ) -> io::Result<Option<Reply>> {
        let (look, (height, width)) = (self.look, self.tty.size());
        let mut diff = question.diff_rows(look, width);
        let room =
            if tty::is_dumb() { usize::MAX } else { height.saturating_sub(QUESTION_ROWS).max(3) };
        let unseen = diff.split_off(diff.len().min(room)).len();
        let asked = question.render_with(diff, unseen, look);
        self.tty.write(&asked)?;
        // Discard keys that were typed before the question was shown, so that they cannot answer
        // it.
        self.tty.discard_input()?;
        self.keys = Keys::default();
        loop {
            self.tty.write(&question.choices(look, can_keep, unseen > 0))?;
            let input = self.read_line(is_withdrawn)?;
            self.tty.write("\n")?;
            let line = match input {
                Input::Line(line) => line,
                Input::Done(reply) => return Ok(reply),
                Input::Resumed => {
                    self.tty.write(&asked)?;
                    continue;
                }
            };
            match (parse(&line, question.rule.is_some()), line.trim().to_lowercase().as_str()) {
                (Some(answer), _) => return Ok(Some(Reply::Answer(answer))),
                (None, "p") if can_keep => return Ok(Some(Reply::YesForProject)),
                (None, "d") if unseen > 0 => {
                    self.page(&|width| question.diff_rows(look, width), is_withdrawn)?;
                }
                _ => self.tty.write("That is none of these:\n")?,
            }
        }
    }

    /// `None` as soon as `is_withdrawn`.
    fn next_key(&mut self, is_withdrawn: &dyn Fn() -> bool) -> io::Result<Option<Key>> {
        while !is_withdrawn() {
            // A shell sets its own mode while this process is stopped.
            self.tty.enter_key_mode();
            match self.keys.next(&mut self.tty, None)? {
                Some(Key::Suspend) => {
                    self.tty.suspend();
                    return Ok(Some(Key::Suspend));
                }
                Some(key) => return Ok(Some(key)),
                None => {}
            }
        }
        Ok(None)
    }

    fn read_line(&mut self, is_withdrawn: &dyn Fn() -> bool) -> io::Result<Input> {
        let mut line = String::new();
        loop {
            match self.next_key(is_withdrawn)? {
                None => return Ok(Input::Done(None)),
                Some(Key::Escape) => return Ok(Input::Done(Some(Reply::Stop))),
                Some(Key::End) if line.is_empty() => {
                    return Ok(Input::Done(Some(Reply::Answer(Answer::No(None)))));
                }
                Some(Key::Enter) => return Ok(Input::Line(line)),
                Some(Key::Suspend) => return Ok(Input::Resumed),
                Some(key) => self.tty.write(&keys::edit(&mut line, &key))?,
            }
        }
    }
}

/// A yes must stand alone: "yes, but only…" is not one.
fn parse(line: &str, has_rule: bool) -> Option<Answer> {
    let line = line.trim();
    let (word, rest) = line.split_once([' ', ',', ':']).unwrap_or((line, ""));
    match (word.to_lowercase().as_str(), rest.trim()) {
        ("y" | "yes", "") => Some(Answer::Yes),
        ("a" | "always", "") if has_rule => Some(Answer::YesForRun),
        // As in "no way", the word may be part of the reason.
        ("no", reason) if !reason.is_empty() => Some(Answer::No(Some(line.to_owned()))),
        ("n" | "no", reason) => {
            Some(Answer::No(Some(reason.to_owned()).filter(|reason| !reason.is_empty())))
        }
        _ => None,
    }
}
