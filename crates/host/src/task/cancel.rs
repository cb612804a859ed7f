//! Cancels a task for good. Stopping a run, as Ctrl-C does, leaves its task to be resumed.

use futures_util::{StreamExt, TryStreamExt, stream};
use llm_do_project::journal::{Filter, RunDecision, Status};

use super::{model::Task, state::TaskState};
use crate::{error::HostError, group, runs::Runs};

const PAUSE_AFTER_RACE: std::time::Duration = std::time::Duration::from_millis(200);
const CANCELS_AT_ONCE: usize = 64;

/// How a cancel has turned out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cancellation {
    /// Nothing of the task runs, and nothing will.
    Done,
    /// The worker that has it has not confirmed. No other worker will go on with it.
    Unconfirmed,
    /// It had been cancelled before.
    Repeated,
    /// It had its answer before the cancel reached it.
    TooLate,
}

impl Task {
    /// Cancels the task in any state, and waits for its live run to end. It cannot be resumed after
    /// this, though its conversation can be continued.
    ///
    /// # Errors
    ///
    /// It has completed or is lost, it is another user's, or its process does not respond.
    pub async fn cancel(&self) -> Result<Cancellation, HostError> {
        self.runs.log.check_owner()?;
        match self.state() {
            TaskState::Done => return Err(HostError::AlreadyCompleted(self.newest_id().clone())),
            TaskState::Unknown(loss) => return Err(loss.clone().into()),
            _ => {}
        }
        // A run that resumes the task is stored before it looks for the note. So either it finds
        // the note, or the next look here finds the run.
        let mut task = self.clone();
        loop {
            let run = task.newest_id().clone();
            self.runs.decide_about(&run, &RunDecision::Cancelled).await?;
            task = task.reread().await?;
            if *task.newest_id() != run {
                continue;
            }
            let was_running = *task.state() == TaskState::Running;
            let is_confirmed = task.stop().await?;
            task = task.reread().await?;
            if *task.newest_id() == run {
                return Ok(match task.state() {
                    TaskState::Done => Cancellation::TooLate,
                    TaskState::Running if was_running && !is_confirmed => Cancellation::Unconfirmed,
                    TaskState::Running => continue,
                    _ if *self.state() == TaskState::Cancelled => Cancellation::Repeated,
                    _ => Cancellation::Done,
                });
            }
        }
    }

    /// Gives it up if it has stopped, since its work is being begun afresh.
    ///
    /// # Errors
    ///
    /// The log cannot be written.
    #[doc(hidden)]
    pub async fn retire(&self) -> Result<(), HostError> {
        if matches!(self.state(), TaskState::Waiting | TaskState::Stopped) {
            self.runs.decide_about(self.newest_id(), &RunDecision::Replaced).await?;
        }
        Ok(())
    }

    /// Gives it up, unless somebody is resuming it. The caller looks at it again in either case.
    pub(crate) async fn replace(&self) -> Result<(), HostError> {
        let run = self.newest_id();
        // The claim keeps a resume from beginning between the look at the task and the note.
        let claim = match self.newest() {
            Some(_) => self.runs.log.claim(run).await.map(Some).map_err(HostError::from),
            None => Ok(None),
        };
        match claim {
            Ok(_claim) => self.runs.decide_about(run, &RunDecision::Replaced).await.map(drop),
            Err(error) if error.is_race() => {
                tokio::time::sleep(PAUSE_AFTER_RACE).await;
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    /// Stops its newest run, and has the fleet take it off its queue. False if a worker has not
    /// confirmed that.
    async fn stop(&self) -> Result<bool, HostError> {
        let run = self.newest_id();
        match (self.state(), self.runs.remote.as_ref().filter(|_| self.is_on_fleet())) {
            (TaskState::Done, _) => Ok(true),
            (_, Some(remote)) => remote.stop(run).await,
            (TaskState::Running, None) => match self.runs.cancel(run).await {
                Ok(()) | Err(HostError::NotRunning(_)) => Ok(true),
                Err(error) => Err(error),
            },
            (_, None) => Ok(true),
        }
    }
}

impl Runs {
    /// Cancels every unfinished task of a detached batch or eval.
    ///
    /// # Errors
    ///
    /// There is no fleet, or it cannot be reached.
    #[doc(hidden)]
    pub async fn cancel_job(&self, job: &str) -> Result<(), HostError> {
        let remote = self.remote.as_ref().ok_or(HostError::NoFleet)?;
        for job in group::jobs_with(&*self.log, job).await? {
            remote.cancel_job(&job).await?;
        }
        // That stops the tasks that a worker has yet to take. The others have to be found.
        let mut running = Filter::default();
        running.status = Some(Status::Running);
        let mut waiting = Filter::default();
        waiting.waiting = true;
        for filter in [running, waiting] {
            let cancels = stream::iter(self.log.list(&filter).await?.runs).map(async |run| {
                let task = self.task(&run.header.run_id).await?;
                if task.is_cancelled && *task.state() != TaskState::Done {
                    task.cancel().await?;
                }
                Ok::<_, HostError>(())
            });
            cancels.buffer_unordered(CANCELS_AT_ONCE).try_collect::<()>().await?;
        }
        Ok(())
    }
}
