//! One attempt at a task. It finds out from the store what is left to do, so it is safe to run it any number of times.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::try_join_all;
use llm_do_host::{
    FLEET_MARK, Host, HostError, RunSpec,
    project::{
        CancelHandle, EventCallback, Outcome, RuntimeEvent,
        events::{
            AgentEvent, AnswerChannel, Answerer, CancelReason, EventKind, RunError, RunId, Usage,
        },
        journal::{JournalError, Origin, Status, Successor},
        runtime::CallbackError,
    },
};
use serde_json::json;

use super::Shared;
use crate::{
    bucket::Bucket,
    log::{State, records::key},
    task::{Answers, Mark, Task, cancel_key, task_key},
};

/// Begins the message of a task that no worker will run as it is.
pub(crate) const REFUSED: &str = "refused: ";

pub(super) enum Failure {
    /// This worker will not run the task, though one with another copy of the project might.
    Refused(String),
    /// The task is unfinished, and the next attempt resumes it.
    CutOff(String),
}

impl From<JournalError> for Failure {
    fn from(error: JournalError) -> Self {
        match error {
            JournalError::Io { .. } | JournalError::Alive(_) | JournalError::Claimed(_) => {
                Self::CutOff(error.to_string())
            }
            _ => Self::Refused(error.to_string()),
        }
    }
}

impl From<HostError> for Failure {
    fn from(error: HostError) -> Self {
        match error {
            HostError::Log(error) => error.into(),
            HostError::ShuttingDown => Self::CutOff(error.to_string()),
            _ => Self::Refused(error.to_string()),
        }
    }
}

async fn any_exists(bucket: &Bucket, keys: &[String]) -> Result<bool, JournalError> {
    Ok(try_join_all(keys.iter().map(|key| bucket.get::<()>(key)))
        .await?
        .iter()
        .any(Option::is_some))
}

/// Checks again for a cancel once the run is in the store. It is the run's reader, so no tool
/// executes before the check.
struct CancelCheck<'a> {
    bucket: &'a Bucket,
    keys: &'a [String],
    cancel: CancelHandle,
}

impl EventCallback for CancelCheck<'_> {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        if matches!(event.kind, EventKind::RunStarted { .. })
            && any_exists(self.bucket, self.keys).await?
        {
            self.cancel.cancel();
        }
        Ok(())
    }
}

/// The state of a task.
enum TaskState {
    Unbegun,
    /// Its newest run, which has stopped, and what all its runs have used.
    Stopped(Box<State>, Usage),
    /// Another task has resumed it.
    TakenOver,
}

impl Shared {
    /// Goes from the task's first run to its newest, and seals that one.
    async fn standing(&self, mark: &Mark) -> Result<TaskState, Failure> {
        let (log, mut run, mut spent) = (&self.log, mark.task.clone(), Usage::default());
        loop {
            let state = match log.state(&run).await {
                Err(JournalError::NotFound(_))
                    if run == mark.task
                        && log.bucket.list(&format!("runs/{run}")).await?.is_empty() =>
                {
                    return Ok(TaskState::Unbegun);
                }
                Err(JournalError::NotFound(_)) if run == mark.task => {
                    return Err(Failure::CutOff(
                        "its run has just begun elsewhere, or has been removed".into(),
                    ));
                }
                state => state?,
            };
            match Mark::of(&state.info.header) {
                Some(theirs) if theirs.task != mark.task => return Ok(TaskState::TakenOver),
                // A newer attempt is running the task. This worker was suspended before it began,
                // and must not take the task back.
                Some(theirs)
                    if theirs.attempt_ms > mark.attempt_ms
                        && state.info.status == Status::Running =>
                {
                    return Err(Failure::CutOff("a later attempt has the task".into()));
                }
                _ => {}
            }
            let state = log.seal(state).await?;
            spent += state.info.usage;
            match &state.info.successor {
                Some(Successor::Stored(next)) => run = next.clone(),
                Some(Successor::NotStored) => return Ok(TaskState::TakenOver),
                None => {
                    return self
                        .confirm_claim(&state)
                        .await
                        .map(|()| TaskState::Stopped(state.into(), spent));
                }
            }
        }
    }

    /// A worker may have died between beginning a run and recording that it resumes another.
    async fn confirm_claim(&self, run: &State) -> Result<(), Failure> {
        let header = &run.info.header;
        let Some(earlier) =
            header.resumed_from.as_ref().filter(|_| run.info.status == Status::Interrupted)
        else {
            return Ok(());
        };
        self.log.bucket.put(&key(earlier, &format!("followers/{}", header.run_id)), &()).await?;
        match self.log.state(earlier).await {
            Ok(earlier) if earlier.info.status != Status::Completed => {
                Ok(self.log.link(&earlier.info.header, header.run_id.as_str()).await?)
            }
            Ok(_) | Err(JournalError::NotFound(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// What to start for the task now, if anything.
    async fn next_spec(
        &self,
        mark: &Mark,
        is_cancelled: bool,
        sent: RunSpec,
        host: &Host,
    ) -> Result<Option<RunSpec>, Failure> {
        let (newest, spent) = match self.standing(mark).await? {
            TaskState::TakenOver => return Ok(None),
            TaskState::Stopped(newest, spent) => (newest, spent),
            TaskState::Unbegun => {
                let mut spec = sent;
                spec.id = Some(mark.task.clone());
                return Ok(Some(spec));
            }
        };
        let run: &RunId = &newest.info.header.run_id;
        // It inherits the rules that answers have added.
        let mut spec = RunSpec::resuming(run).with_approvals(sent.approvals);
        (spec.overrides, spec.agent) = (sent.overrides, sent.agent);
        if newest.info.waits_for_approval() {
            match self.log.bucket.get::<Answers>(&key(run, "answers")).await? {
                Some(given) => {
                    spec.answers = given.answers;
                    spec.answered_by =
                        given.answered_by.unwrap_or_else(|| Answerer::new(AnswerChannel::Other));
                    spec.overrides.allow.extend(given.allow);
                }
                // Start a run that is cancelled at once. It becomes the successor, and so ends the
                // wait for an answer.
                None if is_cancelled => {}
                None => return Ok(None),
            }
        } else if newest.was_cut_off() {
            spec.warnings.push(
                "the worker that had this run was lost or stopped, and another is resuming it"
                    .into(),
            );
        } else {
            return Ok(None);
        }
        // Limits apply to each run, so give this one only what the earlier runs have left.
        let (limits, overrides) =
            (&host.project().runtime().settings().limits, &mut spec.overrides);
        overrides.max_tokens = overrides
            .max_tokens
            .or(limits.max_tokens)
            .map(|most| most.saturating_sub(spent.total_tokens()));
        overrides.max_cost_usd = overrides
            .max_cost_usd
            .or(limits.max_cost_usd)
            .map(|most| (most - spent.cost_usd.unwrap_or(0.0)).max(0.0));
        Ok(Some(spec))
    }

    pub(super) async fn attempt(&self, mark: Mark, cancel: CancelHandle) -> Result<(), Failure> {
        let task: Option<Task> = self.log.bucket.get(&task_key(&mark.task)).await?;
        let task = task.ok_or_else(|| {
            Failure::Refused(format!(
                "the worker's store, {}, does not have the task; give it the sender's LLM_DO_STORE",
                self.log.bucket.url_of("")
            ))
        })?;
        let host = self
            .host(&task.variant)
            .await
            .map_err(|error| Failure::Refused(format!("on the worker, {error}")))?;
        let mut sent = Origin::default();
        sent.files = task.files;
        let changed = host.project().changes_since(&sent).join(", ");
        if !changed.is_empty() {
            return Err(Failure::Refused(format!(
                "the workers' copy of the project differs from the sender's, in {changed}; give both the same files, and restart the workers"
            )));
        }
        let cancels: Vec<_> =
            [mark.task.as_str()].into_iter().chain(task.job.as_deref()).map(cancel_key).collect();
        let is_cancelled = any_exists(&self.log.bucket, &cancels).await?;
        if is_cancelled {
            cancel.cancel();
        }
        let Some(mut spec) = self.next_spec(&mark, is_cancelled, task.spec, &host).await? else {
            return Ok(());
        };
        let share = match &task.budget {
            Some(budget) => Some(self.budgets.join(&self.log.bucket, budget).await?),
            None => None,
        };
        let check =
            CancelCheck { bucket: &self.log.bucket, keys: &cancels, cancel: cancel.clone() };
        (spec.cancel, spec.budget) =
            (Some(cancel), share.as_ref().map(|share| share.budget.clone()));
        let count = |event: &RuntimeEvent| {
            if let Some(
                &(AgentEvent::ModelReplied { usage, .. } | AgentEvent::Spent { usage, .. }),
            ) = event.agent_event()
            {
                self.metrics.tokens.fetch_add(usage.total_tokens(), Relaxed);
                for share in share.iter() {
                    share.spend(usage);
                }
            }
        };
        let host = host.with_extra(FLEET_MARK, json!(mark)).on_behalf_of(task.sender);
        let outcome = host.start(spec, (check, count)).await?.1.await;
        self.metrics.count(&outcome);
        match outcome {
            Outcome::Cancelled(CancelReason::Terminated) => {
                Err(Failure::CutOff("its run was stopped on this worker".into()))
            }
            Outcome::Failed(RunError::Callback(why)) => Err(Failure::CutOff(why)),
            // A model's or a tool's failure is the run's outcome, which its events have.
            _ => Ok(()),
        }
    }
}
