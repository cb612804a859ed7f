//! The methods that an editor calls.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use agent_client_protocol_schema::{
    ProtocolVersion,
    v1::{
        AGENT_METHOD_NAMES, AgentCapabilities, AgentResponse, ClientNotification, ClientRequest,
        CloseSessionResponse, Implementation, InitializeRequest, InitializeResponse,
        LoadSessionResponse, McpCapabilities, McpServer, NewSessionResponse, PromptCapabilities,
        PromptRequest, ResumeSessionResponse, SessionCapabilities, SessionCloseCapabilities,
        SessionId, SessionListCapabilities, SessionResumeCapabilities,
    },
};
use llm_do_host::project::{CancelHandle, runtime::new_run_id};
use serde_json::Value;
use tokio_util::task::TaskTracker;

use crate::{
    editor::Editor,
    fault::Fault,
    listing,
    rpc::{Incoming, Peer, lock},
    session::Session,
    setup::Setup,
};

/// How long cancelled turns get to end at shutdown.
const WIND_DOWN: Duration = Duration::from_secs(3);

pub(crate) struct Agent {
    setup: Setup,
    peer: Peer,
    /// What the client said of itself.
    client: Mutex<InitializeRequest>,
    sessions: Mutex<HashMap<SessionId, Arc<Session>>>,
    tasks: TaskTracker,
}

/// What is left to do for a request, once its place in the order is settled.
enum Work {
    Turn { session: Arc<Session>, prompt: PromptRequest, cancel: CancelHandle },
    Other(Box<ClientRequest>),
}

/// A client that has no capabilities.
fn plain_client() -> InitializeRequest {
    InitializeRequest::new(ProtocolVersion::V1)
}

fn introduction() -> InitializeResponse {
    let sessions = SessionCapabilities::new()
        .list(SessionListCapabilities::new())
        .resume(SessionResumeCapabilities::new())
        .close(SessionCloseCapabilities::new());
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true).sse(true))
        .session_capabilities(sessions);
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_info(Implementation::new("llm-do", env!("CARGO_PKG_VERSION")))
        .agent_capabilities(capabilities)
}

impl Agent {
    pub(crate) fn new(setup: Setup, peer: Peer) -> Self {
        Self {
            setup,
            peer,
            client: Mutex::new(plain_client()),
            sessions: Mutex::default(),
            tasks: TaskTracker::new(),
        }
    }

    fn session(&self, id: &SessionId) -> Result<Arc<Session>, Fault> {
        lock(&self.sessions).get(id).cloned().ok_or_else(|| Fault::NoSession(id.clone()))
    }

    /// Handles a message. Work that must keep its order is done here. The rest runs in a task, so
    /// that a cancel can be read meanwhile.
    pub(crate) fn take(self: &Arc<Self>, Incoming { id, method, params }: Incoming) {
        let Some(id) = id else {
            if let Ok(ClientNotification::CancelNotification(cancel)) =
                ClientNotification::from_method_and_params(&method, &params)
                && let Ok(session) = self.session(&cancel.session_id)
            {
                session.cancel();
            }
            return;
        };
        let work = self.accept(&method, &params);
        let agent = self.clone();
        self.tasks.spawn(async move {
            let result = match work {
                Ok(Work::Turn { session, prompt, cancel }) => {
                    session.prompt(prompt, cancel).await.map(AgentResponse::PromptResponse)
                }
                Ok(Work::Other(request)) => agent.answer(*request).await,
                Err(fault) => Err(fault),
            };
            agent.peer.reply(id, result).await;
        });
    }

    fn accept(&self, method: &str, params: &Value) -> Result<Work, Fault> {
        let request = match ClientRequest::from_method_and_params(method, params) {
            // A client of any version must learn which version is spoken here.
            Err(_) if method == AGENT_METHOD_NAMES.initialize => {
                ClientRequest::InitializeRequest(plain_client())
            }
            request => request?,
        };
        if let ClientRequest::InitializeRequest(client) = &request {
            *lock(&self.client) = client.clone();
        }
        match request {
            ClientRequest::PromptRequest(prompt) => {
                let session = self.session(&prompt.session_id)?;
                let cancel = session.begin_turn()?;
                Ok(Work::Turn { session, prompt, cancel })
            }
            other => Ok(Work::Other(Box::new(other))),
        }
    }

    async fn answer(self: &Arc<Self>, request: ClientRequest) -> Result<AgentResponse, Fault> {
        match request {
            ClientRequest::InitializeRequest(_) => {
                Ok(AgentResponse::InitializeResponse(introduction()))
            }
            ClientRequest::NewSessionRequest(new) => {
                let id = SessionId::new(new_run_id().as_str());
                self.open(id.clone(), new.cwd, new.mcp_servers).await?;
                Ok(AgentResponse::NewSessionResponse(NewSessionResponse::new(id)))
            }
            ClientRequest::LoadSessionRequest(load) => {
                self.check_exists(&load.session_id).await?;
                self.open(load.session_id, load.cwd, load.mcp_servers).await?.replay().await?;
                Ok(AgentResponse::LoadSessionResponse(LoadSessionResponse::new()))
            }
            ClientRequest::ResumeSessionRequest(resume) => {
                self.check_exists(&resume.session_id).await?;
                self.open(resume.session_id, resume.cwd, resume.mcp_servers).await?;
                Ok(AgentResponse::ResumeSessionResponse(ResumeSessionResponse::new()))
            }
            ClientRequest::ListSessionsRequest(list) => {
                let listed = listing::list(&self.setup.runs(), &list).await?;
                Ok(AgentResponse::ListSessionsResponse(listed))
            }
            ClientRequest::CloseSessionRequest(close) => {
                let session = lock(&self.sessions).remove(&close.session_id);
                session.ok_or(Fault::NoSession(close.session_id))?.close().await;
                Ok(AgentResponse::CloseSessionResponse(CloseSessionResponse::new()))
            }
            other => Err(Fault::NoMethod(other.method().into())),
        }
    }

    async fn check_exists(&self, id: &SessionId) -> Result<(), Fault> {
        // A session that has had no prompt yet is not in the store.
        if self.session(id).is_ok() || listing::is_a_session(&self.setup.runs(), id).await? {
            Ok(())
        } else {
            Err(Fault::NoSession(id.clone()))
        }
    }

    async fn open(
        self: &Arc<Self>,
        id: SessionId,
        folder: PathBuf,
        servers: Vec<McpServer>,
    ) -> Result<Arc<Session>, Fault> {
        let editor = Editor::new(self.peer.clone(), id.clone(), &lock(&self.client));
        let agent = self.clone();
        // On a thread, since loading may wait for Python's imports.
        let opening = move || Session::open(&agent.setup, editor, &folder, servers);
        let session = Arc::new(tokio::task::spawn_blocking(opening).await??);
        let before = lock(&self.sessions).insert(id, session.clone());
        if let Some(before) = before {
            before.close().await;
        }
        Ok(session)
    }

    pub(crate) async fn shut_down(&self) {
        for session in std::mem::take(&mut *lock(&self.sessions)).into_values() {
            self.tasks.spawn(async move { session.close().await });
        }
        self.tasks.close();
        let _ = tokio::time::timeout(WIND_DOWN, self.tasks.wait()).await;
    }
}
