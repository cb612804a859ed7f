//! Sends one message to a server and waits for its answer. Requests and results are untyped JSON
//! here, because rmcp misparses a result of a kind that it does not know.

use std::time::Duration;

use llm_do_runtime::{ToolContext, ToolError};
use rmcp::{
    RoleClient, ServiceError,
    model::{ClientRequest, ErrorCode, ProgressNotificationParam},
    service::{PeerRequestOptions, RequestHandle},
};
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep_until};

use crate::{failure::Failure, http, link::Link, questions, settings::McpTransport};

pub(crate) fn typed(method: &str, params: &Value) -> serde_json::Result<ClientRequest> {
    serde_json::from_value(json!({ "method": method, "params": params }))
}

impl Link {
    pub(crate) async fn answer_all(
        &self,
        requests: impl Iterator<Item = (&String, &Value)>,
        step: Option<&ToolContext>,
    ) -> Result<Map<String, Value>, Failure> {
        let mut answers = Map::new();
        for (key, request) in requests {
            let answer = questions::answer(request, step)
                .await
                .map_err(|why| Failure::NotDone(self.failure("gave no result", &why)))?;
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
    ) -> Result<Value, Failure> {
        let request = typed(method, params).map_err(|error| Failure::Reported(error.into()))?;
        let not_sent = |cause: &str| Failure::NotDone(self.failure("did not answer", cause));
        if self.is_lost() {
            return Err(not_sent("its connection has closed"));
        }
        let mut progress = self.progress.subscribe();
        let open = step.map(|step| self.calls.begin(step));
        let sent =
            self.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await;
        let mut pending = Pending { link: self, handle: None };
        let handle = pending.handle.insert(sent.map_err(|error| not_sent(&error.to_string()))?);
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
        serde_json::to_value(result).map_err(|error| Failure::Lost(error.into()))
    }

    pub(crate) fn late(&self, limit: Duration, key: &str) -> Failure {
        let why = format!("no result in {} s (its `{key}`)", limit.as_secs_f64());
        Failure::Lost(self.failure("timed out", &why))
    }

    fn explain(&self, error: &ServiceError) -> Failure {
        let is_http = matches!(self.server.transport, McpTransport::Http { .. });
        match error {
            ServiceError::McpError(error) => {
                let detail = error.data.as_ref().map(|data| format!(" {data}")).unwrap_or_default();
                let reported = ToolError::new(format!("{}{detail}", error.message));
                // rmcp makes up an error with this code when a session ends ahead of an answer.
                if is_http && error.code == ErrorCode::INTERNAL_ERROR {
                    Failure::Lost(reported)
                } else {
                    Failure::Reported(reported)
                }
            }
            ServiceError::TransportSend(error) => {
                let cause = &*error.error;
                let failure = self.failure("did not answer", &http::cause(cause));
                if is_http && http::may_have_been_served(cause) {
                    Failure::Lost(failure)
                } else if http::lacked_resources(cause) {
                    Failure::NotDone(ToolError::out_of_resources(failure))
                } else {
                    // A process does not act on a line that was not written to its end.
                    Failure::NotDone(failure)
                }
            }
            other => Failure::Lost(self.failure("did not answer", &other.to_string())),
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
