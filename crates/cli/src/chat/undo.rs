//! `/diff`, `/undo` and `/redo`, which go back and forth over the turns that changed files.

use llm_do_host::{
    RunChanges, Runs,
    worktree::{Direction, Extent},
};
use llm_do_project::events::RunId;

use crate::{
    output::tell,
    runs::{changes::print_diff, error::RunsError},
};

#[derive(Default)]
pub(super) struct UndoStack {
    /// The turns that have not been undone, oldest first.
    done: Vec<RunId>,
    undone: Vec<RunId>,
}

impl UndoStack {
    pub(super) fn new(turns: Vec<RunId>) -> Self {
        Self { done: turns, ..Self::default() }
    }

    pub(super) fn push(&mut self, turn: RunId) {
        self.done.push(turn);
    }

    /// Follows a rewind. A dropped turn whose files were kept can still be undone, but what was
    /// undone before or by the rewind belongs to the old branch, and is not redone here.
    pub(super) fn rewind(&mut self, dropped: &[RunId], put_back: &[RunId]) {
        self.done.retain(|turn| !put_back.contains(turn));
        self.undone.retain(|turn| !dropped.contains(turn));
    }

    pub(super) async fn command(
        &mut self,
        name: &str,
        runs: Option<&Runs>,
    ) -> Result<(), RunsError> {
        let runs = runs.ok_or(RunsError::ChatNotStored)?;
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
        let (_, lines) = changes.restore(direction, Extent::Safe).await?;
        to.extend(from.pop());
        tell(&lines.join("\n"));
        Ok(())
    }
}

/// Drops the newest turns until one has changed something.
async fn newest_with_changes(
    runs: &Runs,
    turns: &mut Vec<RunId>,
) -> Result<Option<RunChanges>, RunsError> {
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
