//! One attempt at a task. It finds out from the store what is left to do, so it is safe to run it any number of times.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::try_join_all;
use llm_do_host::{
    Group, Host, HostError, Loss, RunSpec, TaskState, Terms,
    project::{
        CancelHandle, EventCallback, Outcome, RuntimeEvent,
        events::{AgentEvent, AnswerChannel, Answerer, CancelReason, EventKind, RunError},
        journal::{FleetMark, JournalError, Origin, RunInfo, Status},
        runtime::{CallbackError, new_run_id},
    },
};

use super::shared::Shared;
use crate::{
    bucket::Bucket,
    log::{State, records::key},
    submission::{Answers, Submission, cancel_key, submission_key},
};

pub(super) enum Failure {
    /// This worker will not run the task, though one with another copy of the project might.
    Refused(String),
    /// The task is unfinished, and the next attempt resumes it.
    CutOff(String),
}

impl From<JournalError> for Failure {
    fn from(error: JournalError) -> Self {
        match error {
            JournalError::Io { .. }
            | JournalError::Alive(_)
            | JournalError::Claimed(_)
            | JournalError::Exists(_) => Self::CutOff(error.to_string()),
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

/// What the earlier attempts at a submission have left.
enum Left {
    Nothing,
    /// Its newest run, which can write no more.
    Stopped(Box<State>),
    /// Its task has gone on without it.
    TakenOver,
}

impl Shared {
    /// Finds the submission's newest run, and seals it.
    async fn seal_earlier_attempts(&self, mark: &FleetMark) -> Result<Left, Failure> {
        let first = &mark.submission;
        if self.log.bucket.list(&format!("runs/{first}")).await?.is_empty() {
            return Ok(Left::Nothing);
        }
        loop {
            let task = self.runs.task(first).await?;
            let newest = match (task.newest(), task.state()) {
                (None, TaskState::Unknown(Loss::ResumedOffRecord(_))) => {
                    return Ok(Left::TakenOver);
                }
                (None, _) => {
                    return Err(Failure::Refused("its run has been removed or damaged".into()));
                }
                (Some(newest), _) => newest,
            };
            match &newest.header.origin.marks.fleet {
                Some(theirs) if theirs.submission == *first && newest.successor.is_none() => {
                    // A newer attempt is running the task. This worker was suspended before it
                    // began, and must not take the task back.
                    if theirs.attempt_ms > mark.attempt_ms && newest.status == Status::Running {
                        return Err(Failure::CutOff("a later attempt has the task".into()));
                    }
                }
                _ => return Ok(Left::TakenOver),
            }
            let sealed = self.log.seal(self.log.state(&newest.header.run_id).await?).await?;
            if sealed.info.successor.is_none() {
                self.confirm_claim(&sealed).await?;
                return Ok(Left::Stopped(sealed.into()));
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

    /// The run that goes on from `newest`, if there is a reason for one. It inherits the task's flags.
    async fn resumption(
        &self,
        newest: &State,
        is_stopped: bool,
        sent: &RunSpec,
    ) -> Result<Option<RunSpec>, Failure> {
        let RunInfo { header, decisions, .. } = &newest.info;
        let mut spec = RunSpec::resuming(&header.run_id).with_approvals(sent.approvals);
        spec.agent.clone_from(&sent.agent);
        if decisions.is_cancelled || newest.info.status == Status::Completed {
            return Ok(None);
        }
        if newest.was_cut_off() {
            spec.warnings.push(
                "the worker that had this run was lost or stopped, and another is resuming it"
                    .into(),
            );
        } else if let Some(given) =
            self.log.bucket.get::<Answers>(&key(&header.run_id, "answers")).await?
        {
            spec.answers = given.answers;
            // A no that came at the same time as a yes holds.
            spec.answers.retain(|(step, _)| !decisions.denials.contains_key(step));
            spec.answered_by =
                given.answered_by.unwrap_or_else(|| Answerer::new(AnswerChannel::Other));
            spec.overrides = given.flags;
            spec.overrides.allow.extend(given.allow);
        } else {
            // A run that is stopped at once becomes the successor, and so ends the wait for an answer.
            let ends_a_wait = is_stopped && newest.info.waits_for_approval();
            if decisions.denials.is_empty() && !ends_a_wait {
                return Ok(None);
            }
        }
        Ok(Some(spec))
    }

    /// The group whose budget `submission` draws on.
    async fn group_of(&self, submission: &Submission) -> Result<Option<Group>, Failure> {
        let group = match (&submission.group, &submission.budget) {
            (Some(id), _) => self.runs.join_group(id).await?,
            (None, Some(budget)) => {
                let bucket = &self.log.bucket;
                let folder = format!("budgets/{}", budget.id);
                let mut spent = budget.spent_before;
                for (worker, _) in bucket.list(&folder).await? {
                    spent += bucket.get(&format!("{folder}/{worker}")).await?.unwrap_or_default();
                }
                let id = format!("group-{}", budget.id);
                let terms = Terms {
                    limits: budget.limits,
                    job: submission.job.clone().unwrap_or_default(),
                };
                self.runs.adopt_group(&id, &terms, spent).await?
            }
            (None, None) => return Ok(None),
        };
        group.budget().set_sharers(self.workers.load(Relaxed));
        Ok(Some(group))
    }

    /// The host for `submission`, if this worker has the same project as its sender.
    async fn host_for(&self, submission: &Submission) -> Result<Host, Failure> {
        let host = self.host(&submission.variant).await;
        let host = host.map_err(|error| Failure::Refused(format!("on the worker, {error}")))?;
        let mut sent = Origin::default();
        sent.files.clone_from(&submission.files);
        let changed = host.project().changes_since(&sent).join(", ");
        if !changed.is_empty() {
            return Err(Failure::Refused(format!(
                "the workers' copy of the project differs from the sender's, in {changed}; give both the same files, and restart the workers"
            )));
        }
        Ok(host.marking(|marks| marks.is_judge = submission.variant.is_judge))
    }

    pub(super) async fn attempt(
        &self,
        mark: FleetMark,
        cancel: CancelHandle,
    ) -> Result<(), Failure> {
        let bucket = &self.log.bucket;
        let submission: Option<Submission> = bucket.get(&submission_key(&mark.submission)).await?;
        let submission = submission.ok_or_else(|| {
            Failure::Refused(format!(
                "the worker's store, {}, does not have the task; give it the sender's LLM_DO_STORE",
                bucket.url_of("")
            ))
        })?;
        let host = self.host_for(&submission).await?;
        let stoppable = [mark.submission.as_str()].into_iter().chain(submission.job.as_deref());
        let cancels: Vec<_> = stoppable.map(cancel_key).collect();
        let (is_stopped, group) = tokio::try_join!(
            async { Ok(any_exists(bucket, &cancels).await?) },
            self.group_of(&submission)
        )?;
        if is_stopped {
            cancel.cancel();
        }
        let (id, mut spec) = match self.seal_earlier_attempts(&mark).await? {
            Left::Nothing => (mark.submission.clone(), submission.spec),
            Left::Stopped(newest) => {
                match self.resumption(&newest, is_stopped, &submission.spec).await? {
                    Some(spec) => (new_run_id(), spec),
                    None => return Ok(()),
                }
            }
            Left::TakenOver => return Ok(()),
        };
        let check = CancelCheck { bucket, keys: &cancels, cancel: cancel.clone() };
        spec.cancel = Some(cancel);
        let count = |event: &RuntimeEvent| {
            if let Some(usage) = event.agent_event().and_then(AgentEvent::usage) {
                self.metrics.tokens.fetch_add(usage.total_tokens(), Relaxed);
            }
        };
        let host =
            group.into_iter().fold(host.for_attempt(mark, submission.sender), Host::in_group);
        let (_, run) = host.start_as(id, spec, (check, count)).await?;
        let outcome = run.await;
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
