//! A session's connection to one server. It is made when it is first needed.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use llm_do_runtime::{RunResource, ToolError, async_trait};
use tokio::time::{Instant, timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    link::Link,
    lock::lock,
    oauth::Tokens,
    settings::{McpTransport, Settings},
    start,
    stdio::Diagnostics,
};

/// How long a failure to start is remembered, for servers that are retried at all.
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Connection {
    state: tokio::sync::Mutex<State>,
    /// The server's name, and the diagnostics of its newest process.
    diagnostics: Mutex<(String, Arc<Diagnostics>)>,
    warnings: Mutex<Vec<String>>,
    pub(crate) tokens: Arc<Tokens>,
    pub(crate) processes: TaskTracker,
    pub(crate) shutdown: CancellationToken,
}

#[derive(Default)]
enum State {
    #[default]
    Unused,
    Linked(Arc<Link>),
    /// The failure is cached, so that a hundred agents do not each wait for the same one.
    Failed(ToolError, Instant),
}

impl Connection {
    pub(crate) async fn link(&self, server: &Arc<Settings>) -> Result<Arc<Link>, ToolError> {
        let mut state = self.state.lock().await;
        // Retry an HTTP server, since a chat's user may have logged in meanwhile.
        let tries_again = server.is_shared || matches!(server.transport, McpTransport::Http { .. });
        match &*state {
            _ if self.shutdown.is_cancelled() => {
                return Err(ToolError::new(format!(
                    "the MCP server `{}` has been closed",
                    server.name
                )));
            }
            State::Linked(link) if server.is_shared && link.is_lost() => {
                self.warn(format!(
                    "{}; starting it again",
                    link.failure("was lost", "its connection has closed")
                ));
            }
            State::Linked(link) => return Ok(link.clone()),
            State::Failed(error, at) if !tries_again || at.elapsed() < RETRY_DELAY => {
                return Err(error.clone());
            }
            State::Unused | State::Failed(..) => {}
        }
        *state = State::Unused;
        let limit = server.timeouts.start;
        let late = |_| {
            Err(ToolError::new(format!(
                "it was not ready in {} s (its `start_timeout_s`)",
                limit.as_secs_f64()
            )))
        };
        let started =
            self.shutdown.run_until_cancelled(timeout(limit, start::link(self, server))).await;
        let started = started.unwrap_or_else(|| Ok(Err(ToolError::new("it has been closed"))));
        let linked =
            started.unwrap_or_else(late).map(Arc::new).map_err(|cause| match cause.to_string() {
                // An error from a listing already has this context.
                text if text.starts_with("the MCP server `") => cause,
                text => lock(&self.diagnostics).1.failure(&server.name, "did not start", &text),
            });
        *state =
            linked.clone().map_or_else(|error| State::Failed(error, Instant::now()), State::Linked);
        linked
    }

    /// Starts fresh diagnostics for a new attempt to reach the server.
    pub(crate) fn new_diagnostics(&self, server: &Settings) -> Arc<Diagnostics> {
        let diagnostics = Arc::<Diagnostics>::default();
        *lock(&self.diagnostics) = (server.name.clone(), diagnostics.clone());
        diagnostics
    }

    pub(crate) fn warn(&self, warning: String) {
        lock(&self.warnings).push(warning);
    }

    /// Removes and returns the warnings that have not been reported.
    pub(crate) fn take_warnings(&self) -> Vec<String> {
        let (name, diagnostics) = &*lock(&self.diagnostics);
        std::mem::take(&mut *lock(&self.warnings))
            .into_iter()
            .chain(diagnostics.take_warning(name))
            .collect()
    }

    pub(crate) fn secrets(&self) -> Vec<String> {
        self.tokens.secrets()
    }
}

#[async_trait]
impl RunResource for Connection {
    async fn close(&self) {
        // The lock is held only by a start that is under way, which the shutdown ends.
        let state = self.state.try_lock().map(|mut state| std::mem::take(&mut *state));
        if let Ok(State::Linked(link)) = state {
            link.close().await;
        }
        self.shutdown.cancel();
        self.processes.close();
        self.processes.wait().await;
    }
}
