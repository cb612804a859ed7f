use std::{collections::HashSet, sync::Arc, time::Duration};

use llm_do_project::{
    RuntimeEvent,
    events::{Answerer, RunId, StepId},
    journal::{Filter, RunInfo, Status, Successor},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    caller,
    error::HostError,
    events::Events,
    live::{Envelope, Message},
    log::{Detail, RunLog},
};

/// How long a live run gets to take a message, and to end once it has been cancelled.
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
const CHECK_EVERY: Duration = Duration::from_millis(20);

/// The stored runs of every process that shares a log. It needs no project.
#[derive(Clone)]
pub struct Runs {
    pub(crate) log: Arc<dyn RunLog>,
    answerer: Arc<Answerer>,
}

impl Runs {
    /// The runs in `log`.
    pub fn new(log: impl RunLog) -> Self {
        Self { log: Arc::new(log), answerer: Arc::default() }
    }

    /// The same runs, where each answer is recorded as that of `answerer`.
    #[must_use]
    pub fn answering_as(&self, answerer: Answerer) -> Self {
        Self { log: self.log.clone(), answerer: Arc::new(answerer) }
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

    /// The runs that `run` follows, oldest first, and then itself.
    ///
    /// # Errors
    ///
    /// One of them is missing, or cannot be read.
    pub async fn lineage(&self, run: &RunId) -> Result<Vec<RunId>, HostError> {
        self.lineage_from(run, |_| false).await
    }

    /// The events so far of all the runs of [`lineage`](Self::lineage), with their attachments and
    /// perhaps without their deltas.
    ///
    /// # Errors
    ///
    /// One of the runs is missing, or cannot be read.
    #[doc(hidden)]
    pub async fn history(&self, run: &RunId) -> Result<Vec<RuntimeEvent>, HostError> {
        let mut all = Vec::new();
        for run in self.lineage(run).await? {
            let mut events = Events::new(self.log.read(&run, Detail::Resume).await?, false, 0);
            while let Some(batch) = events.next_batch().await? {
                all.extend(batch);
            }
        }
        Ok(all)
    }

    /// The lineage of `run`, starting at the newest run in it for which `is_start` is true.
    pub(crate) async fn lineage_from(
        &self,
        run: &RunId,
        mut is_start: impl FnMut(&RunId) -> bool,
    ) -> Result<Vec<RunId>, HostError> {
        let (mut lineage, mut seen, mut next) = (Vec::new(), HashSet::new(), Some(run.clone()));
        // Guard against a cycle, which edited journals could form.
        while let Some(run) = next.take().filter(|run| seen.insert(run.clone())) {
            if !is_start(&run) {
                next.clone_from(&self.log.read(&run, Detail::Replay).await?.header().resumed_from);
            }
            lineage.push(run);
        }
        lineage.reverse();
        Ok(lineage)
    }

    /// The newest run of the task that `run` belongs to. It follows each run to the one that
    /// resumed it, for as long as `goes_on` accepts that one.
    ///
    /// # Errors
    ///
    /// There is no such run, or it cannot be read.
    pub async fn latest(
        &self,
        run: &RunId,
        goes_on: impl Fn(&RunInfo) -> bool,
    ) -> Result<RunInfo, HostError> {
        let (mut latest, mut seen) = (self.log.info(run).await?, HashSet::from([run.clone()]));
        while let Some(Successor::Stored(next)) = &latest.successor
            && seen.insert(next.clone())
            && let Some(next) = self.log.info(next).await.ok().filter(&goes_on)
        {
            latest = next;
        }
        Ok(latest)
    }

    /// The newest turn of the conversation that `first` began. A finished run does not know what follows it, so
    /// this searches the log.
    ///
    /// # Errors
    ///
    /// There is no such run, or the log cannot be listed.
    pub async fn newest_turn(&self, first: &RunId) -> Result<RunInfo, HostError> {
        let (mut newest, mut turns) = (self.log.info(first).await?, HashSet::from([first.clone()]));
        let (mut filter, mut count) = (Filter::default(), 64);
        // Only as far back as the conversation goes, since the log may be long.
        let runs = loop {
            filter.limit = Some(count);
            let runs = self.log.list(&filter).await?.runs;
            if runs
                .get(count - 1)
                .is_none_or(|oldest| oldest.header.started_at_ms < newest.header.started_at_ms)
            {
                break runs;
            }
            count *= 8;
        };
        for run in runs.into_iter().rev() {
            if run.header.resumed_from.as_ref().is_some_and(|earlier| turns.contains(earlier)) {
                turns.insert(run.header.run_id.clone());
                newest = run;
            }
        }
        Ok(newest)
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

    /// Lets the call of `step` go on, in a live run of any process. To answer a run that has stopped, resume it
    /// with [`RunSpec::answering`](crate::RunSpec::answering).
    ///
    /// # Errors
    ///
    /// This process may not answer, the run is not live, or another answer has come first.
    pub async fn approve(&self, run: &RunId, step: StepId) -> Result<(), HostError> {
        self.decide(run, step, Message::Decide { step, approved: true, reason: None }).await
    }

    /// Like [`approve`](Self::approve), and also allows everything that matches the request's rule
    /// for the rest of the run.
    ///
    /// # Errors
    ///
    /// The errors of `approve`.
    pub async fn approve_for_run(&self, run: &RunId, step: StepId) -> Result<(), HostError> {
        self.decide(run, step, Message::AllowForRun { step }).await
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

    /// Answers a running tool's question, which is a request with a form, with these values.
    ///
    /// # Errors
    ///
    /// The errors of [`approve`](Self::approve).
    pub async fn fill(
        &self,
        run: &RunId,
        step: StepId,
        values: serde_json::Map<String, serde_json::Value>,
    ) -> Result<(), HostError> {
        self.decide(run, step, Message::Fill { step, values }).await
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
        self.decide(run, step, Message::Decide { step, approved: false, reason }).await
    }

    async fn decide(&self, run: &RunId, step: StepId, message: Message) -> Result<(), HostError> {
        self.check_may_answer()?;
        match self.send(run, message).await {
            Ok(true) => Ok(()),
            Ok(false) | Err(HostError::NotRunning(_)) => {
                Err(HostError::NotWaiting { run: run.clone(), step })
            }
            Err(error) => Err(error),
        }
    }

    /// Cancels a live run of any process, and waits for it to end.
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
