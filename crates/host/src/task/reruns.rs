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
        let mut seen: HashSet<_> = own.into_iter().cloned().collect();
        let mut unread = vec![self.oldest_source().await?];
        while let Some(task) = unread.pop() {
            for (rerun, note) in task.rerun_notes().await? {
                if note == RerunNote::Withdrawn || !seen.insert(rerun.clone()) {
                    continue;
                }
                let other = self.runs.task(&rerun).await?;
                match other.newest() {
                    Some(_) => unread.push(other),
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

    /// The oldest stored task that it reruns, directly or not, or else itself.
    async fn oldest_source(&self) -> Result<Self, HostError> {
        let mut task = self.clone();
        // Edited journals could form a cycle.
        let mut seen = HashSet::new();
        while let Some(of) = task.newest().and_then(|run| run.header.origin.marks.rerun_of.clone())
            && seen.insert(of.clone())
        {
            let source = self.runs.task(&of).await?;
            // One that takes replies from a finished task of another batch or eval leaves no note.
            let notes = source.rerun_notes().await?;
            if source.newest().is_none() || !notes.iter().any(|it| task.runs().contains(&it.0)) {
                break;
            }
            task = source;
        }
        Ok(task)
    }

    async fn rerun_notes(&self) -> Result<Vec<(RunId, RerunNote)>, HostError> {
        let mut found = Vec::new();
        for run in self.runs() {
            for (name, value) in self.runs.log.notes(run.as_str()).await? {
                let note = RerunNote::deserialize(value).unwrap_or_default();
                found.extend(name.strip_prefix(NOTE).map(|rerun| (RunId::from(rerun), note)));
            }
        }
        Ok(found)
    }
}
