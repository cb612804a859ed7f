//! Finds the tasks that have answered the same input since a task began. Each leaves a note with the
//! one that it reruns, so that the next rerun of any of them knows what all have done.
//!
//! A rerun writes its note before it reads the others. So of two that begin at once, at least one
//! sees the other.

use std::collections::HashSet;

use llm_do_project::{
    events::RunId,
    journal::{JournalError, NoteMode},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::model::Task;
use crate::error::HostError;

/// The name of such a note is this and the id of the rerun's first run.
const NOTE: &str = "rerun-";

/// What a note says of its rerun. One that is garbled counts as the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RerunNote {
    /// A person or another batch has begun it. If it is not stored, nobody can tell what it has done.
    #[default]
    Named,
    /// It is a row's next task. If it is not stored, the batch's ledger knows whether it has begun.
    Row,
    /// It was refused, and has done nothing.
    Withdrawn,
}

/// The other tasks with the same input that have been at work since a task began.
#[derive(Default)]
pub(crate) struct Reruns {
    /// Oldest first.
    pub(crate) stored: Vec<Task>,
    /// One has been removed, keeps no journal, or is beginning just now.
    pub(crate) has_unknown: bool,
    /// A row's task is not stored. Only that row's batch knows whether it has begun.
    pub(crate) lacks_row: bool,
}

/// A task, with the first run of each of its reruns.
struct Noted {
    task: Task,
    notes: Vec<(RunId, RerunNote)>,
}

impl Task {
    pub(crate) async fn note_rerun(&self, rerun: &RunId, note: RerunNote) -> Result<(), HostError> {
        // Only this one has to outlast a crash of the machine, and a batch cannot wait for the disk.
        let mode = if note == RerunNote::Named { NoteMode::Once } else { NoteMode::Replace };
        let (run, name) = (self.newest_id().as_str(), format!("{NOTE}{rerun}"));
        match self.runs.log.write_note(run, &name, &json!(note), mode).await {
            Ok(_) | Err(JournalError::NoNotes) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// What the others did earlier is in its own record. `own` is the rerun that asks.
    pub(crate) async fn reruns(&self, own: Option<&RunId>) -> Result<Reruns, HostError> {
        let mut found = Reruns::default();
        let mut unread = self.with_sources().await?;
        let known = unread.iter().flat_map(|noted| noted.task.runs());
        let mut seen: HashSet<_> = known.chain(own).cloned().collect();
        while let Some(Noted { task, notes }) = unread.pop() {
            for (rerun, note) in notes {
                if note == RerunNote::Withdrawn || !seen.insert(rerun.clone()) {
                    continue;
                }
                let other = self.runs.task(&rerun).await?;
                match other.newest() {
                    Some(_) => unread.push(other.with_notes().await?),
                    None if note == RerunNote::Row => found.lacks_row = true,
                    None => found.has_unknown = true,
                }
            }
            found.stored.extend((task.runs().first() != self.runs().first()).then_some(task));
        }
        let newest_start = |task: &Self| task.newest().map(|run| run.header.started_at_ms);
        if !found.stored.is_empty() {
            let began = self.began_at_ms().await.or(newest_start(self));
            found.stored.retain(|task| newest_start(task) >= began);
            found.stored.sort_by_key(newest_start);
        }
        Ok(found)
    }

    async fn began_at_ms(&self) -> Option<u64> {
        let first = self.runs.log.info(self.runs().first()?).await.ok()?;
        Some(first.header.started_at_ms)
    }

    /// Itself, and the stored tasks that it reruns, directly or not.
    async fn with_sources(&self) -> Result<Vec<Noted>, HostError> {
        let mut line = vec![self.clone().with_notes().await?];
        // Edited journals could form a cycle.
        let mut seen = HashSet::new();
        while let Some(Noted { task, .. }) = line.last()
            && let Some(of) = task.newest().and_then(|run| run.header.origin.marks.rerun_of.clone())
            && seen.insert(of.clone())
        {
            let source = self.runs.task(&of).await?.with_notes().await?;
            // One that takes replies from a finished task of another batch or eval leaves no note.
            let has_note = source.notes.iter().any(|(rerun, _)| task.runs().contains(rerun));
            if source.task.newest().is_none() || !has_note {
                break;
            }
            line.push(source);
        }
        Ok(line)
    }

    async fn with_notes(self) -> Result<Noted, HostError> {
        let mut notes = Vec::new();
        for run in self.runs() {
            for (name, value) in self.runs.log.notes(run.as_str()).await? {
                let note = RerunNote::deserialize(value).unwrap_or_default();
                notes.extend(name.strip_prefix(NOTE).map(|rerun| (RunId::from(rerun), note)));
            }
        }
        Ok(Noted { task: self, notes })
    }
}
