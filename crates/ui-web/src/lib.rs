//! The web display: a page that shows the runs of every process that shares a log.
//!
//! The page, in `page/`, keeps no state about a run. It polls the routes in `api`, and `fold`
//! brings each run up to date from the log. So a page that loses its connection has nothing to
//! catch up on, and no run ever waits for a page. `guard` decides who may use the routes.
//!
//! This crate is a part of the `llm-do` command, and its items may change in any release.

mod api;
mod assets;
mod cache;
mod comparison;
mod error;
mod fold;
mod guard;
mod markdown;
mod site;

use std::{io, net::Ipv4Addr, path::PathBuf, sync::Arc, time::Duration};

use llm_do_host::{
    Host, Launch, Overrides, Runs,
    project::{LoadError, events::RunId},
};
use tokio::{net::TcpListener, sync::oneshot, task::JoinHandle};

use crate::{guard::Guard, site::Site};

/// Loads the project of a stored run again, so that the page can resume or rerun it.
pub type Load = fn(&Launch) -> Result<Host, LoadError>;

/// What a web display shows, and what it can start.
#[non_exhaustive]
pub struct WebDisplay {
    /// The runs.
    pub runs: Runs,
    /// If set, it shows this run and no other.
    pub only: Option<RunId>,
    /// The project whose agents a person can chat with, and the overrides for those chats.
    pub project: Option<(Host, Overrides)>,
    /// Without this, a run that has stopped cannot be resumed, answered or rerun.
    pub load: Option<Load>,
    /// The folder of batches.
    pub batches: Option<PathBuf>,
    /// The folder of evals.
    pub evals: Option<PathBuf>,
}

impl WebDisplay {
    /// One that shows these runs, and can answer, steer and cancel the live ones.
    pub fn new(runs: Runs) -> Self {
        Self { runs, only: None, project: None, load: None, batches: None, evals: None }
    }

    /// Begins to serve the page on this loopback port. With 0 the system picks one.
    ///
    /// # Errors
    ///
    /// The port cannot be had.
    pub async fn listen(self, port: u16) -> io::Result<Serving> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let port = listener.local_addr()?.port();
        let guard = Guard::new(port)?;
        let path = self.only.as_ref().map(|run| format!("runs/{run}")).unwrap_or_default();
        let address = format!("http://127.0.0.1:{port}/{path}?token={}", guard.token);
        let site = Arc::new(Site::new(self, guard));
        let (stop, stopped) = oneshot::channel();
        let server = axum::serve(listener, api::router(site.clone()))
            .with_graceful_shutdown(async { drop(stopped.await) });
        Ok(Serving { address, site, stop, server: tokio::spawn(server.into_future()) })
    }
}

/// A web display that is being served.
pub struct Serving {
    address: String,
    site: Arc<Site>,
    stop: oneshot::Sender<()>,
    server: JoinHandle<io::Result<()>>,
}

impl Serving {
    /// The address to open. Whoever has it can approve calls, so it must go into no command line.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Waits until a browser has come with the address.
    pub fn opened(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut visits = self.site.visits.subscribe();
        async move { drop(visits.wait_for(|visits| visits.has_opened).await) }
    }

    /// Waits until a page has been sent the end of a run.
    pub async fn end_is_shown(&self) {
        drop(self.site.visits.subscribe().wait_for(|visits| visits.has_seen_end).await);
    }

    /// Waits until no page has asked for anything for this long.
    pub async fn idle_for(&self, time: Duration) {
        let mut visits = self.site.visits.subscribe();
        while tokio::time::timeout(time, visits.changed()).await.is_ok() {}
    }

    /// Stops serving, and cancels the runs that were started from the page. They can be resumed.
    pub async fn stop(self) {
        let _ = self.stop.send(());
        self.site.shutdown().await;
        // The reply that tells a page of its run's end may still be on its way.
        let _ = tokio::time::timeout(Duration::from_secs(1), self.server).await;
    }
}
