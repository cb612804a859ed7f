//! Accepts connections, and winds down.

use std::{io, sync::Arc, time::Duration};

use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use llm_do_host::{Host, Overrides};
use llm_do_project::{Project, journal::Store};
use serde_json::Value;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{routes, state::State};

/// Also how long a connection may sit idle.
const HEADER_TIME: Duration = Duration::from_secs(75);
const MAX_HEADER_BYTES: usize = 64 << 10;
/// For the last bytes of each stream to reach its client.
const FLUSH_TIME: Duration = Duration::from_secs(2);

/// A project, as an HTTP API.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # std::env::set_current_dir("../../examples/three-ways")?;
/// # let (shutdown, hurry) = (async {}, std::future::pending::<()>());
/// let project = llm_do_project::Project::builder("rater.agent").model("script:offline.yaml").load()?;
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
/// llm_do_server::Server::new(project).with_max_runs(16).serve(listener, shutdown, hurry).await?;
/// # Ok(()) }
/// ```
#[must_use]
pub struct Server {
    host: Host,
    store: Option<Store>,
    overrides: Overrides,
    key: Option<String>,
    max_runs: usize,
    drain_time: Duration,
}

impl Server {
    /// How many runs may be under way at once, unless [`with_max_runs`](Self::with_max_runs) says otherwise.
    pub const DEFAULT_MAX_RUNS: usize = 1024;
    /// How long runs get to finish at the end, unless [`with_drain_time`](Self::with_drain_time) says otherwise.
    pub const DEFAULT_DRAIN_TIME: Duration = Duration::from_secs(10);

    /// A server that stores nothing and asks for no key. It must then listen on a loopback address.
    pub fn new(project: Project) -> Self {
        Self {
            host: Host::new(project),
            store: None,
            overrides: Overrides::default(),
            key: None,
            max_runs: Self::DEFAULT_MAX_RUNS,
            drain_time: Self::DEFAULT_DRAIN_TIME,
        }
    }

    /// Keeps responses here, so that they can be fetched and continued.
    pub fn with_store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Keeps `value` in each journal, as [`Host::with_extra`] does.
    pub fn with_extra(self, name: impl Into<String>, value: Value) -> Self {
        Self { host: self.host.with_extra(name, value), ..self }
    }

    /// Runs every response with these overrides. Its journal keeps them, so `llm-do resume` keeps to them too.
    pub fn with_overrides(self, overrides: Overrides) -> Self {
        Self { overrides, ..self }
    }

    /// Asks for this bearer token on all but the health routes.
    pub fn with_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// A request past this many gets a 429.
    pub fn with_max_runs(self, max_runs: usize) -> Self {
        Self { max_runs: max_runs.clamp(1, Semaphore::MAX_PERMITS), ..self }
    }

    /// Runs that take longer to finish at the end are cancelled, and can be resumed.
    pub fn with_drain_time(self, drain_time: Duration) -> Self {
        Self { drain_time, ..self }
    }

    /// Serves until `shutdown` is ready and the runs have drained, or `hurry` is ready after that.
    ///
    /// # Errors
    ///
    /// `listener` is not on a loopback address, and there is no key.
    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: impl Future,
        hurry: impl Future,
    ) -> io::Result<()> {
        if self.key.is_none() && !listener.local_addr()?.ip().to_canonical().is_loopback() {
            return Err(io::Error::other("an address that other machines can reach needs a key"));
        }
        let Self { host, store, overrides, key, max_runs, drain_time } = self;
        let (state, stopping) =
            (Arc::new(State::new(host, store, overrides, key, max_runs)), CancellationToken::new());
        let (router, connections) = (routes::router(state.clone()), TaskTracker::new());
        let accept = async {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        drop(connections.spawn(converse(stream, router.clone(), stopping.clone())))
                    }
                    // Most likely there are too many open files, which passes.
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        sleep(Duration::from_millis(50)).await;
                    }
                }
            }
        };
        // Connections are still taken meanwhile, so that `/readyz` can say what is going on.
        let drain = async {
            shutdown.await;
            state.draining.cancel();
            tokio::select! {
                () = state.host.shutdown(drain_time) => {}
                _ = hurry => {}
            }
        };
        tokio::select! {
            never = accept => never,
            () = drain => {}
        }
        stopping.cancel();
        state.host.shutdown(Duration::ZERO).await;
        connections.close();
        let _ = timeout(FLUSH_TIME, connections.wait()).await;
        Ok(())
    }
}

async fn converse(stream: TcpStream, router: axum::Router, stopping: CancellationToken) {
    // Each event is to leave at once.
    let _ = stream.set_nodelay(true);
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(MAX_HEADER_BYTES);
    let mut connection = std::pin::pin!(
        http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
    );
    if stopping.run_until_cancelled(&mut connection).await.is_none() {
        connection.as_mut().graceful_shutdown();
        // A client that has left is no fault of ours.
        let _ = connection.await;
    }
}
