//! Why a script has ended without a result.

use std::{io, time::Duration};

use llm_do_runtime::ToolError;

use crate::{
    limits,
    protocol::{SCRIPT_FILE, Thrown},
};

const MAX_MESSAGE_CHARS: usize = 4000;
const MAX_LINE_CHARS: usize = 160;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{}", .0.explained())]
    Threw(Thrown),
    #[error("the script computed for over {} s without waiting for a call, and was stopped", .0.as_secs())]
    Busy(Duration, Thrown),
    #[error("the script made over {0} calls, and was stopped")]
    Calls(usize),
    #[error("the workflow called `agent` over {} times, and was stopped", limits::AGENTS)]
    Agents,
    #[error("the script logged over {} lines or {} MiB, and was stopped", limits::LOG_LINES, limits::LOG_BYTES >> 20)]
    Log,
    #[error("the script's timers add up to over {} s, and it was stopped", .0.as_secs())]
    Sleep(Duration),
    #[error("the script passed on a value of over {} MiB, and was stopped", limits::MESSAGE_BYTES >> 20)]
    Message,
    #[error("the script's arguments and results add up to over {} MiB, and it was stopped", limits::TRAFFIC_BYTES >> 20)]
    Traffic,
    #[error("the script waits for a promise that nothing will settle")]
    Stuck,
    #[error("the script passed on a value that cannot be read: {0}")]
    Unreadable(serde_json::Error),
    #[error("scripts cannot run here, since their process cannot be confined: {0}")]
    Broken(String),
    #[error("the script's process has ended unexpectedly ({0})")]
    Crashed(String),
    /// The workflow cannot go on, whatever errors it catches.
    #[error("{0}")]
    Fatal(String),
    /// The step is stopped or paused.
    #[error("{0}")]
    Interrupted(ToolError),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Crashed(error.to_string())
    }
}

impl Thrown {
    /// The line of the script's innermost frame.
    pub(crate) fn line(&self) -> Option<usize> {
        self.stack.lines().find_map(|frame| {
            let place = frame.trim_end_matches(')').rsplit(['(', ' ']).next()?;
            place.strip_prefix(SCRIPT_FILE)?.split(':').nth(1)?.parse().ok()
        })
    }

    pub(crate) fn explained(&self) -> String {
        const ABSENT: [&str; 4] = ["require", "process", "fetch", "Buffer"];
        let message = format!("{:.MAX_MESSAGE_CHARS$}", self.message);
        let is_absent = |name: &&str| message == format!("ReferenceError: {name} is not defined");
        let memory = limits::MEMORY_BYTES >> 20;
        if message == "InternalError: out of memory" {
            format!("{message}; a script has {memory} MiB")
        } else if message == "null" {
            // That is what QuickJS throws when it has no memory left for an error.
            format!("null was thrown, as it is when a script is out of memory; it has {memory} MiB")
        } else if ABSENT.iter().any(is_absent) || message.contains("could not load module") {
            format!("{message}; a script has no modules, files or network, only its calls")
        } else {
            message
        }
    }
}

impl Failure {
    /// The failure and its line in `source`, which is the text of `file` if it has one.
    pub(crate) fn describe(&self, source: &str, file: Option<&str>) -> String {
        let (Self::Threw(thrown) | Self::Busy(_, thrown)) = self else { return self.to_string() };
        let Some(line) = thrown.line() else { return self.to_string() };
        // An error at the end of the text is found in the line that closes the function around it.
        let line = line.clamp(1, source.lines().count().max(1));
        let text = source.lines().nth(line - 1).unwrap_or_default().trim();
        let file = file.map(|file| format!(" of {file}")).unwrap_or_default();
        let hint =
            if text.starts_with("import ") { "\nA script cannot import modules." } else { "" };
        // QuickJS knows only the last place where the script called something.
        let at = if matches!(self, Self::Busy(..)) { "at or after" } else { "at" };
        format!("{self}\n  {at} line {line}{file}: {text:.MAX_LINE_CHARS$}{hint}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_is_that_of_the_scripts_innermost_frame() {
        let stack = "    at map (native)\n    at request (llm-do:9:1)\n    at f (script:2:7)\n    at script:3:1\n";
        let failure = Failure::Threw(Thrown { message: "Error: no".into(), stack: stack.into() });
        assert_eq!(
            failure.describe("one\n  two\nthree", Some("a.js")),
            "Error: no\n  at line 2 of a.js: two"
        );
    }
}
