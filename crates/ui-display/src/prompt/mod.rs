//! Asks a person, on the controlling terminal, whether a call may run.
//!
//! Not on stdin, which may be a spent pipe. The terminal stays in its line mode, so there is
//! nothing to restore, and Ctrl-C cancels the run as it does at any other time.

mod question;
mod tty;

use std::io;

pub use self::question::Question;
use self::tty::Tty;
use crate::Look;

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

/// The terminal that this process may ask on.
pub struct Prompt {
    tty: Tty,
    look: Look,
}

impl Prompt {
    /// `None` if there is no terminal, or this process is in its background.
    pub fn open(look: Look) -> Option<Self> {
        Some(Self { tty: Tty::open()?, look })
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
        self.tty.write(&question.render(self.look))?;
        // Keys that were typed before the question could be seen are no answer to it.
        self.tty.discard_input()?;
        loop {
            self.tty.write(&question.choices(self.look))?;
            let answer = match self.tty.read_line(is_withdrawn)? {
                tty::Input::Line(line) => match parse(&line, question.rule.is_some()) {
                    Some(answer) => return Ok(Some(answer)),
                    None => {
                        self.tty.write("That is none of these:\n")?;
                        continue;
                    }
                },
                tty::Input::End => Some(Answer::No(None)),
                tty::Input::Withdrawn => None,
            };
            self.tty.write("\n")?;
            return Ok(answer);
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
