//! A connection to a server that has completed the handshake.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use llm_do_runtime::ToolError;
use rmcp::{
    Peer, RoleClient,
    model::ProgressNotificationParam,
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::Transport,
};
use serde_json::Value;
use tokio::{sync::broadcast, time::timeout};
use tokio_util::{sync::DropGuard, task::TaskTracker};

use crate::{
    listed::Listed,
    lock::lock,
    questions::{Calls, Client},
    settings::Settings,
    stdio::Diagnostics,
    tap::Tap,
};

/// How many progress notifications are queued for a slow reader. Further ones are dropped.
const PROGRESS_BACKLOG: usize = 1024;
/// How long closing waits to send cancellations, and then again to end the session.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(250);

pub(crate) struct Link {
    pub(crate) server: Arc<Settings>,
    pub(crate) peer: Peer<RoleClient>,
    pub(crate) progress: broadcast::Sender<ProgressNotificationParam>,
    pub(crate) calls: Arc<Calls>,
    pub(crate) notices: TaskTracker,
    pub(crate) tools: Vec<Arc<Listed>>,
    pub(crate) instructions: String,
    /// The server speaks an older protocol revision, which begins with `initialize`.
    pub(crate) is_old: bool,
    /// Ends the server's process, if it has one, when the link is dropped.
    pub(crate) process: Option<DropGuard>,
    capabilities: Value,
    diagnostics: Arc<Diagnostics>,
    service: Mutex<Option<RunningService<RoleClient, Client>>>,
}

impl Link {
    pub(crate) async fn greet(
        server: &Arc<Settings>,
        transport: impl Transport<RoleClient> + 'static,
        greeting: ClientLifecycleMode,
        diagnostics: Arc<Diagnostics>,
    ) -> Result<Self, Box<ClientInitializeError>> {
        let (progress, calls) = (broadcast::Sender::new(PROGRESS_BACKLOG), Arc::<Calls>::default());
        let transport = Tap { transport, progress: progress.clone() };
        let service = Client(calls.clone()).serve_with_lifecycle(transport, greeting).await?;
        let info = service.peer().peer_info();
        let info = info.as_deref();
        Ok(Self {
            server: server.clone(),
            peer: service.peer().clone(),
            progress,
            calls,
            notices: TaskTracker::new(),
            tools: Vec::new(),
            instructions: info.and_then(|info| info.instructions.clone()).unwrap_or_default(),
            is_old: info.is_some_and(|info| info.protocol_version.has_initialize()),
            process: None,
            capabilities: info
                .and_then(|info| serde_json::to_value(&info.capabilities).ok())
                .unwrap_or_default(),
            diagnostics,
            service: Mutex::new(Some(service)),
        })
    }

    /// Whether the server has said that it has `tools`, `resources` or `prompts`.
    pub(crate) fn has(&self, capability: &str) -> bool {
        !self.capabilities[capability].is_null()
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.peer.is_transport_closed() || self.diagnostics.end.get().is_some()
    }

    pub(crate) fn failure(&self, what: &str, cause: &str) -> ToolError {
        self.diagnostics.failure(&self.server.name, what, cause)
    }

    pub(crate) async fn close(&self) {
        self.notices.close();
        // Close the connection even if the server does not accept the cancellations.
        let _ = timeout(CLOSE_TIMEOUT, self.notices.wait()).await;
        let service = lock(&self.service).take();
        if let Some(mut service) = service {
            let _ = service.close_with_timeout(CLOSE_TIMEOUT).await;
        }
    }
}
