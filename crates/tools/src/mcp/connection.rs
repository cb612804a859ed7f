//! One run's connection to one server.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use llm_do_runtime::{RunResource, Tool, ToolError, async_trait};
use rmcp::{
    Peer, RoleClient, ServiceExt,
    model::{ClientConfig, Implementation, ProgressNotificationParam, ProtocolVersion},
    service::{ClientInitializeError, RunningService},
    transport::{
        StreamableHttpClientTransport, Transport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{
    process::Command,
    sync::{OnceCell, broadcast},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    McpServer, McpTransport,
    stdio::{self, Remarks},
    tap::Tap,
    tool::McpTool,
};
use crate::web::http;

const MAX_PAGES: usize = 1000;
/// Progress that a slow reader has not taken is dropped past this many.
const PROGRESS_BACKLOG: usize = 1024;
/// For last words to the server: cancel notices, and then the end of the session.
const FAREWELL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Connection {
    /// A failure is kept too, so that a hundred agents do not each wait for it.
    tools: OnceCell<Result<Vec<Arc<dyn Tool>>, ToolError>>,
    service: Mutex<Option<RunningService<RoleClient, ClientConfig>>>,
    health: Arc<Health>,
    notices: TaskTracker,
    processes: TaskTracker,
    shutdown: CancellationToken,
}

#[derive(Default)]
pub(super) struct Health {
    name: std::sync::OnceLock<String>,
    remarks: Arc<Remarks>,
    has_warned: AtomicBool,
}

/// What the tools of a connection share.
pub(super) struct Link {
    pub(super) server: McpServer,
    pub(super) peer: Peer<RoleClient>,
    pub(super) progress: broadcast::Sender<ProgressNotificationParam>,
    pub(super) health: Arc<Health>,
    pub(super) notices: TaskTracker,
}

impl Health {
    fn name(&self) -> &str {
        self.name.get().map_or("", String::as_str)
    }

    /// Once only.
    pub(super) fn take_warning(&self) -> Option<String> {
        let line = self
            .remarks
            .stray_line
            .get()
            .filter(|_| !self.has_warned.swap(true, Ordering::Relaxed))?;
        Some(format!(
            "the MCP server `{}` writes lines that are not messages to its stdout, and they are skipped: {line}",
            self.name()
        ))
    }

    /// An error for a server that is lost or silent, with what it said last.
    pub(super) fn failure(&self, what: &str, cause: &str) -> ToolError {
        let cause = self.remarks.end.get().map_or(cause, String::as_str);
        let stderr = Some(self.remarks.stderr()).filter(|text| !text.is_empty());
        let stderr = stderr.map(|text| format!("\nits stderr:\n{text}")).unwrap_or_default();
        ToolError::new(format!("the MCP server `{}` {what}: {cause}{stderr}", self.name()))
    }
}

impl Connection {
    pub(super) fn take_warning(&self) -> Option<String> {
        self.health.take_warning()
    }

    pub(super) async fn tools(&self, server: &McpServer) -> Result<Vec<Arc<dyn Tool>>, ToolError> {
        self.health.name.get_or_init(|| server.name.clone());
        let connected = self.tools.get_or_init(|| async {
            let limit = server.timeouts.start;
            let late = || {
                ToolError::new(format!(
                    "it was not ready in {} s (its `start_timeout_s`)",
                    limit.as_secs_f64()
                ))
            };
            let connected =
                timeout(limit, self.connect(server)).await.unwrap_or_else(|_| Err(late()));
            connected.map_err(|cause| self.health.failure("did not start", &cause.to_string()))
        });
        connected.await.clone()
    }

    async fn connect(&self, server: &McpServer) -> Result<Vec<Arc<dyn Tool>>, ToolError> {
        match &server.transport {
            McpTransport::Stdio { command, args, cwd, hidden_variables, env } => {
                if !cwd.is_dir() {
                    return Err(ToolError::new(format!(
                        "its `cwd`, {}, is not a folder",
                        cwd.display()
                    )));
                }
                let program =
                    if command.contains('/') { cwd.join(command) } else { command.into() };
                let mut process = Command::from(server.environment.command(program));
                for name in hidden_variables {
                    process.env_remove(name);
                }
                process.args(args).current_dir(cwd).envs(env);
                self.greet(
                    server,
                    stdio::start(process, &self.health.remarks, &self.processes, &self.shutdown)?,
                )
                .await
            }
            McpTransport::Http { url, headers } => {
                let client = http::client_for(&url.parse()?).build()?;
                let headers =
                    headers.iter().map(|(name, value)| Ok((name.parse()?, value.parse()?)));
                let headers = headers.collect::<Result<HashMap<_, _>, ToolError>>()?;
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers);
                self.greet(server, StreamableHttpClientTransport::with_client(client, config)).await
            }
        }
    }

    async fn greet(
        &self,
        server: &McpServer,
        transport: impl Transport<RoleClient> + 'static,
    ) -> Result<Vec<Arc<dyn Tool>>, ToolError> {
        let progress = broadcast::Sender::new(PROGRESS_BACKLOG);
        let mut config = ClientConfig::default();
        config.client_info = Implementation::new("llm-do", env!("CARGO_PKG_VERSION"));
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        let service =
            config.serve(Tap { transport, progress: progress.clone() }).await.map_err(|error| {
                match error {
                    // Its own message names rmcp's types rather than the cause.
                    ClientInitializeError::TransportError { error, .. } => {
                        ToolError::new(http::causes(&*error.error))
                    }
                    other => other.into(),
                }
            })?;
        let peer = service.peer().clone();
        *self.service.lock().unwrap_or_else(PoisonError::into_inner) = Some(service);

        let listed = peer.list_all_tools_with_max_pages(MAX_PAGES).await?;
        let link = Arc::new(Link {
            server: server.clone(),
            peer,
            progress,
            health: self.health.clone(),
            notices: self.notices.clone(),
        });
        Ok(listed
            .items
            .into_iter()
            .map(|tool| Arc::new(McpTool::new(link.clone(), tool)) as _)
            .collect())
    }
}

#[async_trait]
impl RunResource for Connection {
    async fn close(&self) {
        self.notices.close();
        // A server that does not listen is ended all the same.
        let _ = timeout(FAREWELL, self.notices.wait()).await;
        let service = self.service.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(mut service) = service {
            let _ = service.close_with_timeout(FAREWELL).await;
        }
        self.shutdown.cancel();
        self.processes.close();
        self.processes.wait().await;
    }
}
