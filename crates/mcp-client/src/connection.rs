//! A session's connection to one server. It is made when it is first needed.

use std::{sync::Arc, time::Duration};

use llm_do_runtime::{RunResource, ToolError, async_trait};
use tokio::time::{Instant, timeout};

use crate::{
    failure::Failure,
    link::Link,
    settings::{McpTransport, Settings},
    start,
    upkeep::Upkeep,
};

/// How long a failure to start is remembered, for servers that are retried at all.
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Connection {
    state: tokio::sync::Mutex<State>,
    pub(crate) upkeep: Upkeep,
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
            _ if self.upkeep.shutdown.is_cancelled() => {
                return Err(ToolError::new(format!(
                    "the MCP server `{}` has been closed",
                    server.name
                )));
            }
            State::Linked(link) if server.is_shared && link.is_lost() => {
                self.upkeep.warn(format!(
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
        let linked = self.start(server).await.map(Arc::new);
        *state = match &linked {
            Ok(link) => State::Linked(link.clone()),
            Err(error) if error.is_out_of_resources() => State::Unused,
            Err(error) => State::Failed(error.clone(), Instant::now()),
        };
        linked
    }

    async fn start(&self, server: &Arc<Settings>) -> Result<Link, ToolError> {
        let limit = server.timeouts.start;
        let starting = timeout(limit, start::link(&self.upkeep, server));
        let cause = match self.upkeep.shutdown.run_until_cancelled(starting).await {
            Some(Ok(Ok(link))) => return Ok(link),
            Some(Ok(Err(Failure::NotDone(error) | Failure::Lost(error)))) => return Err(error),
            Some(Ok(Err(Failure::Reported(cause)))) => cause,
            Some(Err(_)) => ToolError::new(format!(
                "it was not ready in {} s (its `start_timeout_s`)",
                limit.as_secs_f64()
            )),
            None => ToolError::new("it has been closed"),
        };
        Err(self.upkeep.did_not_start(server, &cause))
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
        self.upkeep.shutdown.cancel();
        self.upkeep.processes.close();
        self.upkeep.processes.wait().await;
    }
}
