use std::{sync::Arc, time::Duration};

use llm_do_runtime::{
    Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait, events::ToolKind,
};
use rmcp::{
    RoleClient, ServiceError,
    model::{
        self, CallToolRequest, CallToolRequestParams, ClientRequest, ProgressNotificationParam,
        ServerResult,
    },
    service::{PeerRequestOptions, RequestHandle},
};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::{connection::Link, names, result};
use crate::web::http::causes;

pub(super) struct McpTool {
    spec: Arc<ToolSpec>,
    /// As the server knows it.
    name: String,
    link: Arc<Link>,
}

impl McpTool {
    pub(super) fn new(link: Arc<Link>, tool: model::Tool) -> Self {
        let mut parameters = Arc::unwrap_or_clone(tool.input_schema);
        parameters.entry("type").or_insert("object".into());
        let (name, description) =
            (names::for_model(&link.server.name, &tool.name), tool.description.unwrap_or_default());
        let spec = ToolSpec::new(name, description, parameters.into())
            .with_kind(ToolKind::Mcp)
            .needs_approval();
        // The server's word for it is enough to repeat a call, but never to skip its approval.
        let read_only = tool.annotations.is_some_and(|hints| hints.read_only_hint == Some(true));
        Self {
            spec: Arc::new(if read_only { spec.read_only() } else { spec }),
            name: tool.name.into(),
            link,
        }
    }

    fn failure(&self, error: &ServiceError) -> ToolError {
        match error {
            ServiceError::McpError(error) => {
                let detail = error.data.as_ref().map(|data| format!(" {data}")).unwrap_or_default();
                ToolError::new(format!("{}{detail}", error.message))
            }
            ServiceError::TransportSend(error) => {
                self.link.health.failure("did not answer", &causes(&*error.error))
            }
            other => self.link.health.failure("did not answer", &other.to_string()),
        }
    }

    async fn request(&self, args: Value, context: &ToolContext) -> Result<ServerResult, ToolError> {
        let mut params = CallToolRequestParams::new(self.name.clone());
        params.arguments = serde_json::from_value(args)?;
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let mut progress = self.link.progress.subscribe();
        let sent = self
            .link
            .peer
            .send_cancellable_request(request, PeerRequestOptions::no_options())
            .await;
        let mut pending = Pending { link: &self.link, handle: None };
        let handle = pending.handle.insert(sent.map_err(|error| self.failure(&error))?);

        let timeouts = self.link.server.timeouts;
        let (mut idle_at, too_long_at) =
            (Instant::now() + timeouts.idle, Instant::now() + timeouts.call);
        let late = |limit: Duration, key| {
            self.link.health.failure(
                "timed out",
                &format!("no result in {} s (its `{key}`)", limit.as_secs_f64()),
            )
        };
        let answer = loop {
            tokio::select! {
                biased;
                () = sleep_until(too_long_at) => return Err(late(timeouts.call, "call_timeout_s")),
                news = progress.recv() => {
                    if let Ok(ProgressNotificationParam { progress_token, progress, total, message, .. }) = news
                        && progress_token == handle.progress_token
                    {
                        context.progress_of(message.unwrap_or_default(), Some(progress), total).await;
                        idle_at = Instant::now() + timeouts.idle;
                    }
                }
                answer = &mut handle.rx => break answer,
                () = sleep_until(idle_at) => return Err(late(timeouts.idle, "idle_timeout_s")),
            }
        };
        pending.handle = None;
        answer.unwrap_or(Err(ServiceError::TransportClosed)).map_err(|error| self.failure(&error))
    }
}

/// Tells the server when a call is given up, whether by a timeout or by being dropped.
struct Pending<'a> {
    link: &'a Link,
    handle: Option<RequestHandle<RoleClient>>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let (Some(handle), Ok(runtime)) =
            (self.handle.take(), tokio::runtime::Handle::try_current())
        {
            self.link
                .notices
                .spawn_on(handle.cancel(Some("the result is no longer wanted".into())), &runtime);
        }
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let answer = self.request(args, &context).await;
        if let Some(warning) = self.link.health.take_warning() {
            context.warn(warning).await;
        }
        // As JSON, since rmcp takes a result that it cannot place for one of another kind.
        Ok(result::to_output(&serde_json::to_value(answer?)?))
    }
}
