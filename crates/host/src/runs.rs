use std::{sync::Arc, time::Duration};

use llm_do_project::{
    events::{Answerer, RunId, StepId, Usage},
    journal::{RunDecision, RunDecisions, Status},
    runtime::Decision,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    caller,
    error::HostError,
    events::Events,
    group::{self, Group, JoinedGroups, Terms},
    live::{Envelope, Message},
    log::{Detail, RunLog},
    remote::Remote,
};

/// How long a live run gets to take a message, and to end once it has been cancelled.
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
const CHECK_EVERY: Duration = Duration::from_millis(20);

/// The stored runs of every process that shares a log. It needs no project.
#[derive(Clone)]
pub struct Runs {
    pub(crate) log: Arc<dyn RunLog>,
    /// The fleet whose workers share the log, if there can be one.
    pub(crate) remote: Option<Arc<dyn Remote>>,
    answerer: Arc<Answerer>,
    groups: Arc<JoinedGroups>,
}

impl Runs {
    /// The runs in `log`.
    pub fn new(log: impl RunLog) -> Self {
        Self { log: Arc::new(log), remote: None, answerer: Arc::default(), groups: Arc::default() }
    }

    /// The same runs, some of which `remote` executes.
    #[doc(hidden)]
    #[must_use]
    pub fn with_remote(self, remote: Arc<dyn Remote>) -> Self {
        Self { remote: Some(remote), ..self }
    }

    /// Checks that the fleet can take work.
    ///
    /// # Errors
    ///
    /// There is none, or it cannot be reached.
    #[doc(hidden)]
    pub async fn connect_to_fleet(&self) -> Result<(), HostError> {
        self.remote.as_ref().ok_or(HostError::NoFleet)?.connect().await
    }

    /// The same runs, where each answer is recorded as that of `answerer`.
    #[must_use]
    pub fn answering_as(&self, answerer: Answerer) -> Self {
        Self { answerer: Arc::new(answerer), ..self.clone() }
    }

    pub(crate) fn answerer(&self) -> &Answerer {
        &self.answerer
    }

    /// The log, which finds, lists and removes runs.
    pub fn log(&self) -> &dyn RunLog {
        &*self.log
    }

    /// The events that `run` has had so far.
    ///
    /// # Errors
    ///
    /// There is no such run, or it cannot be read.
    pub async fn read(&self, run: &RunId) -> Result<Events, HostError> {
        Ok(Events::new(self.log.read(run, Detail::Replay).await?, false, 0))
    }

    /// The events of `run` after the first `after`, until it ends or its process dies.
    ///
    /// # Errors
    ///
    /// There is no such run, or it cannot be read.
    pub async fn watch(&self, run: &RunId, after: usize) -> Result<Events, HostError> {
        Ok(Events::new(self.log.read(run, Detail::Replay).await?, true, after))
    }

    /// Stores a decision about `run`. False if it was stored before.
    pub(crate) async fn decide_about(
        &self,
        run: &RunId,
        decision: &RunDecision,
    ) -> Result<bool, HostError> {
        let (name, value, mode) = decision.to_note();
        Ok(self.log.write_note(run.as_str(), &name, &value, mode).await?)
    }

    pub(crate) async fn decisions(&self, run: &RunId) -> Result<RunDecisions, HostError> {
        Ok(self.log.notes(run.as_str()).await?.into())
    }

    /// This process's part in the budget of the group `id`.
    ///
    /// # Errors
    ///
    /// The log cannot be read.
    #[doc(hidden)]
    pub async fn join_group(&self, id: &str) -> Result<Group, HostError> {
        Ok(self.groups.join(id, &self.log).await?)
    }

    /// [`join_group`](Self::join_group), for a group that no command has opened. The first process
    /// to get here gives it `terms`, and says that it has used `spent`.
    ///
    /// # Errors
    ///
    /// The log cannot be written.
    #[doc(hidden)]
    pub async fn adopt_group(
        &self,
        id: &str,
        terms: &Terms,
        spent: Usage,
    ) -> Result<Group, HostError> {
        group::found(&*self.log, id, terms, spent).await?;
        self.join_group(id).await
    }

    /// Refuses a process that may not answer approvals.
    ///
    /// # Errors
    ///
    /// The runs are another user's, or a run has started this process.
    pub fn check_may_answer(&self) -> Result<(), HostError> {
        self.log.check_owner()?;
        if caller::is_started_by_a_run() { Err(HostError::StartedByRun) } else { Ok(()) }
    }

    /// Lets the call of `step` go on, in a live run of any process. [`Task::answer`](crate::Task::answer)
    /// also answers a run that has stopped.
    ///
    /// # Errors
    ///
    /// This process may not answer, the run is not live, or another answer has come first.
    pub async fn approve(&self, run: &RunId, step: StepId) -> Result<(), HostError> {
        self.decide(run, step, Decision::Approve).await
    }

    /// [`RunHandle::steer`](crate::RunHandle::steer), for a live run of any process.
    ///
    /// # Errors
    ///
    /// This process may not answer, or the run is not live.
    pub async fn steer(&self, run: &RunId, content: String) -> Result<bool, HostError> {
        self.check_may_answer()?;
        self.send(run, Message::Steer { content }).await
    }

    /// Denies the call of `step`. The model is told the reason.
    ///
    /// # Errors
    ///
    /// The errors of `approve`.
    pub async fn deny(
        &self,
        run: &RunId,
        step: StepId,
        reason: Option<String>,
    ) -> Result<(), HostError> {
        self.decide(run, step, Decision::Deny(reason)).await
    }

    pub(crate) async fn decide(
        &self,
        run: &RunId,
        step: StepId,
        decision: Decision,
    ) -> Result<(), HostError> {
        self.check_may_answer()?;
        let message = match decision {
            Decision::Approve => Message::Decide { step, approved: true, reason: None },
            Decision::ApproveForRun => Message::AllowForRun { step },
            Decision::Fill(values) => Message::Fill { step, values },
            Decision::Deny(reason) => Message::Decide { step, approved: false, reason },
            // Whatever is not a yes is a no.
            _ => Message::Decide { step, approved: false, reason: None },
        };
        match self.send(run, message).await {
            Ok(true) => Ok(()),
            Ok(false) | Err(HostError::NotRunning(_)) => {
                Err(HostError::NotWaiting { run: run.clone(), step })
            }
            Err(error) => Err(error),
        }
    }

    /// Stops a live run of any process, and waits for it to end. Its task can be resumed;
    /// [`Task::cancel`](crate::Task::cancel) ends that for good.
    ///
    /// # Errors
    ///
    /// The run is not live or is another user's, or its process does not respond.
    pub async fn cancel(&self, run: &RunId) -> Result<(), HostError> {
        self.send(run, Message::Cancel).await?;
        self.ended(run).await
    }

    async fn send(&self, run: &RunId, message: Message) -> Result<bool, HostError> {
        let sender = Some(Answerer::clone(&self.answerer));
        let message = json!(Envelope { message, sender }).to_string();
        let gone = async {
            self.ended(run).await?;
            // The reply may be on its way, if it was this message that ended the run.
            sleep(10 * CHECK_EVERY).await;
            Err(HostError::NotRunning(run.clone()))
        };
        tokio::select! {
            biased;
            accepted = self.log.send(run, &message) => Ok(accepted?),
            gone = gone => gone,
        }
    }

    pub(crate) async fn ended(&self, run: &RunId) -> Result<(), HostError> {
        let deadline = Instant::now() + REPLY_TIMEOUT;
        while self.log.info(run).await?.status == Status::Running {
            if Instant::now() > deadline {
                return Err(HostError::NoResponse(run.clone()));
            }
            sleep(CHECK_EVERY).await;
        }
        Ok(())
    }
}
