//! `llm-do PATH PROMPT` keeps its meaning when a newer command takes the name of a project's folder.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    path::Path,
};

use clap::Parser;

use super::{Cli, in_ci};
use crate::output::tell;

/// The commands that the first release did not have.
const NEWER_COMMANDS: [&str; 6] = ["models", "batch", "eval", "mcp", "ui", "worker"];

/// Whether `words` mean to run a project whose folder has the name of a command.
pub(super) fn means_the_project(words: &[OsString]) -> bool {
    let Some(name) = words.get(1).and_then(|word| word.to_str()) else { return false };
    if !NEWER_COMMANDS.contains(&name) || !Path::new(name).join("project.json").is_file() {
        return false;
    }
    if Cli::try_parse_from([&words[..1], &["run".into()], &words[1..]].concat()).is_err() {
        return false;
    }
    let has_a_person = io::stdin().is_terminal() && io::stderr().is_terminal() && !in_ci();
    if has_a_person && Cli::try_parse_from(words).is_ok() {
        tell(&format!(
            "`{name}` is a command, and also a project in this folder. Run the project? [y/N]"
        ));
        let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
        return answer.trim_start().starts_with(['y', 'Y']);
    }
    tell(&format!(
        "note: this runs the project in the folder `{name}`, not the command; `llm-do run {name}` does that without this note"
    ));
    true
}
