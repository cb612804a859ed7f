//! `/rewind`: asks how far to go back and whether the files go back too, and says what came of it.

use std::{collections::BTreeSet, io, path::PathBuf};

use llm_do_host::{
    Aftermath, Conversation, Files, PutBackError, RewindError, SentMessage, worktree::quoted_path,
};
use llm_do_ui_display::short_id;

use super::{Chat, lines::Lines};
use crate::{chat_command::command_in, exit::Exit, output::tell};

const MAX_LISTED_FILES: usize = 50;
const MAX_SHOWN_LETTERS: usize = 70;

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(transparent)]
    Rewind(#[from] RewindError),
    #[error(transparent)]
    PutBack(#[from] PutBackError),
    #[error("`{0}` is not the number of a message, so nothing is rewound; /rewind lists them")]
    NotANumber(String),
    #[error("`{0}` is neither y nor n, so nothing is rewound; /rewind asks again")]
    NotAnAnswer(String),
    #[error("cannot read the answer: {0}")]
    Input(#[from] io::Error),
}

impl Error {
    pub(super) fn exit(&self) -> Exit {
        match self {
            Self::NotANumber(_)
            | Self::NotAnAnswer(_)
            | Self::Rewind(RewindError::NoSuchMessage { .. }) => Exit::Usage,
            _ => Exit::Failed,
        }
    }
}

impl Chat {
    pub(super) async fn rewind(&mut self, argument: &str, lines: &Lines) -> Result<(), Error> {
        let messages = self.conversation.messages(&self.host).await.map_err(RewindError::from)?;
        if messages.is_empty() {
            tell("There is nothing to rewind.");
            return Ok(());
        }
        let mut typed = argument.to_owned();
        if typed.is_empty() {
            for (number, message) in (1..).zip(&messages) {
                tell(&format!("{number:3}  {}", beginning_of(&message.text)));
            }
            let question = "Go back to before which message? Enter alone stays here.";
            let Some(answer) = ask(lines, question).await? else { return Ok(()) };
            typed = answer;
        }
        let number = typed.parse().map_err(|_| Error::NotANumber(beginning_of(&typed)))?;
        let rewind = self.conversation.rewind_to(&self.host, number).await?;
        tell_all(&describe(&rewind.aftermath));
        let mut files = Files::Keep;
        if !rewind.aftermath.files.is_empty() {
            let question = "Put these files back too? y puts them back, n keeps them, and Enter alone cancels the rewind.";
            let Some(answer) = ask(lines, question).await? else { return Ok(()) };
            files = match answer.to_lowercase().as_str() {
                "y" | "yes" => Files::PutBack,
                "n" | "no" => Files::Keep,
                _ => return Err(Error::NotAnAnswer(beginning_of(&answer))),
            };
        }
        let rewound = rewind.carry_out(files).await;
        self.undo.rewind(&rewound.dropped, &rewound.put_back.undone);
        tell_all(&rewound.put_back.lines);
        if rewound.had_background_commands {
            tell("Any command that was still running in the background has been stopped.");
        }
        self.offer_again(number, rewound.message);
        rewound.put_back.error.map_or(Ok(()), |error| Err(error.into()))
    }

    fn offer_again(&mut self, number: usize, SentMessage { text, attachments }: SentMessage) {
        tell(&format!("Back to before message {number}: {}", beginning_of(&text)));
        // A file that the text mentions is attached again when that is sent.
        for path in attachments.iter().filter(|path| !text.contains(&format!("@{path}"))) {
            tell(&format!("To send its file again: /attach {path}"));
        }
        // The space keeps it from being taken for a command.
        self.unsent = if command_in(&text).is_some() { format!(" {text}") } else { text };
    }
}

pub(super) fn tell_all(lines: &[String]) {
    for line in lines {
        tell(line);
    }
}

/// `None` if the user gives no answer, which leaves everything as it is.
async fn ask(lines: &Lines, question: &str) -> io::Result<Option<String>> {
    tell(question);
    let answer = lines.answer().await?.map(|answer| answer.trim().to_owned());
    let answer = answer.filter(|answer| !answer.is_empty());
    if answer.is_none() {
        tell("Nothing is rewound.");
    }
    Ok(answer)
}

/// As much of `text` as fits on one line of a list.
fn beginning_of(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(MAX_SHOWN_LETTERS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

fn describe(aftermath: &Aftermath) -> Vec<String> {
    let mut lines = Vec::new();
    if !aftermath.lasting_calls.is_empty() {
        let calls = aftermath.lasting_calls.iter().map(|(tool, count)| match count {
            1 => tool.clone(),
            _ => format!("{tool} ({count} calls)"),
        });
        lines.push(format!(
            "These tools may have had effects that a rewind cannot take back: {}",
            calls.collect::<Vec<_>>().join(", ")
        ));
    }
    lines.extend(aftermath.caveats.iter().cloned());
    lines.extend(listed(
        "These files stay as they are, since there is no record of how they were:",
        &aftermath.unrecorded_files,
    ));
    lines.extend(listed("The turns since that message have changed:", &aftermath.files));
    lines
}

fn listed(heading: &str, paths: &BTreeSet<PathBuf>) -> Vec<String> {
    let named = paths.iter().take(MAX_LISTED_FILES).map(|path| format!("  {}", quoted_path(path)));
    let more = paths.len().saturating_sub(MAX_LISTED_FILES);
    let heading = (!paths.is_empty()).then(|| heading.to_owned());
    let more = (more > 0).then(|| format!("  … and {more} more"));
    heading.into_iter().chain(named).chain(more).collect()
}

/// How to come back to `conversation` once the chat has ended.
pub(super) fn way_back(conversation: &Conversation) -> Vec<String> {
    let resume = |run| format!("to go on: llm-do resume {} --chat", short_id(run));
    let direct = conversation.run_to_open().map(resume);
    let Some((newest, number)) = conversation.unstored_rewind() else {
        return direct.into_iter().collect();
    };
    vec![
        "No message has followed the rewind, so `llm-do resume last` still has the dropped turns."
            .into(),
        direct.unwrap_or_else(|| format!("{}, and then /rewind {number}", resume(newest))),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_message_is_one_short_line() {
        assert_eq!(beginning_of("Fix\n  2  this\r\n"), "Fix 2 this");
        assert_eq!(beginning_of(&"é".repeat(71)), "é".repeat(70) + "…");
    }

    #[test]
    fn a_long_list_of_files_is_cut() {
        let paths = (0..53).map(|number| number.to_string().into()).collect();
        let lines = listed("Files:", &paths);
        assert_eq!((lines.len(), lines[51].as_str()), (52, "  … and 3 more"));
        assert!(listed("Files:", &BTreeSet::new()).is_empty());
    }
}
