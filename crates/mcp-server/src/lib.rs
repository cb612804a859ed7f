//! Offers a project's agents as the tools of a Model Context Protocol server, on stdio or over HTTP.
//!
//! A call is a run on the [`Host`]. Its steps are the call's progress, and its approvals are put to the
//! client's user. rmcp speaks the protocol, in the current revision and the older ones.
//!
//! This crate is a part of the `llm-do` command, and its items may change in any release.

mod call;
mod handler;
mod question;
mod stdio;
mod tools;

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body::Body;
use llm_do_host::{Host, Overrides};
use rmcp::{
    ServiceExt,
    service::ServerInitializeError,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
    },
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Semaphore,
};
use tokio_util::sync::CancellationToken;

use self::{call::Parked, handler::Handler};

const MAX_MESSAGE_BYTES: usize = 32 << 20;
const DEFAULT_MAX_RUNS: usize = 1024;
/// A session of an older revision ends when it has been silent this long. A call may be silent for as long as a model thinks.
const SESSION_TIME: Duration = Duration::from_secs(3600);

/// The agents of a host, each as a tool.
#[derive(Clone)]
pub struct AgentTools {
    host: Host,
    overrides: Overrides,
    slots: Arc<Semaphore>,
    parked: Arc<Parked>,
}

/// The handler for the streamable HTTP transport.
#[derive(Clone)]
pub struct HttpEndpoint(StreamableHttpService<Handler, LocalSessionManager>);

impl AgentTools {
    /// Each call is a run on `host`, with these changes to its project's settings.
    pub fn new(host: Host, overrides: Overrides) -> Self {
        Self {
            host,
            overrides,
            slots: Arc::new(Semaphore::new(DEFAULT_MAX_RUNS)),
            parked: Arc::default(),
        }
    }

    /// Has each run hold one of these permits. A call that finds none is refused.
    #[must_use]
    pub fn within(self, slots: Arc<Semaphore>) -> Self {
        Self { slots, ..self }
    }

    /// Serves one client, until its input ends. The caller then shuts the host down.
    ///
    /// # Errors
    ///
    /// The client's handshake is invalid.
    pub async fn serve(
        self,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<()> {
        match Handler(self).serve(stdio::Lines::new(input, output)).await {
            Ok(service) => service.waiting().await.map(drop).map_err(io::Error::other),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(io::Error::other(error.to_string())),
        }
    }

    /// An endpoint for a route of an HTTP server. That server must authenticate requests, and check
    /// their `Host` and `Origin` headers. The endpoint's streams end when `stopping` is cancelled.
    pub fn over_http(self, stopping: CancellationToken) -> HttpEndpoint {
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_cancellation_token(stopping);
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(SESSION_TIME);
        HttpEndpoint(StreamableHttpService::new(
            move || Ok(Handler(self.clone())),
            Arc::new(sessions),
            config.with_max_request_body_bytes(MAX_MESSAGE_BYTES),
        ))
    }
}

impl HttpEndpoint {
    /// Answers one request.
    pub async fn handle<B>(
        &self,
        request: Request<B>,
    ) -> Response<impl Body<Data = Bytes, Error = Infallible> + use<B>>
    where
        B: Body<Data: Send, Error: std::fmt::Display> + Send + 'static,
    {
        let ends_session = request.method() == Method::DELETE;
        let mut response = self.0.handle(request).await;
        // The official Python client takes rmcp's 202 for a failure.
        if ends_session && response.status() == StatusCode::ACCEPTED {
            *response.status_mut() = StatusCode::NO_CONTENT;
        }
        response
    }
}
