//! Reads the tasks that a rerun takes from.

use llm_do_project::{
    Checkpoint, RuntimeEvent,
    events::{EventKind, RunId},
    runtime::EarlierTask,
};

use crate::{
    error::{HostError, Loss},
    host::Host,
    task::{Task, TaskState},
};

/// How many tasks back a rerun looks for replies. One that has failed early has few of its own.
const MAX_TASKS_BACK: usize = 8;

/// A stored task, with its events.
pub(super) struct Source {
    pub(super) task: Task,
    pub(super) events: Vec<RuntimeEvent>,
    /// The conversation that it has continued.
    pub(super) before: Checkpoint,
}

impl Source {
    pub(super) fn fold(&self) -> EarlierTask {
        EarlierTask::new(self.before.clone(), &self.events)
    }
}

impl Host {
    /// Reads the task of `run`.
    pub(super) async fn source(&self, run: &RunId) -> Result<Source, HostError> {
        let task = self.runs_with(run)?.task(run).await?;
        if let (None, TaskState::Unknown(loss)) = (task.newest(), task.state()) {
            return Err(loss.clone().into());
        }
        let events = task.events().await?;
        let before = match events.first().map(|first| &first.kind) {
            Some(EventKind::RunStarted { resumed_from: Some(earlier), .. }) => {
                self.checkpoint(earlier).await?
            }
            _ => Checkpoint::default(),
        };
        Ok(Source { task, events, before })
    }

    /// `None` if the task has been removed or damaged.
    pub(super) async fn source_if_stored(&self, run: &RunId) -> Result<Option<Source>, HostError> {
        match self.source(run).await {
            Ok(source) => Ok(Some(source)),
            Err(error) => Loss::of(run, error).map(|_| None),
        }
    }

    /// `newest`, and the tasks that it has rerun in turn, as far as they are stored.
    pub(super) async fn with_older_tasks(
        &self,
        newest: EarlierTask,
    ) -> Result<Vec<EarlierTask>, HostError> {
        let mut tasks = vec![newest];
        while tasks.len() < MAX_TASKS_BACK
            && let Some(record) = tasks.last().and_then(EarlierTask::record)
            // The user has turned down those replies.
            && !record.is_fresh
            && record.from.is_none()
            && let Some(older) = self.source_if_stored(&record.of.clone()).await?
        {
            tasks.push(older.fold());
        }
        Ok(tasks)
    }
}
