//! What all the requests of a server share.

use std::{sync::Arc, time::Duration};

use llm_do_host::{Host, MemoryLog, Overrides, Runs};
use llm_do_mcp_server::{AgentTools, HttpEndpoint};
use llm_do_project::{
    events::RunId,
    journal::{ResponseMark, RunInfo, Store},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    api::response_id, error::ApiError, guard::Guard, idempotency::Keys, metrics::Metrics,
    retries::Unanswered,
};

/// A client that reads nothing for this long, or for a run's time limit, counts as gone.
const STALL_TIME: Duration = Duration::from_secs(75);

#[derive(Clone)]
pub(crate) struct State {
    pub(crate) host: Host,
    pub(crate) overrides: Overrides,
    pub(crate) unanswered: Arc<Unanswered>,
    pub(crate) keys: Arc<Keys>,
    pub(crate) guard: Guard,
    pub(crate) mcp: HttpEndpoint,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) is_strict: bool,
    /// The log is one WebSocket's memory, which also keeps responses with `store: false`.
    pub(crate) is_in_memory: bool,
    pub(crate) sockets: TaskTracker,
    /// Cancelled when the runs' time to finish is over.
    pub(crate) stopping: CancellationToken,
    pub(crate) stall_time: Duration,
    /// Cancelled when no more runs may begin.
    pub(crate) draining: CancellationToken,
    mark: ResponseMark,
    pub(crate) max_runs: usize,
    slots: Arc<Semaphore>,
}

impl State {
    pub(crate) fn new(
        mut host: Host,
        store: Option<Store>,
        overrides: Overrides,
        guard: Guard,
        is_strict: bool,
        max_runs: usize,
    ) -> Self {
        let root = host.project().root();
        let root = root.canonicalize().as_deref().unwrap_or(root).to_string_lossy().into_owned();
        let mark = ResponseMark { root: root.clone() };
        let mut settings = host.project().runtime().settings().clone();
        overrides.apply(&mut settings);
        let (keys, unanswered) = (
            Arc::new(Keys::new(store.as_ref(), root.clone())),
            Arc::new(Unanswered::new(store.as_ref(), root)),
        );
        host = store.into_iter().fold(host, Host::with_log);
        let (slots, stopping) = (Arc::new(Semaphore::new(max_runs)), CancellationToken::new());
        // Build the MCP tools before the host is marked, since an MCP call is not a response.
        let mcp = AgentTools::new(host.clone(), overrides.clone())
            .within(slots.clone())
            .over_http(stopping.clone());
        Self {
            host: host.for_many_runs().marking(|marks| marks.response = Some(mark.clone())),
            overrides,
            unanswered,
            keys,
            guard,
            mcp,
            metrics: Arc::default(),
            is_strict,
            is_in_memory: false,
            sockets: TaskTracker::new(),
            stopping,
            stall_time: settings
                .limits
                .timeout_ms
                .map_or(STALL_TIME, Duration::from_millis)
                .min(STALL_TIME),
            draining: CancellationToken::new(),
            mark,
            max_runs,
            slots,
        }
    }

    /// The same server, with an empty log in memory.
    pub(crate) fn in_memory(&self) -> Self {
        Self {
            host: self.host.clone().with_log(MemoryLog::new()),
            is_in_memory: true,
            ..self.clone()
        }
    }

    /// Takes one of the slots that `--max-runs` allows, for a run or for a stream that follows one.
    pub(crate) fn slot(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        if self.draining.is_cancelled() {
            return Err(ApiError::shutting_down());
        }
        self.slots.clone().try_acquire_owned().map_err(|_| {
            let message = format!(
                "{} runs are under way, which is the limit (--max-runs); try again shortly",
                self.max_runs
            );
            ApiError::new(429, "rate_limit_exceeded", message)
        })
    }

    pub(crate) fn can_store(&self) -> bool {
        self.host.runs().is_some()
    }

    /// Finds `run` in the store, if it is a response of an agent that is served. Clients must not
    /// see the owner's other runs.
    pub(crate) async fn stored(&self, run: &RunId) -> Result<(&Runs, RunInfo), ApiError> {
        let absent = || ApiError::no_response(&response_id(run));
        let runs = self.host.runs().ok_or_else(absent)?;
        let info = runs.log().info(run).await?;
        if self.is_response(&info) { Ok((runs, info)) } else { Err(absent()) }
    }

    fn is_response(&self, run: &RunInfo) -> bool {
        run.header.origin.marks.response.as_ref() == Some(&self.mark)
            && self.host.project().serves(&run.header.agent)
    }

    /// Checks that a client may start the agent of this name.
    pub(crate) fn check_served(&self, name: &str) -> Result<(), ApiError> {
        let is_served = self.host.project().served_agents().contains(&name);
        if is_served { Ok(()) } else { Err(self.no_such_agent(name)) }
    }

    /// An agent that is not served gets the same answer as one that does not exist.
    pub(crate) fn no_such_agent(&self, name: &str) -> ApiError {
        let project = self.host.project();
        let unavailable = project.runtime().unavailable_agents().find(|&(other, _)| other == name);
        let message = match unavailable.filter(|_| project.serves(name)) {
            Some((_, why)) => format!("the agent `{name}` is not served: {why}"),
            None => format!(
                "there is no agent named `{name:.100}`; `model` may be {}",
                project.served_agents().join(", ")
            ),
        };
        ApiError::new(404, "model_not_found", message).about("model")
    }
}
