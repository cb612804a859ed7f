//! What the turns that a rewind drops have left behind, and putting their files back.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::PathBuf,
};

use llm_do_project::events::RunId;
use llm_do_worktree::{Direction, Extent};

use crate::{
    run_changes::{ChangesError, RunChanges},
    runs::Runs,
    turns::Turn,
};

/// What has been done since a message.
#[derive(Debug, Default)]
pub struct Aftermath {
    /// The changed paths that an undo can put back, from the working folder.
    pub files: BTreeSet<PathBuf>,
    /// The files that a file tool has changed in a run with no record.
    pub unrecorded_files: BTreeSet<PathBuf>,
    /// By tool, the number of calls that may have done more than an undo takes back.
    pub lasting_calls: BTreeMap<String, usize>,
    /// Messages about changes that the records could not cover.
    pub caveats: Vec<String>,
    /// The runs that have changed `files`, oldest first.
    recorded: Vec<RunId>,
}

/// What came of putting the files back.
#[derive(Debug, Default)]
pub struct PutBack {
    /// The lines that report it.
    pub lines: Vec<String>,
    /// The runs that have been undone as far as that is safe.
    pub undone: Vec<RunId>,
    /// Why the older runs have not been undone.
    pub error: Option<PutBackError>,
}

/// Why a rewind has not put all its files back.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum PutBackError {
    #[error("{0}; /undo tries again")]
    Changes(#[from] ChangesError),
    #[error("a file could not be written, so earlier turns are not undone; /undo tries again")]
    Unwritable,
}

impl Aftermath {
    pub(crate) async fn of(turns: &[Turn], runs: Option<&Runs>) -> Self {
        let mut aftermath = Self::default();
        for turn in turns {
            let is_recorded = match runs {
                Some(runs) => aftermath.add_record(runs, &turn.run).await,
                None => false,
            };
            // The rewind that dropped a turn has already said what stays of it.
            for effect in turn.effects.values().filter(|_| !turn.is_dropped) {
                match &effect.file {
                    Some(_) if is_recorded => {}
                    Some(file) => drop(aftermath.unrecorded_files.insert(file.clone())),
                    None => *aftermath.lasting_calls.entry(effect.tool.clone()).or_default() += 1,
                }
            }
        }
        aftermath
    }

    /// Adds the changes of `run` that have not been undone. False if it has no record.
    async fn add_record(&mut self, runs: &Runs, run: &RunId) -> bool {
        let info = runs.log().info(run).await.ok();
        let Some(info) = info.filter(|_| runs.log().changes_place(run).is_some()) else {
            return false;
        };
        if info.decisions.is_undone {
            return true;
        }
        let changes = match RunChanges::as_one_of_several(runs, run).await {
            Ok(changes) => changes,
            // A damaged record is no reason to keep the conversation from going back.
            Err(error) => {
                self.caveats.push(error.to_string());
                return false;
            }
        };
        self.caveats.extend(changes.caveats());
        let all = &changes.record.changes;
        // A folder is worth naming only if no file in it says more.
        let named = all.iter().enumerate().filter(|(at, change)| {
            !change.is_of_a_folder()
                || all.get(at + 1).is_none_or(|next| !next.path.starts_with(&change.path))
        });
        self.files.extend(named.map(|(_, change)| change.path.clone()));
        if !all.is_empty() {
            self.recorded.push(run.clone());
        }
        true
    }

    /// Undoes the runs, newest first. It stops at a failure, since the older records expect the
    /// files as the newer undo would have left them.
    pub(crate) async fn put_back(self, runs: &Runs) -> PutBack {
        let mut result = PutBack::default();
        let mut said: HashSet<_> = self.caveats.into_iter().collect();
        for run in self.recorded.into_iter().rev() {
            let undo = async {
                let changes = RunChanges::as_one_of_several(runs, &run).await?;
                let (done, lines) = changes.restore(Direction::Undo, Extent::Safe).await?;
                result.lines.extend(lines.into_iter().filter(|line| said.insert(line.clone())));
                if done.failed.is_empty() { Ok(()) } else { Err(PutBackError::Unwritable) }
            };
            result.error = undo.await.err();
            if result.error.is_some() {
                break;
            }
            result.undone.push(run);
        }
        result
    }
}
