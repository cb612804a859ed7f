//! `/diff`, `/undo` and `/redo`, which go back and forth over the turns that changed files.

use std::{collections::BTreeMap, path::PathBuf};

use llm_do_host::Runs;
use llm_do_host::{
    RunChanges,
    worktree::{Direction, Extent},
};
use llm_do_project::events::RunId;

use crate::{
    output::tell,
    runs::{Error, changes::print_diff},
};

const MAX_NAMED_FILES: usize = 20;

#[derive(Default)]
pub(super) struct UndoStack {
    /// The turns that have not been undone, oldest first.
    done: Vec<RunId>,
    undone: Vec<RunId>,
    /// For each file, how many more turns have been undone than redone since the model was last
    /// told.
    untold: BTreeMap<PathBuf, i32>,
}

impl UndoStack {
    pub(super) fn new(turns: Vec<RunId>) -> Self {
        Self { done: turns, ..Self::default() }
    }

    pub(super) fn push(&mut self, turn: RunId) {
        self.done.push(turn);
    }

    pub(super) async fn command(&mut self, name: &str, runs: Option<&Runs>) -> Result<(), Error> {
        let runs = runs.ok_or("a chat with --no-journal keeps no record of its changes")?;
        let (from, to, direction) = match name {
            "redo" => (&mut self.undone, &mut self.done, Direction::Redo),
            _ => (&mut self.done, &mut self.undone, Direction::Undo),
        };
        let Some(changes) = newest_with_changes(runs, from).await? else {
            tell(&format!("There is nothing to {}.", if name == "diff" { "show" } else { name }));
            return Ok(());
        };
        if name == "diff" {
            return print_diff(&changes, false).map(drop);
        }
        let (done, lines) = changes.restore(direction, Extent::Safe)?;
        to.extend(from.pop());
        tell(&lines.join("\n"));
        for path in done.restored {
            *self.untold.entry(path).or_default() +=
                if direction == Direction::Undo { 1 } else { -1 };
        }
        Ok(())
    }

    /// What the model has to be told with the next message, if anything.
    pub(super) fn take_notice(&mut self) -> Option<String> {
        let untold = std::mem::take(&mut self.untold);
        let news = [("undone", 1), ("brought back", -1)].map(|(verb, sign)| {
            let mut paths = untold.iter().filter(|(_, turns)| turns.signum() == sign);
            let named = paths.by_ref().take(MAX_NAMED_FILES);
            let names: Vec<_> = named.map(|(path, _)| path.to_string_lossy()).collect();
            let more = if paths.next().is_some() { ", and more" } else { "" };
            (!names.is_empty())
                .then(|| format!("I have {verb} your changes to: {}{more}.", names.join(", ")))
        });
        news.into_iter().flatten().reduce(|first, second| format!("{first} {second}"))
    }
}

/// Drops the newest turns until one has changed something.
async fn newest_with_changes(
    runs: &Runs,
    turns: &mut Vec<RunId>,
) -> Result<Option<RunChanges>, Error> {
    while let Some(turn) = turns.last() {
        // A turn that has been removed has no record.
        if runs.log().info(turn).await.is_ok() {
            let changes = RunChanges::of(runs, turn).await?;
            if !changes.is_empty() {
                return Ok(Some(changes));
            }
        }
        turns.pop();
    }
    Ok(None)
}
