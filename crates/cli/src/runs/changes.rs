//! `llm-do runs diff`, `undo` and `redo`.

use std::io::{self, IsTerminal, Write};

use llm_do_host::{
    RunChanges, Runs,
    worktree::{Direction, Extent, Patch, quoted_path},
};
use llm_do_project::events::RunId;
use llm_do_ui_display::{clean, patch, short_id};

use super::error::RunsError;
use crate::{
    display::terminal_look,
    exit::Exit,
    output::{print, tell},
};

pub(crate) fn print_diff(changes: &RunChanges, only_names: bool) -> Result<Exit, RunsError> {
    let mut output = io::stdout().lock();
    let mut is_empty = true;
    let look = output.is_terminal().then(terminal_look);
    for change in &changes.record.changes {
        let path = quoted_path(&change.path);
        let text: String = match changes.record.patch(change)? {
            Patch::Empty => continue,
            _ if only_names => path + "\n",
            Patch::NotText => {
                tell(&format!("not in the patch, since it is too large or not UTF-8 text: {path}"));
                String::new()
            }
            Patch::Parts(parts) => {
                parts.iter().map(|part| patch(&part.header, &part.old, &part.new, look)).collect()
            }
        };
        is_empty = false;
        match output.write_all(text.as_bytes()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                return Ok(Exit::OutputClosed);
            }
            written => written?,
        }
    }
    if is_empty {
        tell("The run changed no file that is on record.");
    }
    for caveat in changes.caveats() {
        tell(&caveat);
    }
    Ok(Exit::Success)
}

pub(super) async fn restore(
    runs: &Runs,
    run: &RunId,
    direction: Direction,
    all: bool,
) -> Result<Exit, RunsError> {
    if runs.check_may_answer().is_err() {
        return Err(RunsError::MayNotUndo);
    }
    let (extent, flag) = if all { (Extent::All, " --all") } else { (Extent::Safe, "") };
    let (done, mut lines) = RunChanges::of(runs, run).await?.restore(direction, extent).await?;
    if direction == Direction::Undo && !done.restored.is_empty() {
        lines.push(format!("To take this back: llm-do runs redo {}{flag}", short_id(run)));
    }
    let printed = print(&clean(&lines.join("\n")));
    Ok(if done.failed.is_empty() { printed } else { Exit::Failed })
}
