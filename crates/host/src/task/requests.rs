//! The model requests of a task.

use llm_do_project::{
    events::{MessageId, RunId},
    providers::{WireBody, wire_body},
    runtime::{RequestLog, StoredRequest},
};

use super::{model::Task, state::TaskState};
use crate::{
    error::HostError,
    request_view::{RequestOutline, RequestView},
};

/// Every attempt at a model request that a task has made, at every depth.
pub struct Requests {
    log: RequestLog,
    /// How many of the log's requests belong to earlier tasks of the conversation.
    earlier: usize,
}

impl Requests {
    fn all(&self) -> &[StoredRequest] {
        &self.log.requests()[self.earlier..]
    }

    fn get(&self, number: usize) -> Result<&StoredRequest, HostError> {
        let found = number.checked_sub(1).and_then(|position| self.all().get(position));
        found.ok_or(HostError::NoSuchRequest { number, count: self.all().len() })
    }

    /// All of them, in the order in which they were made.
    pub fn outlines(&self) -> Vec<RequestOutline> {
        (1..)
            .zip(self.all())
            .map(|(number, request)| RequestOutline::new(number, request))
            .collect()
    }

    /// The number of the request `id` of `run`.
    pub fn number_of(&self, run: &RunId, id: MessageId) -> Option<usize> {
        let position = self.all().iter().position(|it| it.run_id == *run && it.message_id == id);
        Some(position? + 1)
    }

    /// The request of this number, counted from 1.
    ///
    /// # Errors
    ///
    /// There is no such request.
    pub fn view(&self, number: usize) -> Result<RequestView, HostError> {
        let request = self.get(number)?;
        Ok(RequestView::new(number, request, self.log.messages(request)))
    }

    /// The body of that request, in its provider's dialect.
    ///
    /// # Errors
    ///
    /// There is no such request, it was not sent over HTTP, or not enough of it is on record.
    pub fn wire_body(&self, number: usize) -> Result<WireBody, HostError> {
        let request = self.get(number)?;
        wire_body(request, self.log.messages(request)).map_err(|why| HostError::NoBody(number, why))
    }
}

impl Task {
    /// What its models were sent, and what they replied.
    ///
    /// # Errors
    ///
    /// One of its runs, or of its conversation's, is missing or cannot be read.
    pub async fn requests(&self) -> Result<Requests, HostError> {
        if let (None, TaskState::Unknown(loss)) = (self.newest(), self.state()) {
            return Err(loss.clone().into());
        }
        let mut requests = Requests { log: RequestLog::default(), earlier: 0 };
        if self.newest().is_none() {
            return Ok(requests);
        }
        for run in self.runs.lineage(self.newest_id()).await? {
            for event in self.runs.events_of(std::slice::from_ref(&run)).await? {
                requests.log.apply(&event);
            }
            if !self.runs().contains(&run) {
                requests.earlier = requests.log.requests().len();
            }
        }
        Ok(requests)
    }
}
