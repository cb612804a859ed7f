//! Finds the tasks that have rerun a task. Each leaves a note with the one that it reruns, so that a
//! second rerun of that task knows what the first has done.

use std::collections::HashSet;

use llm_do_project::{
    events::RunId,
    journal::{JournalError, NoteMode},
};
use serde_json::Value;

use super::model::Task;
use crate::error::HostError;

/// The name of such a note is this and the id of the rerun's first run.
const NOTE: &str = "rerun-";

impl Task {
    pub(crate) async fn note_rerun(&self, rerun: &RunId) -> Result<(), HostError> {
        let (run, name) = (self.newest_id().as_str(), format!("{NOTE}{rerun}"));
        match self.runs.log.write_note(run, &name, &Value::Null, NoteMode::Once).await {
            Ok(_) | Err(JournalError::NoNotes) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// The stored tasks that have rerun it, directly or not, oldest first.
    pub(crate) async fn reruns(&self) -> Result<Vec<Self>, HostError> {
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut unread = self.runs().to_vec();
        while let Some(run) = unread.pop() {
            for (name, _) in self.runs.log.notes(run.as_str()).await? {
                let rerun = name.strip_prefix(NOTE).map(RunId::from);
                let Some(rerun) = rerun.filter(|rerun| seen.insert(rerun.clone())) else {
                    continue;
                };
                let task = self.runs.task(&rerun).await?;
                unread.extend_from_slice(task.runs());
                found.extend(task.newest().is_some().then_some(task));
            }
        }
        found.sort_by_key(|task| task.newest().map(|run| run.header.started_at_ms));
        Ok(found)
    }
}
