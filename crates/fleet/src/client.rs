//! A connection to the fleet: it wakes, answers and stops submissions.

use llm_do_host::{
    Answer, Detail, HostError, Overrides, RunLog, Runs,
    project::{
        events::{Answerer, RunId, StepId},
        journal::{JournalError, RunInfo, Status},
        runtime::new_run_id,
    },
};
use tokio::time::timeout;

use crate::{
    Warn,
    bucket::PROBE_TIMEOUT,
    log::{ObjectLog, records::key},
    submission::{Address, Answers, cancel_key, submission_key},
    temporal::Temporal,
};

#[derive(Debug, thiserror::Error)]
enum ClientError {
    #[error("the run {0} does not belong to a fleet")]
    NotOfFleet(RunId),
    #[error("{source}; the answer is stored, and `llm-do resume {run}` has a worker take it")]
    AnswerNotTaken { run: RunId, source: HostError },
}

impl From<ClientError> for HostError {
    fn from(error: ClientError) -> Self {
        Self::Remote(error.into())
    }
}

#[derive(Clone)]
pub(crate) struct Fleet {
    pub(crate) log: ObjectLog,
    pub(crate) temporal: Temporal,
    pub(crate) warn: Warn,
}

impl Fleet {
    /// The submission that `run` belongs to. A run that has not begun is the first of its own.
    pub(crate) async fn submission_of(&self, run: &RunId) -> Result<RunId, HostError> {
        let reader = match self.log.read(run, Detail::Replay).await {
            Err(JournalError::NotFound(_)) => return Ok(run.clone()),
            reader => reader?,
        };
        let mark = reader.header().origin.marks.fleet.clone();
        Ok(mark.ok_or_else(|| ClientError::NotOfFleet(run.clone()))?.submission)
    }

    pub(crate) async fn queue_of(&self, submission: &RunId) -> Result<String, HostError> {
        let found: Option<Address> = self.log.bucket.get(&submission_key(submission)).await?;
        Ok(found.ok_or_else(|| JournalError::NotFound(submission.to_string()))?.queue)
    }

    /// Asks a worker to look at the submission. This is always safe to repeat.
    pub(crate) async fn wake(&self, submission: &RunId, queue: &str) -> Result<(), HostError> {
        Ok(self.temporal.wake(submission, queue).await?)
    }

    /// Answers calls of a run that has stopped, and asks a worker to resume it. `flags` apply for
    /// the rest of its task.
    pub(crate) async fn answer(
        &self,
        run: &RunInfo,
        answers: Vec<(StepId, Answer)>,
        answerer: Answerer,
        mut flags: Overrides,
    ) -> Result<(), HostError> {
        let id = &run.header.run_id;
        let step = answers.first().map_or(StepId::new(0), |(step, _)| *step);
        let too_late = || HostError::NotWaiting { run: id.clone(), step };
        let submission = &run.header.origin.marks.fleet.as_ref().ok_or_else(too_late)?.submission;
        let queue = self.queue_of(submission).await?;
        let allow = std::mem::take(&mut flags.allow);
        let given =
            Answers { sender: new_run_id(), answers, answered_by: Some(answerer), allow, flags };
        if !self.log.bucket.create(&key(id, "answers"), &given).await? {
            return Err(too_late());
        }
        let woken = self.wake(submission, &queue).await;
        Ok(woken.map_err(|source| ClientError::AnswerNotTaken { run: id.clone(), source })?)
    }

    /// Stops the submission that `run` belongs to, in any state. False if it has a live run whose
    /// worker has not confirmed that.
    pub(crate) async fn stop(&self, run: &RunId) -> Result<bool, HostError> {
        let submission = self.submission_of(run).await?;
        // A worker stores its run and then looks for this marker. So either it sees the marker, or
        // its run is found below.
        self.log.bucket.put(&cancel_key(submission.as_str()), &()).await?;
        let runs = Runs::new(self.log.clone());
        match runs.task(run).await?.newest() {
            None => Ok(true),
            Some(newest) if newest.status == Status::Running => {
                let stopping = timeout(PROBE_TIMEOUT, runs.cancel(&newest.header.run_id)).await;
                Ok(matches!(stopping, Ok(Ok(()) | Err(HostError::NotRunning(_)))))
            }
            Some(_) => {
                self.wake(&submission, &self.queue_of(&submission).await?).await.map(|()| true)
            }
        }
    }
}
