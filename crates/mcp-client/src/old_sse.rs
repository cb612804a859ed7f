//! The transport of the revision 2024-11-05, which rmcp has dropped. All that the server says comes on one
//! stream of events, the first of which gives the address to post to.

use futures_util::StreamExt;
use llm_do_runtime::ToolError;
use reqwest::{Method, Url, header::ACCEPT};
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::time::{Duration, timeout};

use crate::http::{self, Events, Fault, Http};

/// A streamable server may open a stream too, and then say nothing on it.
const ENDPOINT_WAIT: Duration = Duration::from_secs(5);

pub(crate) struct OldSse {
    http: Http,
    endpoint: Url,
    events: Events,
}

impl OldSse {
    pub(crate) async fn open(http: Http) -> Result<Self, ToolError> {
        let response = http
            .send(|| http.request(Method::GET, &http.url).header(ACCEPT, "text/event-stream"))
            .await;
        let response = response.map_err(|error| ToolError::new(http::cause(&error)))?;
        if !response.status().is_success() || !http::has_events(&response) {
            return Err(ToolError::new(format!(
                "it has no stream of events ({})",
                http::refusal(response).await
            )));
        }
        let mut events = http::events(response);
        let first = async {
            loop {
                let event = events.next().await?.ok()?;
                if event.event.as_deref() == Some("endpoint") {
                    return event.data;
                }
            }
        };
        let endpoint = timeout(ENDPOINT_WAIT, first).await.ok().flatten();
        let endpoint = http.url.join(
            endpoint
                .ok_or_else(|| ToolError::new("its stream gives no address to post to"))?
                .trim(),
        )?;
        if endpoint.origin() != http.url.origin() {
            return Err(ToolError::new(format!(
                "it wants its messages at another host, {}",
                endpoint.origin().ascii_serialization()
            )));
        }
        Ok(Self { http, endpoint, events })
    }
}

impl Transport<RoleClient> for OldSse {
    type Error = Fault;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Fault>> + Send + 'static {
        let (http, endpoint) = (self.http.clone(), self.endpoint.clone());
        async move {
            let response =
                http.send(|| http.request(Method::POST, &endpoint).json(&message)).await?;
            if response.status().is_success() {
                Ok(())
            } else {
                Err(http::unsuccessful(response.status(), http::refusal(response).await))
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            if let Some(message) = event.data.and_then(|data| serde_json::from_str(&data).ok()) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}
