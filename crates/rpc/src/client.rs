//! The client, as the work that it has asked for sees it.

use std::{
    collections::HashMap,
    sync::{Mutex, OnceLock},
};

use llm_do_host::{
    local_answerer,
    project::{
        CancelHandle,
        events::{AnswerChannel, Answerer, RunId},
        runtime::SteerHandle,
    },
};
use llm_do_jsonrpc::{NoAnswer, Peer};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    function::Calls,
    lock,
    protocol::{Method, RequestId, Warning},
};

pub(crate) struct Client {
    pub(crate) peer: Peer,
    /// Set by `initialize`.
    pub(crate) name: OnceLock<Option<String>>,
    /// Cancelled once the client can no longer be asked anything.
    pub(crate) gone: CancelHandle,
    pub(crate) calls: Calls,
    runs: Mutex<HashMap<RunId, LiveRun>>,
}

/// A run that a request has asked for, and that has not ended.
#[derive(Clone)]
pub(crate) struct LiveRun {
    pub(crate) request: RequestId,
    pub(crate) project: u64,
    pub(crate) steering: SteerHandle,
}

/// Under which request a project's functions and approver are called.
#[derive(Clone, Copy)]
pub(crate) enum Owner {
    /// That of each run.
    OfRun,
    /// That of a batch or an eval, whose runs have none of their own.
    Request(RequestId),
}

impl Client {
    pub(crate) fn new(peer: Peer, gone: CancelHandle) -> Self {
        Self { peer, name: OnceLock::new(), gone, calls: Calls::default(), runs: Mutex::default() }
    }

    pub(crate) fn answerer(&self) -> Answerer {
        let name = self.name.get().and_then(Option::as_deref);
        local_answerer(AnswerChannel::Program).with_client(name)
    }

    pub(crate) async fn ask<Params: Method + Serialize, T: DeserializeOwned>(
        &self,
        params: Params,
    ) -> Result<T, NoAnswer> {
        self.peer.request(Params::NAME, params).await
    }

    pub(crate) fn tell<Params: Method + Serialize>(&self, params: Params) {
        self.peer.notify_now(Params::NAME, params);
    }

    pub(crate) fn warn(&self, message: &str) {
        self.tell(Warning { message: message.into() });
    }

    /// False if a live run has that id already.
    pub(crate) fn add_run(&self, id: &RunId, run: LiveRun) -> bool {
        let request = run.request;
        lock(&self.runs).entry(id.clone()).or_insert(run).request == request
    }

    pub(crate) fn remove_run(&self, id: &RunId) {
        lock(&self.runs).remove(id);
    }

    pub(crate) fn run(&self, id: &RunId) -> Option<LiveRun> {
        lock(&self.runs).get(id).cloned()
    }

    pub(crate) fn request_of(&self, owner: Owner, run: &RunId) -> Option<RequestId> {
        match owner {
            Owner::OfRun => self.run(run).map(|run| run.request),
            Owner::Request(request) => Some(request),
        }
    }
}
