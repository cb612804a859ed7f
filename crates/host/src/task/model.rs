//! A task as it is stored now.

use llm_do_project::{
    RuntimeEvent,
    events::{EventKind, RunId, Usage},
    journal::{Filter, JournalError, RunInfo, Status},
};

use super::{
    chain::End,
    facts::Facts,
    plan::Refusal,
    state::{TaskState, Verdicts},
};
use crate::{
    error::{HostError, Loss},
    remote::Standing,
    runs::Runs,
};

/// One input, and the chain of runs that it takes to answer it. It is a snapshot: other processes
/// may go on with the task after it has been read.
#[derive(Clone)]
pub struct Task {
    pub(super) runs: Runs,
    /// The run by which it was asked for.
    pub(super) named: RunId,
    /// Its runs, oldest first. The last may be queued or lost.
    chain: Vec<RunId>,
    newest: Option<RunInfo>,
    state: TaskState,
    /// The run that has dropped it for another input.
    continued_by: Option<RunId>,
    /// It is not to go on, though its newest run may not have noticed yet.
    pub(super) is_cancelled: bool,
    has_denial: bool,
    is_on_fleet: bool,
}

impl Runs {
    /// The task that `run` belongs to.
    ///
    /// # Errors
    ///
    /// The log cannot be asked. A run that is missing or damaged is no error, but gives the state
    /// [`TaskState::Unknown`].
    pub async fn task(&self, run: &RunId) -> Result<Task, HostError> {
        let (newest, continued_by) = match self.walk_forward(run).await? {
            End::Newest(newest) => (newest, None),
            End::Continued { last, next } => (last, Some(next)),
            End::Lost(last, loss) => return self.task_without_a_run(run, last, loss).await,
        };
        let chain = self.walk_back(&newest.header).await?;
        let is_on_fleet = newest.header.origin.marks.fleet.is_some();
        let mut decisions = vec![newest.decisions.clone()];
        let mut standing = Standing::Idle;
        if newest.status != Status::Completed {
            for earlier in &chain[..chain.len() - 1] {
                decisions.push(self.decisions(earlier).await?);
            }
            if let Some(remote) = self.remote.as_ref().filter(|_| is_on_fleet) {
                standing = remote.standing(&newest.header.run_id, Some(&newest)).await?;
            }
        }
        let verdicts = Verdicts {
            is_cancelled: standing == Standing::Cancelled
                || decisions.iter().any(|decided| decided.is_cancelled),
            is_replaced: decisions.iter().any(|decided| decided.is_replaced),
        };
        let state = match continued_by {
            Some(_) if verdicts.is_cancelled => TaskState::Cancelled,
            Some(_) if verdicts.is_replaced => TaskState::Replaced,
            Some(_) => TaskState::Unknown(Loss::Continued(newest.header.run_id.clone())),
            None => TaskState::of(&newest, verdicts, standing),
        };
        Ok(Task {
            runs: self.clone(),
            named: run.clone(),
            chain,
            newest: Some(newest),
            state,
            continued_by,
            is_cancelled: verdicts.is_cancelled,
            has_denial: decisions.iter().any(|decided| !decided.denials.is_empty()),
            is_on_fleet,
        })
    }

    /// The task whose run `last` is not in the log, because it is queued or because it is lost.
    async fn task_without_a_run(
        &self,
        named: &RunId,
        last: RunId,
        loss: Loss,
    ) -> Result<Task, HostError> {
        let standing = match (&self.remote, &loss) {
            (Some(remote), Loss::Missing(_)) => remote.standing(&last, None).await?,
            _ => Standing::Idle,
        };
        let state = match standing {
            Standing::Idle => TaskState::Unknown(loss),
            Standing::Cancelled => TaskState::Cancelled,
            Standing::Due => match self.decisions(&last).await? {
                decided if decided.is_cancelled => TaskState::Cancelled,
                decided if decided.is_replaced => TaskState::Replaced,
                _ => TaskState::Queued,
            },
        };
        Ok(Task {
            runs: self.clone(),
            named: named.clone(),
            chain: vec![last],
            newest: None,
            is_cancelled: state == TaskState::Cancelled,
            state,
            continued_by: None,
            has_denial: false,
            is_on_fleet: standing != Standing::Idle,
        })
    }

    /// The run that `name` stands for: an id, the start of one, or `last` for the newest that was
    /// started in the current folder. It may be one that is still queued on the fleet.
    ///
    /// # Errors
    ///
    /// There is no such run, or more than one.
    pub async fn find(&self, name: &str) -> Result<RunId, HostError> {
        if name == "last" {
            return self.last_here().await;
        }
        match (self.log.find(name).await, &self.remote) {
            (Err(missing @ JournalError::NotFound(_)), Some(remote)) => {
                remote.find(name).await?.ok_or(HostError::NoSuchRun(missing))
            }
            (found, _) => found.map_err(HostError::NoSuchRun),
        }
    }

    async fn last_here(&self) -> Result<RunId, HostError> {
        let here = std::env::current_dir().map_err(HostError::NoCurrentFolder)?;
        let mut filter = Filter::default();
        filter.folder = Some(here.to_string_lossy().into_owned());
        filter.limit = Some(1);
        let mut listing = self.log.list(&filter).await?;
        let last = listing.runs.pop().map(|run| run.header);
        // A journal that does not open has no known folder. If it is newer than the run that was
        // found, it may be the one that is meant.
        let since_ms = last.as_ref().map_or(0, |run| run.started_at_ms);
        let since = std::time::UNIX_EPOCH + std::time::Duration::from_millis(since_ms);
        let is_newer = |error: &JournalError| match error {
            JournalError::Damaged { path, .. } | JournalError::Newer { path, .. } => {
                path.metadata().and_then(|file| file.modified()).is_ok_and(|at| at > since)
            }
            _ => false,
        };
        match listing.unreadable.into_iter().find(is_newer) {
            Some(error) => Err(HostError::LastRunUnreadable(error)),
            None => last.map(|run| run.run_id).ok_or(HostError::NoLastRun(here)),
        }
    }
}

impl Task {
    /// Where it stands.
    pub fn state(&self) -> &TaskState {
        &self.state
    }

    /// Its runs, oldest first.
    pub fn runs(&self) -> &[RunId] {
        &self.chain
    }

    /// The id of its newest run, which may be queued or lost.
    pub fn newest_id(&self) -> &RunId {
        self.chain.last().unwrap_or(&self.named)
    }

    /// Its newest run, unless that is queued or lost.
    pub fn newest(&self) -> Option<&RunInfo> {
        self.newest.as_ref()
    }

    /// What its runs have used, as far as the newest one says. This reads no events.
    pub fn usage(&self) -> Usage {
        self.newest.as_ref().map(|run| run.task_usage).unwrap_or_default()
    }

    /// The events of its runs so far, with their attachments and perhaps without their deltas.
    ///
    /// # Errors
    ///
    /// One of its runs is missing, or cannot be read.
    pub async fn events(&self) -> Result<Vec<RuntimeEvent>, HostError> {
        match &self.newest {
            Some(_) => self.runs.events_of(&self.chain).await,
            None => Ok(Vec::new()),
        }
    }

    /// What its events add up to.
    ///
    /// # Errors
    ///
    /// The errors of [`events`](Self::events).
    pub async fn facts(&self) -> Result<Facts, HostError> {
        Ok(self.fold(&self.events().await?))
    }

    /// The schema that a caller has asked its answer to have, if any.
    ///
    /// # Errors
    ///
    /// The errors of [`events`](Self::events).
    #[doc(hidden)]
    pub async fn output_schema(&self) -> Result<Option<serde_json::Value>, HostError> {
        let newest = self.events().await?.into_iter().rev().find_map(|event| match event.kind {
            EventKind::RunStarted { options, .. } => options,
            _ => None,
        });
        Ok(newest.and_then(|options| options.output_schema.clone()))
    }

    /// [`facts`](Self::facts), for a caller that has read its `events` already.
    #[doc(hidden)]
    pub fn fold(&self, events: &[RuntimeEvent]) -> Facts {
        let mut facts = Facts::default();
        for event in events {
            facts.apply(event);
        }
        facts.has_refusal |= self.has_denial;
        facts
    }

    /// Whether the run by which it was asked for is its newest.
    pub(crate) fn is_named_by_newest(&self) -> bool {
        self.named == *self.newest_id()
    }

    pub(crate) fn continued_by(&self) -> Option<&RunId> {
        self.continued_by.as_ref()
    }

    pub(crate) fn is_on_fleet(&self) -> bool {
        self.is_on_fleet
    }

    pub(crate) async fn reread(&self) -> Result<Self, HostError> {
        self.runs.task(&self.named).await
    }

    /// Its newest run, if the task has ended and can be rerun.
    pub(crate) fn run_to_rerun(&self) -> Result<&RunInfo, HostError> {
        match (self.newest(), self.state()) {
            (Some(newest), _) if newest.status != Status::Running => Ok(newest),
            (None, TaskState::Unknown(loss)) => Err(loss.clone().into()),
            (None, TaskState::Cancelled) => Err(HostError::NothingToRerun(self.named.clone())),
            _ => Err(HostError::StillRunning(self.newest_id().clone())),
        }
    }

    pub(crate) fn refusal(&self, refusal: Refusal) -> HostError {
        let run = self.newest_id().clone();
        match refusal {
            Refusal::StillRunning => HostError::StillRunning(run),
            Refusal::NotEnded => HostError::NotEnded(run),
            Refusal::FlagsAreFixed => HostError::FlagsAreFixed(run),
            Refusal::Cancelled => HostError::Cancelled(run),
            Refusal::Replaced => HostError::Replaced(run),
            Refusal::Lost(loss) => loss.into(),
        }
    }
}
