//! Runs agents for the program that has started `llm-do rpc`, and calls that program's functions.
//! The libraries under `sdks` are its clients, and docs/rpc.md describes the protocol.
//!
//! `protocol` has the messages. `server` hands each request to `run`, `stored` or `many`, which only
//! translate: the host does the rest. `function` and `approver` call back into the client.
//!
//! This crate is a part of the `llm-do` command, and its items may change in any release.

mod approver;
mod client;
mod fault;
mod function;
mod many;
mod project;
mod protocol;
mod run;
mod server;
mod stored;

use std::{
    io,
    path::PathBuf,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use llm_do_eval::EvalStore;
use llm_do_host::{
    Runs,
    project::{CancelHandle, ProjectBuilder, events::CancelReason},
};
use llm_do_jsonrpc::{Peer, Withdrawal};
pub use protocol::{StoredRun, schema};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::server::Server;

/// How long the input is still read once the client has gone. It may have results of calls in it.
const LAST_READ: Duration = Duration::from_millis(100);

/// The process's side of the protocol.
pub struct Rpc {
    /// Where runs are stored.
    pub runs: Runs,
    /// The folder that keeps the state of batches.
    pub batches: Option<PathBuf>,
    /// Keeps the evals.
    pub evals: Option<EvalStore>,
    /// Adds what is the command's own to each project, such as an observer.
    pub finish: fn(ProjectBuilder) -> ProjectBuilder,
}

impl Rpc {
    /// Serves one client until its input ends or `stop` is cancelled. It then cancels `stop` itself,
    /// and stops every run so that it can be resumed.
    ///
    /// # Errors
    ///
    /// The input cannot be read.
    pub async fn serve(
        self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Send + Unpin + 'static,
        stop: CancelHandle,
    ) -> io::Result<()> {
        let (peer, writing) = Peer::start(output, Withdrawal { method: "cancel", parameter: "id" });
        let server = Arc::new(Server::new(self, peer.clone(), stop.clone()));
        let mut reading = pin!(peer.read(input, |message| server.take(message)));
        let read = tokio::select! {
            read = &mut reading => read,
            _ = stop.cancelled() => tokio::time::timeout(LAST_READ, reading).await.unwrap_or(Ok(())),
        };
        stop.cancel_because(CancelReason::ReaderGone);
        server.shut_down().await;
        peer.close(writing).await;
        read
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
