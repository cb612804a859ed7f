//! Accepts connections, and winds down.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use llm_do_project::{CancelHandle, Project, events::RunId, journal::Store};
use serde_json::Value;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{error::ApiError, metrics::Metrics, retries::Abandoned, routes};

/// Also how long a connection may sit idle.
const HEADER_TIME: Duration = Duration::from_secs(75);
const MAX_HEADER_BYTES: usize = 64 << 10;
/// For the last bytes of each stream to reach its client.
const LAST_WORDS: Duration = Duration::from_secs(2);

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
    project: Project,
    store: Option<Store>,
    extra: Vec<(String, Value)>,
    key: Option<String>,
    max_runs: usize,
    drain_time: Duration,
}

/// What every request shares.
pub(crate) struct State {
    pub(crate) project: Project,
    pub(crate) store: Option<Store>,
    pub(crate) extra: Vec<(String, Value)>,
    pub(crate) abandoned: Abandoned,
    pub(crate) key: Option<String>,
    pub(crate) metrics: Metrics,
    pub(crate) runs: TaskTracker,
    /// No more runs begin.
    pub(crate) draining: CancellationToken,
    /// Those that are left are cancelled.
    pub(crate) stopping: CancellationToken,
    max_runs: usize,
    slots: Arc<Semaphore>,
    live: Mutex<HashMap<RunId, CancelHandle>>,
}

impl Server {
    /// How many runs may be under way at once, unless [`with_max_runs`](Self::with_max_runs) says otherwise.
    pub const DEFAULT_MAX_RUNS: usize = 1024;
    /// How long runs get to finish at the end, unless [`with_drain_time`](Self::with_drain_time) says otherwise.
    pub const DEFAULT_DRAIN_TIME: Duration = Duration::from_secs(10);

    /// A server that stores nothing and asks for no key. It must then listen on a loopback address.
    pub fn new(project: Project) -> Self {
        Self {
            project,
            store: None,
            extra: Vec::new(),
            key: None,
            max_runs: Self::DEFAULT_MAX_RUNS,
            drain_time: Self::DEFAULT_DRAIN_TIME,
        }
    }

    /// Keeps responses here, so that they can be fetched and continued.
    pub fn with_store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Keeps `value` in each journal, as [`Recorder::with_extra`](llm_do_project::Recorder::with_extra) does.
    pub fn with_extra(mut self, name: impl Into<String>, value: Value) -> Self {
        self.extra.push((name.into(), value));
        self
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
        let Self { project, store, extra, key, max_runs, drain_time } = self;
        let state = Arc::new(State {
            project,
            store,
            extra,
            abandoned: Abandoned::default(),
            key,
            metrics: Metrics::default(),
            runs: TaskTracker::new(),
            draining: CancellationToken::new(),
            stopping: CancellationToken::new(),
            max_runs,
            slots: Arc::new(Semaphore::new(max_runs)),
            live: Mutex::default(),
        });
        let (router, connections) = (routes::router(state.clone()), TaskTracker::new());
        let accept = async {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(connections.spawn(converse(
                        stream,
                        router.clone(),
                        state.stopping.clone(),
                    ))),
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
            state.runs.close();
            tokio::select! {
                _ = timeout(drain_time, state.runs.wait()) => {}
                _ = hurry => {}
            }
        };
        tokio::select! {
            never = accept => never,
            () = drain => {}
        }
        state.stopping.cancel();
        state.runs.wait().await;
        connections.close();
        let _ = timeout(LAST_WORDS, connections.wait()).await;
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

impl State {
    /// A place among the runs, or among the streams that follow one.
    pub(crate) fn slot(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        if self.draining.is_cancelled() {
            return Err(ApiError::new(503, "shutting_down", "the server is shutting down"));
        }
        self.slots.clone().try_acquire_owned().map_err(|_| {
            let message = format!(
                "{} runs are under way, which is the limit (--max-runs); try again shortly",
                self.max_runs
            );
            ApiError::new(429, "rate_limit_exceeded", message)
        })
    }

    /// The runs of this process that have not ended.
    pub(crate) fn live(&self) -> MutexGuard<'_, HashMap<RunId, CancelHandle>> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
