//! The files that a task has changed, which a rerun would otherwise find changed already.

use std::{
    collections::{BTreeSet, HashSet},
    path::PathBuf,
};

use llm_do_project::events::{AgentEvent, RunId};
use llm_do_worktree::{Direction, Extent, quoted_path};

use crate::{
    run_changes::{ChangesError, RunChanges},
    runs::Runs,
};

const MAX_NAMED_FILES: usize = 10;

/// What the runs of one task have changed in their working folder, and nobody has undone.
#[derive(Default)]
pub struct TaskChanges {
    /// Newest first.
    runs: Vec<RunChanges>,
    /// The changed files.
    pub paths: BTreeSet<PathBuf>,
    /// The tools whose calls a rerun will not make again, and which may have made some of the changes.
    pub other_tools: BTreeSet<String>,
}

impl TaskChanges {
    /// The changes of the task of `run`, and of its reruns so far. There are none if a rerun would change no file again.
    ///
    /// # Errors
    ///
    /// The task or its record cannot be read.
    pub async fn of(runs: &Runs, run: &RunId) -> Result<Self, ChangesError> {
        let task = runs.task(run).await?;
        let mut changes = Self::default();
        let mut would_change_files = false;
        let mut targeted = HashSet::new();
        let mut events = task.events().await?;
        let mut all_runs = task.runs().to_vec();
        for rerun in task.reruns(None).await?.stored {
            events.extend(rerun.events().await?);
            all_runs.extend_from_slice(rerun.runs());
        }
        for event in events {
            match event.agent_event() {
                Some(AgentEvent::ToolExecuting { stays_in_folder: true, .. }) => {
                    would_change_files = true;
                }
                // Earlier releases marked only the writes of the file tools, and only in this way.
                Some(AgentEvent::FileTargeted { step_id, .. }) => {
                    would_change_files = true;
                    targeted.insert((event.run_id.clone(), *step_id));
                }
                Some(AgentEvent::ToolExecuting { read_only: false, tool, step_id, .. })
                    if !targeted.contains(&(event.run_id.clone(), *step_id)) =>
                {
                    changes.other_tools.insert(tool.clone());
                }
                _ => {}
            }
        }
        for run in all_runs.iter().rev().filter(|_| would_change_files) {
            // A run that has been removed has no record.
            if runs.log().info(run).await.is_ok_and(|info| !info.decisions.is_undone) {
                let own = RunChanges::of(runs, run).await?;
                let files = own.record.changes.iter().filter(|change| !change.is_of_a_folder());
                changes.paths.extend(files.map(|change| change.path.clone()));
                changes.runs.extend((!own.record.changes.is_empty()).then_some(own));
            }
        }
        Ok(changes)
    }

    /// Says which files they are.
    pub fn describe(&self) -> String {
        let paths = self.paths.iter().take(MAX_NAMED_FILES);
        let mut names: Vec<_> = paths.map(|path| quoted_path(path)).collect();
        let more = self.paths.len() - names.len();
        names.extend((more > 0).then(|| format!("and {more} more")));
        names.join(", ")
    }

    /// Puts the files back as the task found them, except those that have changed since. Returns the
    /// lines that report it.
    ///
    /// # Errors
    ///
    /// The task is running, or its folder cannot be opened.
    pub async fn undo(self) -> Result<Vec<String>, ChangesError> {
        let mut lines = Vec::new();
        for changes in self.runs {
            lines.extend(changes.restore(Direction::Undo, Extent::Safe).await?.1);
        }
        Ok(lines)
    }
}
