//! Lists, answers, steers and cancels stored runs.

use std::sync::Arc;

use llm_do_host::{
    Answered, Cancellation, HostError, Overrides, Runs, Task,
    project::{
        events::RunId,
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
    /// If there is one, only its runs are meant.
    pub(crate) project: Option<Arc<Opened>>,
}

pub(crate) const ID_DIGITS: usize = 32;

/// The command also takes `last` and the start of an id. A program passes on the ids that its users
/// send, and those must not reach a run that they were not told of.
pub(crate) async fn find(runs: &Runs, id: &str) -> Result<RunId, Fault> {
    if id.len() < ID_DIGITS {
        return Err(Fault::PartOfId(id.into()));
    }
    Ok(runs.find(id).await?)
}

impl Stored {
    async fn task(&self, id: &str) -> Result<Task, Fault> {
        let id = find(&self.runs, id).await?;
        if let Some(project) = &self.project {
            project.check_own(&self.runs.log().info(&id).await?.header).await?;
        }
        Ok(self.runs.task(&id).await?)
    }

    pub(crate) async fn list(self, asked: ListRuns) -> Result<RunList, Fault> {
        let mut filter = Filter::default();
        filter.limit = asked.limit;
        filter.waiting = asked.waiting;
        filter.status = asked.status;
        filter.search = asked.search;
        let listing = match (self.project, asked.due) {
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

    pub(crate) async fn answer(mut self, asked: AnswerRun) -> Result<(), Fault> {
        let decision = Decision::from(asked.answer);
        if decision == Decision::Later {
            return Err(Fault::NoDecision);
        }
        let mut answerer = self.client.answerer();
        if let Some(user) = &asked.user {
            answerer = answerer.with_user(Some(user));
        }
        self.runs = self.runs.answering_as(answerer);
        let task = self.task(&asked.run).await?;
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
        let own = own.filter(|run| asked.project.is_none_or(|project| project == run.project));
        let is_taken = own.map(|run| run.steering.steer(&asked.text, Vec::new()));
        async move {
            if let Some(is_taken) = is_taken {
                return Ok(is_taken);
            }
            let task = self.task(&asked.run).await?;
            match self.runs.steer(task.newest_id(), asked.text).await {
                Err(HostError::NotRunning(_)) => Ok(false),
                steered => Ok(steered?),
            }
        }
    }

    pub(crate) async fn cancel(self, asked: CancelTask) -> Result<(), Fault> {
        match self.task(&asked.run).await?.cancel().await? {
            Cancellation::Done | Cancellation::Unconfirmed | Cancellation::Repeated => Ok(()),
            Cancellation::TooLate => Err(Fault::TooLate),
        }
    }
}
