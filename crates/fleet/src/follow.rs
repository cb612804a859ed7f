//! Follows a task from run to run, so that its sender sees what it would have seen on one machine.
//!
//! The events come from the store, and show the task's state. Temporal is asked only for what the
//! store cannot know: that no worker will resume the task.

use std::{sync::Arc, time::Duration};

use llm_do_host::{
    Answer, Approvals, Following, HostError, Overrides, RemoteRun, RunLog, Watcher,
    project::{
        CancelHandle, Outcome, Runtime, RuntimeEvent,
        events::{CancelReason, EventKind, RunError, RunId},
        journal::{RunInfo, Successor},
        runtime::{Approver, Decision, async_trait},
    },
};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    client::Fleet,
    log::cursor::{Cursor, POLL_EVERY},
    now_ms,
    submission::{Submission, cancel_key, submission_key},
    temporal::Closed,
};

/// How long to wait for a cancel to take effect. The command exits three seconds after Ctrl-C in
/// any case.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);
const ANSWER_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// How often a submission is woken without a new event, before its sender gives up.
const MAX_IDLE_WAKES: usize = 50;

enum Workflow {
    /// None is known to be running.
    Idle,
    Running(AbortOnDropHandle<Closed>),
    Closed(Closed),
}

pub(crate) struct Follower {
    fleet: Fleet,
    unwoken: Option<String>,
    following: Following,
    approver: Option<Arc<dyn Approver>>,
    /// Whether to keep following a run that has stopped for an approval.
    waits: bool,
    cancel: CancelHandle,
    workflow: Workflow,
    run: RunId,
    cursor: Cursor,
    has_begun: bool,
    /// The last event of `run`. It is held back until it is known to be the last of the task.
    ending: Option<RuntimeEvent>,
}

fn outcome_of(event: &RuntimeEvent) -> Option<&Outcome> {
    if let EventKind::RunFinished { outcome, .. } = &event.kind { Some(outcome) } else { None }
}

fn waits(watcher: &Watcher) -> bool {
    watcher.approvals == Approvals::Wait
        || watcher.approver.as_ref().is_some_and(|approver| approver.is_available())
}

/// A worker has nobody to ask. It pauses the run if someone will answer, and otherwise ends it as one
/// machine would.
pub(crate) fn approvals_on_worker(watcher: &Watcher) -> Approvals {
    if waits(watcher) || watcher.following == Following::Detach {
        Approvals::Defer
    } else {
        Approvals::Ask
    }
}

impl Follower {
    /// Follows from `run` on. `unwoken` is the queue of a submission that has only just been stored.
    pub(crate) fn new(fleet: Fleet, run: RunId, unwoken: Option<String>, watcher: Watcher) -> Self {
        Self {
            fleet,
            unwoken,
            following: watcher.following,
            waits: waits(&watcher),
            approver: watcher.approver.filter(|approver| approver.is_available()),
            cancel: watcher.cancel,
            workflow: Workflow::Idle,
            run,
            cursor: Cursor::default(),
            has_begun: false,
            ending: None,
        }
    }

    async fn wake(&mut self) -> Result<(), HostError> {
        let (submission, queue) = match self.unwoken.take() {
            Some(queue) => (self.run.clone(), queue),
            None => {
                let submission = self.fleet.submission_of(&self.run).await?;
                let queue = self.fleet.queue_of(&submission).await?;
                (submission, queue)
            }
        };
        self.fleet.wake(&submission, &queue).await?;
        let closing = tokio::spawn(self.fleet.temporal.clone().closed(submission));
        self.workflow = Workflow::Running(AbortOnDropHandle::new(closing));
        Ok(())
    }

    /// Whether a worker has a reason to go on with the run, which has stopped to wait.
    async fn is_decided(&self) -> Result<bool, HostError> {
        let log = &self.fleet.log;
        Ok(log.is_answered(&self.run).await?
            || !log.info(&self.run).await?.decisions.denials.is_empty())
    }

    /// The run's new events, without its last. Empty if there are none.
    async fn read(&mut self) -> Result<Vec<RuntimeEvent>, HostError> {
        while let Some(mut events) = self.cursor.read(&self.fleet.log.bucket, &self.run).await? {
            self.ending = events.pop_if(|event| outcome_of(event).is_some());
            if !events.is_empty() {
                self.has_begun = true;
                return Ok(events);
            }
        }
        Ok(Vec::new())
    }

    /// The events that end the task with an outcome that no run has stored.
    fn end_with(&mut self, outcome: Outcome) -> Vec<RuntimeEvent> {
        let mut events = Vec::from(Runtime::unstarted_run(outcome.clone()));
        for event in &mut events {
            event.run_id = self.run.clone();
            event.timestamp_ms = now_ms();
        }
        if let Some(mut ending) = self.ending.take() {
            if let EventKind::RunFinished { outcome: stored, .. } = &mut ending.kind {
                *stored = outcome;
            }
            events[1] = ending;
        }
        events.split_off(self.has_begun.into())
    }

    /// Takes back a resume that the workers have refused, so that it can be sent again with another
    /// project or other flags.
    async fn withdraw_resume(&self) -> Result<(), HostError> {
        let bucket = &self.fleet.log.bucket;
        let sent = bucket.get::<Submission>(&submission_key(&self.run)).await?;
        if !self.has_begun && sent.is_some_and(|sent| sent.spec.follows.is_some()) {
            bucket.put(&cancel_key(self.run.as_str()), &()).await?;
        }
        Ok(())
    }

    async fn advance(&mut self) -> Result<Vec<RuntimeEvent>, HostError> {
        let mut idle_wakes = 0;
        loop {
            if let Workflow::Running(closing) = &mut self.workflow
                && self.following == Following::Collect
            {
                let closed = tokio::select! {
                    closed = closing => closed.unwrap_or(Closed::Completed),
                    error = self.fleet.log.bucket.lost() => return Err(error.into()),
                };
                self.workflow = Workflow::Closed(closed);
            }
            let events = self.read().await?;
            if !events.is_empty() {
                return Ok(events);
            }
            if self.cursor.is_at_end {
                let outcome = self.ending.as_ref().and_then(outcome_of).cloned();
                let is_completed = matches!(outcome, Some(Outcome::Completed(_)));
                match if is_completed { None } else { self.fleet.log.successor(&self.run).await? } {
                    Some(Successor::Stored(next)) => {
                        self.run = next;
                        self.cursor = Cursor::default();
                        self.ending = None;
                        continue;
                    }
                    Some(other) => return Err(other.refusal(&self.run).into()),
                    None => {}
                }
                if !is_completed && self.fleet.log.info(&self.run).await?.decisions.is_cancelled {
                    return Ok(self.end_with(Outcome::Cancelled(CancelReason::Requested)));
                }
                match outcome {
                    None | Some(Outcome::Cancelled(CancelReason::Terminated)) => {}
                    Some(Outcome::Paused | Outcome::Failed(RunError::NeedsApproval { .. }))
                        if self.is_decided().await? => {}
                    Some(Outcome::Paused) if self.waits => {
                        self.workflow = Workflow::Idle;
                        self.wait_for_answer().await?;
                        continue;
                    }
                    Some(Outcome::Paused)
                        if let Some(call) =
                            self.fleet.log.info(&self.run).await?.waiting.first() =>
                    {
                        // As on one machine with nobody to ask.
                        let error = call.to_request().unanswered();
                        return Ok(self.end_with(Outcome::Failed(error)));
                    }
                    Some(_) => return Ok(self.ending.take().into_iter().collect()),
                }
            }
            match &mut self.workflow {
                Workflow::Running(closing) => {
                    if let Ok(closed) = timeout(POLL_EVERY, closing).await {
                        self.workflow = Workflow::Closed(closed.unwrap_or(Closed::Completed));
                    }
                }
                Workflow::Idle => self.wake().await?,
                Workflow::Closed(Closed::Completed) if idle_wakes == MAX_IDLE_WAKES => {
                    let why =
                        "the workers find nothing to do for this run, though it has not ended";
                    return Ok(self.end_with(Outcome::Failed(RunError::Internal(why.into()))));
                }
                Workflow::Closed(Closed::Completed) => {
                    idle_wakes += 1;
                    sleep(POLL_EVERY).await;
                    self.wake().await?;
                }
                Workflow::Closed(Closed::Cancelled) => {
                    return Ok(self.end_with(Outcome::Cancelled(CancelReason::Requested)));
                }
                Workflow::Closed(Closed::Refused(why)) => {
                    let error = RunError::InvalidProject(why.clone());
                    self.withdraw_resume().await?;
                    return Ok(self.end_with(Outcome::Failed(error)));
                }
                Workflow::Closed(Closed::Failed(why)) => {
                    let error =
                        RunError::Internal(format!("the fleet has given up on this run: {why}"));
                    self.withdraw_resume().await?;
                    return Ok(self.end_with(Outcome::Failed(error)));
                }
            }
        }
    }

    /// Returns once the paused run has been answered, here or anywhere else, or has been resumed.
    async fn wait_for_answer(&self) -> Result<(), HostError> {
        let log = &self.fleet.log;
        let info = log.info(&self.run).await?;
        let elsewhere = async {
            while log.info(&self.run).await?.waits_for_approval() {
                sleep(ANSWER_POLL_INTERVAL).await;
            }
            Ok(())
        };
        tokio::select! {
            answered = elsewhere => answered,
            answered = self.ask(&info) => answered,
        }
    }

    /// Asks this process's approver about the calls until it answers one. The next run asks about
    /// the others again.
    async fn ask(&self, run: &RunInfo) -> Result<(), HostError> {
        for request in run.waiting.iter().filter_map(|call| call.request.as_ref()) {
            let Some(approver) = &self.approver else { break };
            let (answer, allow) = match approver.decide(request).await {
                Decision::Approve | Decision::Fill(_) => (Answer::Approve, None),
                Decision::ApproveForRun => (Answer::Approve, request.rule.clone()),
                Decision::Deny(reason) => (Answer::Deny(reason), None),
                _ => continue,
            };
            let mut flags = Overrides::default();
            flags.allow.extend(allow);
            let answers = vec![(request.step_id, answer)];
            return match self.fleet.answer(run, answers, approver.answerer(request), flags).await {
                Err(HostError::NotWaiting { .. }) => Ok(()),
                answered => answered,
            };
        }
        std::future::pending().await
    }

    /// Stops the task, and returns its last events.
    async fn stop(&mut self, reason: CancelReason) -> Vec<RuntimeEvent> {
        let mut events = Vec::new();
        let stopping = async {
            self.fleet.stop(&self.run).await?;
            loop {
                match self.read().await? {
                    more if more.is_empty() => return Ok::<_, HostError>(()),
                    more => events.extend(more),
                }
            }
        };
        if !matches!(timeout(CANCEL_TIMEOUT, stopping).await, Ok(Ok(()))) {
            (self.fleet.warn)(
                "the fleet has not confirmed the cancel; `llm-do runs list --status running` shows what is still running",
            );
        }
        let outcome = match self.ending.as_ref().and_then(outcome_of) {
            Some(outcome @ (Outcome::Completed(_) | Outcome::Failed(_))) => outcome.clone(),
            _ => Outcome::Cancelled(reason),
        };
        events.extend(self.end_with(outcome));
        events
    }
}

#[async_trait]
impl RemoteRun for Follower {
    async fn next_batch(&mut self) -> Vec<RuntimeEvent> {
        let cancel = self.cancel.clone();
        let next = async {
            // A cancel does not interrupt this, or it could reach Temporal before the workflow that
            // it is meant for.
            if self.unwoken.is_some() || self.following == Following::Detach {
                self.wake().await?;
            }
            if self.following == Following::Detach {
                return Ok(Vec::new());
            }
            tokio::select! {
                biased;
                reason = cancel.cancelled() => Ok(self.stop(reason).await),
                events = self.advance() => events,
            }
        };
        next.await.unwrap_or_else(|error| {
            self.end_with(Outcome::Failed(RunError::Callback(error.to_string())))
        })
    }
}
