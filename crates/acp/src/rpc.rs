//! The editor, with the protocol's types for what it is sent.

use std::{
    io,
    sync::{Mutex, MutexGuard, PoisonError},
};

use agent_client_protocol_schema::v1::{
    AgentRequest, AgentResponse, CLIENT_METHOD_NAMES, PROTOCOL_LEVEL_METHOD_NAMES,
    SessionNotification,
};
pub(crate) use llm_do_jsonrpc::Incoming;
use llm_do_jsonrpc::{NoAnswer, Withdrawal, Writing};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::fault::Fault;

#[derive(Clone)]
pub(crate) struct Peer(llm_do_jsonrpc::Peer);

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Peer {
    pub(crate) fn start(output: impl AsyncWrite + Send + Unpin + 'static) -> (Self, Writing) {
        let method = PROTOCOL_LEVEL_METHOD_NAMES.cancel_request;
        let withdrawal = Withdrawal { method, parameter: "requestId" };
        let (peer, writing) = llm_do_jsonrpc::Peer::start(output, withdrawal);
        (Self(peer), writing)
    }

    pub(crate) async fn close(&self, writing: Writing) {
        self.0.close(writing).await;
    }

    pub(crate) async fn notify(&self, update: SessionNotification) {
        self.0.notify(CLIENT_METHOD_NAMES.session_update, update).await;
    }

    pub(crate) async fn reply(&self, id: Value, result: Result<AgentResponse, Fault>) {
        self.0.reply(&id, result.map_err(Into::into)).await;
    }

    pub(crate) async fn request<T: DeserializeOwned>(
        &self,
        request: AgentRequest,
    ) -> Result<T, NoAnswer> {
        self.0.request(request.method(), &request).await
    }

    pub(crate) async fn read(
        &self,
        input: impl AsyncRead + Unpin,
        take: impl Fn(Incoming),
    ) -> io::Result<()> {
        self.0.read(input, take).await
    }
}
