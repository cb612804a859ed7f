//! Sends one request to a server and waits for its result. Requests and results are untyped JSON
//! here, because rmcp misparses a result of a kind that it does not know.

use std::time::Duration;

use llm_do_runtime::{ToolContext, ToolError};
use rmcp::{
    RoleClient, ServiceError,
    model::{ClientRequest, ProgressNotificationParam},
    service::{PeerRequestOptions, RequestHandle},
};
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::{http, link::Link, questions, task};

/// How often a server may send one request back for more input.
const MAX_ROUNDS: u32 = 20;
/// The pause before repeating a request that was sent back with no question. It is multiplied by
/// the number of rounds so far.
const ROUND_PAUSE: Duration = Duration::from_millis(50);

pub(crate) fn typed(method: &str, params: &Value) -> serde_json::Result<ClientRequest> {
    serde_json::from_value(json!({ "method": method, "params": params }))
}

impl Link {
    /// The final result. The server's progress and its questions go to `step`.
    pub(crate) async fn request(
        &self,
        method: &str,
        params: Value,
        step: Option<&ToolContext>,
    ) -> Result<Value, ToolError> {
        let limit = self.server.timeouts.call;
        timeout(limit, self.in_rounds(method, params, step))
            .await
            .map_err(|_| self.late(limit, "call_timeout_s"))?
    }

    async fn in_rounds(
        &self,
        method: &str,
        first: Value,
        step: Option<&ToolContext>,
    ) -> Result<Value, ToolError> {
        let mut params = first.clone();
        for round in 1..=MAX_ROUNDS {
            let result = self.exchange(method, &params, step).await?;
            match result["resultType"].as_str() {
                Some("input_required") => {}
                Some("task") => return task::follow(self, result, step).await,
                _ => return Ok(result),
            }
            params = first.clone();
            match self
                .answer_all(result["inputRequests"].as_object().into_iter().flatten(), step)
                .await?
            {
                answers if answers.is_empty() => sleep(round * ROUND_PAUSE).await,
                answers => params["inputResponses"] = answers.into(),
            }
            if let Some(state) = result.get("requestState") {
                params["requestState"] = state.clone();
            }
        }
        Err(self.failure("gave no result", &format!("it asked for more input {MAX_ROUNDS} times")))
    }

    pub(crate) async fn answer_all(
        &self,
        requests: impl Iterator<Item = (&String, &Value)>,
        step: Option<&ToolContext>,
    ) -> Result<Map<String, Value>, ToolError> {
        let mut answers = Map::new();
        for (key, request) in requests {
            let answer = questions::answer(request, step)
                .await
                .map_err(|why| self.failure("gave no result", &why))?;
            answers.insert(key.clone(), answer);
        }
        Ok(answers)
    }

    /// One message, and its answer.
    pub(crate) async fn exchange(
        &self,
        method: &str,
        params: &Value,
        step: Option<&ToolContext>,
    ) -> Result<Value, ToolError> {
        let (mut progress, open) =
            (self.progress.subscribe(), step.map(|step| self.calls.begin(step)));
        let sent = self
            .peer
            .send_cancellable_request(typed(method, params)?, PeerRequestOptions::no_options())
            .await;
        let mut pending = Pending { link: self, handle: None };
        let handle = pending.handle.insert(sent.map_err(|error| self.explain(&error))?);
        if let Some(open) = &open {
            open.call.id.get_or_init(|| handle.id.clone());
        }
        // A request without a step is a listing, which counts towards the start timeout.
        let (patience, key) = match step {
            Some(_) => (self.server.timeouts.idle, "idle_timeout_s"),
            None => (self.server.timeouts.start, "start_timeout_s"),
        };
        let mut idle_at = Instant::now() + patience;
        let answer = loop {
            tokio::select! {
                biased;
                news = progress.recv(), if step.is_some() => {
                    if let (Ok(ProgressNotificationParam { progress_token, progress, total, message, .. }), Some(step)) = (news, step)
                        && progress_token == handle.progress_token
                    {
                        step.progress_of(message.unwrap_or_default(), Some(progress), total).await;
                        idle_at = Instant::now() + patience;
                    }
                }
                answer = &mut handle.rx => break answer,
                () = sleep_until(idle_at) => match self.calls.last_waited().filter(|at| at.elapsed() < patience) {
                    Some(at) => idle_at = at + patience,
                    None => return Err(self.late(patience, key)),
                },
            }
        };
        pending.handle = None;
        let result = answer
            .unwrap_or(Err(ServiceError::TransportClosed))
            .map_err(|error| self.explain(&error))?;
        Ok(serde_json::to_value(result)?)
    }

    fn late(&self, limit: Duration, key: &str) -> ToolError {
        self.failure("timed out", &format!("no result in {} s (its `{key}`)", limit.as_secs_f64()))
    }

    fn explain(&self, error: &ServiceError) -> ToolError {
        match error {
            ServiceError::McpError(error) => {
                let detail = error.data.as_ref().map(|data| format!(" {data}")).unwrap_or_default();
                ToolError::new(format!("{}{detail}", error.message))
            }
            ServiceError::TransportSend(error) => {
                self.failure("did not answer", &http::cause(&*error.error))
            }
            other => self.failure("did not answer", &other.to_string()),
        }
    }

    /// Sends a message from a destructor. Closing the link waits for it, briefly.
    pub(crate) fn notify_later(&self, sending: impl Future<Output: Send> + Send + 'static) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.notices.spawn_on(sending, &runtime);
        }
    }
}

/// Tells the server when a call is given up, whether by a timeout or by being dropped.
struct Pending<'a> {
    link: &'a Link,
    handle: Option<RequestHandle<RoleClient>>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let Some(handle) = self.handle.take() {
            self.link.notify_later(handle.cancel(Some("the result is no longer wanted".into())));
        }
    }
}
