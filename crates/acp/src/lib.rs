//! Runs a project's agent in an editor, over version 1 of the Agent Client Protocol.
//!
//! A session is a conversation of stored runs, and its id is that of the first. Each session loads the
//! project for its own folder. This crate only translates: the host does the rest.
//!
//! This crate is a part of the `llm-do` command, and its items may change in any release.

mod agent;
mod calls;
mod editor;
mod fault;
mod listing;
mod prompt;
mod rpc;
mod session;
mod setup;
mod updates;

use std::{io, sync::Arc};

use llm_do_host::{
    Overrides,
    project::{ProjectBuilder, journal::Store},
};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::setup::Setup;

/// An agent for an editor to talk to.
pub struct AcpAgent {
    setup: Setup,
}

impl AcpAgent {
    /// `project` is called for each session. Any path in it must be absolute, since each session has its own working folder.
    pub fn new(project: impl Fn() -> ProjectBuilder + Send + Sync + 'static, store: Store) -> Self {
        let project = Box::new(move || project().for_clients());
        Self { setup: Setup { project, store, overrides: Overrides::default() } }
    }

    /// Changes the project's settings for every run.
    #[must_use]
    pub fn with_overrides(self, overrides: Overrides) -> Self {
        Self { setup: Setup { overrides, ..self.setup } }
    }

    /// Serves one editor until its input ends or `stop` is ready, and then cancels the turns under way.
    ///
    /// # Errors
    ///
    /// The input cannot be read.
    pub async fn serve(
        self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Send + Unpin + 'static,
        stop: impl Future,
    ) -> io::Result<()> {
        let (peer, writing) = rpc::Peer::start(output);
        let agent = Arc::new(agent::Agent::new(self.setup, peer.clone()));
        let read = tokio::select! {
            read = peer.read(input, |message| agent.take(message)) => read,
            _ = stop => Ok(()),
        };
        agent.shut_down().await;
        peer.close(writing).await;
        read
    }
}
