//! What all the requests of a server share.

use std::{sync::Arc, time::Duration};

use llm_do_host::{Host, Overrides, Runs};
use llm_do_project::{
    events::RunId,
    journal::{RunInfo, Store},
};
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::{api::response_id, error::ApiError, metrics::Metrics, retries::Unanswered};

/// The name under which a journal says that it is a response, and of which project.
const MARK: &str = "response";
/// A client that reads nothing for this long, or for a run's time limit, counts as gone.
const STALL_TIME: Duration = Duration::from_secs(75);

pub(crate) struct State {
    pub(crate) host: Host,
    pub(crate) overrides: Overrides,
    pub(crate) unanswered: Unanswered,
    pub(crate) key: Option<String>,
    pub(crate) metrics: Metrics,
    pub(crate) stall_time: Duration,
    /// No more runs begin.
    pub(crate) draining: CancellationToken,
    mark: Value,
    max_runs: usize,
    slots: Arc<Semaphore>,
}

impl State {
    pub(crate) fn new(
        mut host: Host,
        store: Option<Store>,
        overrides: Overrides,
        key: Option<String>,
        max_runs: usize,
    ) -> Self {
        let root = host.project().root();
        let root = root.canonicalize().as_deref().unwrap_or(root).to_string_lossy().into_owned();
        let mark = json!({ "root": root });
        let mut settings = host.project().runtime().settings().clone();
        overrides.apply(&mut settings);
        let unanswered = Unanswered::new(store.as_ref(), root);
        if let Some(store) = store {
            host = host.with_log(store).with_extra(MARK, mark.clone());
        }
        Self {
            host,
            overrides,
            unanswered,
            key,
            metrics: Metrics::default(),
            stall_time: settings
                .limits
                .timeout_ms
                .map_or(STALL_TIME, Duration::from_millis)
                .min(STALL_TIME),
            draining: CancellationToken::new(),
            mark,
            max_runs,
            slots: Arc::new(Semaphore::new(max_runs)),
        }
    }

    /// A place among the runs, or among the streams that follow one.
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

    /// The stored runs and `run` among them, if it is a response of this project. The owner's other
    /// runs are not a client's to see.
    pub(crate) async fn stored(&self, run: &RunId) -> Result<(&Runs, RunInfo), ApiError> {
        let absent = || ApiError::no_response(&response_id(run));
        let runs = self.host.runs().ok_or_else(absent)?;
        let info = runs.log().info(run).await?;
        if self.is_response(&info) { Ok((runs, info)) } else { Err(absent()) }
    }

    fn is_response(&self, run: &RunInfo) -> bool {
        run.header.origin.extra.get(MARK) == Some(&self.mark)
    }

    pub(crate) fn no_such_agent(&self, name: &str) -> ApiError {
        let runtime = self.host.project().runtime();
        let message = match runtime.unavailable_agents().find(|&(other, _)| other == name) {
            Some((_, why)) => format!("the agent `{name}` is not served: {why}"),
            None => format!(
                "there is no agent named `{name:.100}`; `model` may be {}",
                runtime.agent_names().join(", ")
            ),
        };
        ApiError::new(404, "model_not_found", message).about("model")
    }
}
