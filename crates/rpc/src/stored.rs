//! Lists, answers, steers and cancels stored runs.

use std::sync::Arc;

use llm_do_host::{
    Answered, Cancellation, HostError, Overrides, Runs,
    project::{
        journal::{Filter, WaitingCall},
        runtime::Decision,
    },
};

use crate::{
    client::Client,
    fault::Fault,
    project::Opened,
    protocol::{AnswerRun, CancelTask, ListRuns, RunList, SteerRun, StoredRun},
};

pub(crate) struct Stored {
    pub(crate) runs: Runs,
    pub(crate) client: Arc<Client>,
}

impl Stored {
    pub(crate) async fn list(
        self,
        asked: ListRuns,
        project: Option<Arc<Opened>>,
    ) -> Result<RunList, Fault> {
        let mut filter = Filter::default();
        filter.limit = asked.limit;
        filter.waiting = asked.waiting;
        filter.status = asked.status;
        filter.search = asked.search;
        let listing = match (project, asked.due) {
            (None, false) => self.runs.log().list(&filter).await?,
            (None, true) => return Err(Fault::Needs("due", "project")),
            (Some(project), false) => project.host().await?.own_runs(filter).await?,
            (Some(project), true) if filter == Filter::default() => {
                project.host().await?.due_runs().await?
            }
            (Some(_), true) => return Err(Fault::Both("due", "another filter")),
        };
        for error in &listing.unreadable {
            self.client.warn(&error.to_string());
        }
        Ok(RunList { runs: listing.runs.iter().map(StoredRun::of).collect() })
    }

    pub(crate) async fn answer(self, asked: AnswerRun) -> Result<(), Fault> {
        let decision = Decision::from(asked.answer);
        if decision == Decision::Later {
            return Err(Fault::NoDecision);
        }
        let mut answerer = self.client.answerer();
        if let Some(user) = &asked.user {
            answerer = answerer.with_user(Some(user));
        }
        let runs = self.runs.answering_as(answerer);
        let task = runs.task(&runs.find(&asked.run).await?).await?;
        let step = match (asked.call, &task.waiting()?[..]) {
            (Some(step), _) => step,
            (None, [only]) => only.step_id,
            (None, calls) => {
                let named = |it: &&WaitingCall| format!("{} ({})", it.step_id, it.call.name);
                let listed = calls.iter().map(named).collect::<Vec<_>>().join(", ");
                return Err(Fault::SeveralCalls { count: calls.len(), listed });
            }
        };
        match task.answer(&[step], &decision, &Overrides::default()).await? {
            Answered::Live(results) => Ok(results.into_iter().collect::<Result<(), _>>()?),
            Answered::Queued | Answered::Stored => Ok(()),
            Answered::Stopped(_) if matches!(decision, Decision::Deny(_)) => Ok(()),
            Answered::Stopped(_) => Err(Fault::NotOfAProgram),
        }
    }

    /// A run of this process takes the message at once, so that messages keep their order.
    pub(crate) fn steer(self, asked: SteerRun) -> impl Future<Output = Result<bool, Fault>> {
        let own = self.client.run(&asked.run.as_str().into());
        let is_taken = own.map(|run| run.steering.steer(&asked.text, Vec::new()));
        async move {
            if let Some(is_taken) = is_taken {
                return Ok(is_taken);
            }
            let task = self.runs.task(&self.runs.find(&asked.run).await?).await?;
            match self.runs.steer(task.newest_id(), asked.text).await {
                Err(HostError::NotRunning(_)) => Ok(false),
                steered => Ok(steered?),
            }
        }
    }

    pub(crate) async fn cancel(self, asked: CancelTask) -> Result<(), Fault> {
        match self.runs.task(&self.runs.find(&asked.run).await?).await?.cancel().await? {
            Cancellation::Done | Cancellation::Unconfirmed | Cancellation::Repeated => Ok(()),
            Cancellation::TooLate => Err(Fault::TooLate),
        }
    }
}
