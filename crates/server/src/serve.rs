//! Accepts connections, and shuts down gracefully.

use std::{io, sync::Arc, time::Duration};

use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use llm_do_host::{Host, Overrides};
use llm_do_project::{Project, journal::Store};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{guard::Guard, routes, state::State};

/// Also how long a connection may sit idle.
const HEADER_TIME: Duration = Duration::from_secs(75);
const MAX_HEADER_BYTES: usize = 64 << 10;
/// How long shutdown waits for the last bytes of each stream to reach its client.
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
    guard: Guard,
    is_strict: bool,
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
            guard: Guard::default(),
            is_strict: false,
            max_runs: Self::DEFAULT_MAX_RUNS,
            drain_time: Self::DEFAULT_DRAIN_TIME,
        }
    }

    /// Keeps responses here, so that they can be fetched and continued.
    pub fn with_store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Runs every response with these overrides. Its journal keeps them, so `llm-do resume` keeps to them too.
    pub fn with_overrides(self, overrides: Overrides) -> Self {
        Self { overrides, ..self }
    }

    /// Asks for this bearer token on all but the health routes.
    pub fn with_key(mut self, key: impl Into<String>) -> Self {
        self.guard.key = Some(key.into());
        self
    }

    /// Lets the web page or the app at `origin`, such as `https://notes.example`, call it. That needs a key.
    pub fn with_allowed_origin(mut self, origin: impl Into<String>) -> Self {
        self.guard.origins.push(origin.into());
        self
    }

    /// Follows Open Responses in the few places where it conflicts with OpenAI's API.
    pub fn with_strict_open_responses(self) -> Self {
        Self { is_strict: true, ..self }
    }

    /// A request past this many gets a 429.
    pub fn with_max_runs(self, max_runs: usize) -> Self {
        Self { max_runs: max_runs.clamp(1, Semaphore::MAX_PERMITS), ..self }
    }

    /// Sets how long runs get to finish at shutdown. Those that take longer are cancelled, and can
    /// be resumed.
    pub fn with_drain_time(self, drain_time: Duration) -> Self {
        Self { drain_time, ..self }
    }

    /// Serves until `shutdown` is ready and the runs have drained, or `hurry` is ready after that.
    ///
    /// # Errors
    ///
    /// There is no key, and an origin is allowed or `listener` is not on a loopback address.
    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: impl Future,
        hurry: impl Future,
    ) -> io::Result<()> {
        if self.guard.key.is_none() && !self.guard.origins.is_empty() {
            return Err(io::Error::other(
                "a server that accepts requests from web pages needs a key",
            ));
        }
        if self.guard.key.is_none() && !listener.local_addr()?.ip().to_canonical().is_loopback() {
            return Err(io::Error::other("an address that other machines can reach needs a key"));
        }
        let Self { host, store, overrides, guard, is_strict, max_runs, drain_time } = self;
        let state = Arc::new(State::new(host, store, overrides, guard, is_strict, max_runs));
        let (router, connections, stopping) =
            (routes::router(state.clone()), TaskTracker::new(), state.stopping.clone());
        let accept = async {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        drop(connections.spawn(converse(stream, router.clone(), stopping.clone())));
                    }
                    // The likely cause is too many open files, which is temporary.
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
            state.sockets.close();
            tokio::select! {
                _ = async { tokio::join!(state.host.shutdown(drain_time), timeout(drain_time, state.sockets.wait())) } => {}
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
        let _ =
            timeout(FLUSH_TIME, async { tokio::join!(connections.wait(), state.sockets.wait()) })
                .await;
        Ok(())
    }
}

async fn converse(stream: TcpStream, router: axum::Router, stopping: CancellationToken) {
    // Send each event at once, without waiting to fill a packet.
    let _ = stream.set_nodelay(true);
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(MAX_HEADER_BYTES);
    let mut connection = std::pin::pin!(
        http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
            .with_upgrades()
    );
    if stopping.run_until_cancelled(&mut connection).await.is_none() {
        connection.as_mut().graceful_shutdown();
        // An error here means that the client has left.
        let _ = connection.await;
    }
}
