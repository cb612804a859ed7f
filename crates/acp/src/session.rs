//! One conversation, in one folder.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_client_protocol_schema::v1::{
    HttpHeader, McpServer, PromptRequest, PromptResponse, StopReason,
};
use llm_do_host::{
    Conversation, Host, Overrides, Runs,
    project::{
        CancelHandle, EventCallback, KeptRules, Outcome, ProjectBuilder, RuntimeEvent,
        events::{Limit, RunError},
        mcp_client::McpTransport,
        runtime::CallbackError,
    },
};

use crate::{
    editor::Editor, fault::Fault, listing, prompt, rpc::lock, setup::Setup, updates::Translator,
};

fn add_server(
    project: ProjectBuilder,
    server: McpServer,
    folder: &Path,
) -> Result<ProjectBuilder, Fault> {
    let http = |url, headers: Vec<HttpHeader>| McpTransport::Http {
        url,
        headers: headers.into_iter().map(|header| (header.name, header.value)).collect(),
    };
    match server {
        McpServer::Http(server) => {
            Ok(project.clients_server(server.name, http(server.url, server.headers), false))
        }
        McpServer::Sse(server) => {
            Ok(project.clients_server(server.name, http(server.url, server.headers), true))
        }
        McpServer::Stdio(server) => {
            let transport = McpTransport::Stdio {
                command: server.command.to_string_lossy().into_owned(),
                args: server.args,
                cwd: folder.into(),
                hidden_variables: Vec::new(),
                env: server.env.into_iter().map(|pair| (pair.name, pair.value)).collect(),
            };
            Ok(project.clients_server(server.name, transport, false))
        }
        _ => Err(Fault::UnsupportedServer),
    }
}

fn stop_reason(outcome: Outcome, was_cut_off: bool) -> Result<StopReason, Fault> {
    match outcome.into_result() {
        Ok(_) if was_cut_off => Ok(StopReason::MaxTokens),
        Ok(_) => Ok(StopReason::EndTurn),
        Err(RunError::Cancelled) => Ok(StopReason::Cancelled),
        Err(RunError::Refusal(_)) => Ok(StopReason::Refusal),
        Err(RunError::Limit(Limit::MaxTokens(_))) => Ok(StopReason::MaxTokens),
        Err(RunError::Limit(Limit::MaxTurns(_))) => Ok(StopReason::MaxTurnRequests),
        Err(error) => Err(Fault::Run(error)),
    }
}

pub(crate) struct Session {
    host: Host,
    runs: Runs,
    overrides: Overrides,
    editor: Editor,
    folder: PathBuf,
    /// Held for the length of a turn.
    conversation: tokio::sync::Mutex<Conversation>,
}

/// Sends the editor what a run does.
struct Reader(Editor);

impl EventCallback for Reader {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        let updates = lock(&self.0.turn).translator.translate(event);
        self.0.update(updates).await;
        Ok(())
    }
}

impl Session {
    /// Loads the project and opens the session. This blocks the thread.
    pub(crate) fn open(
        setup: &Setup,
        editor: Editor,
        folder: &Path,
        servers: Vec<McpServer>,
    ) -> Result<Self, Fault> {
        if !folder.is_absolute() || !folder.is_dir() {
            return Err(Fault::BadFolder(folder.into()));
        }
        let folder = listing::real(folder);
        let mut project = (setup.project)()
            .working_folder(&folder)
            .approver(editor.clone())
            .buffers(Arc::new(editor.clone()));
        for server in servers {
            project = add_server(project, server, &folder)?;
        }
        let applied = setup.overrides.clone();
        let project = project.settings(move |settings| applied.apply(settings)).load()?;
        if !project.allows_cli_input() {
            return Err(Fault::TakesNoPrompts);
        }
        lock(&editor.turn).kept = KeptRules::of(project.origin());
        let host =
            Host::new(project).with_log(setup.store.clone()).for_many_runs().with_kept_rules();
        let host = host.marking(|marks| marks.is_in_editor = true);
        Ok(Self {
            host,
            runs: setup.runs(),
            overrides: setup.overrides.clone(),
            editor,
            folder,
            conversation: Default::default(),
        })
    }

    fn translator(&self) -> Translator {
        Translator::new(
            self.editor.session.clone(),
            &self.editor.capabilities,
            [self.folder.clone(), self.host.project().root().into()],
        )
    }

    pub(crate) async fn replay(&self) -> Result<(), Fault> {
        let mut translator = self.translator().replaying();
        for event in listing::history(&self.runs, &self.editor.session).await? {
            self.editor.update(translator.translate(&event)).await;
        }
        self.editor.update(translator.close_open_calls()).await;
        Ok(())
    }

    pub(crate) fn begin_turn(&self) -> Result<CancelHandle, Fault> {
        let mut turn = lock(&self.editor.turn);
        if turn.cancel.is_some() {
            return Err(Fault::Busy);
        }
        Ok(turn.cancel.insert(CancelHandle::new()).clone())
    }

    pub(crate) fn cancel(&self) {
        self.editor.cancel_turn();
    }

    pub(crate) async fn prompt(
        &self,
        request: PromptRequest,
        cancel: CancelHandle,
    ) -> Result<PromptResponse, Fault> {
        let outcome = self.run(request, cancel.clone()).await;
        let mut turn = lock(&self.editor.turn);
        turn.cancel = None;
        // The protocol wants this reason after a cancel, even if the cancel has caused an error.
        if cancel.reason().is_some() {
            return Ok(PromptResponse::new(StopReason::Cancelled));
        }
        stop_reason(outcome?, turn.translator.was_cut_off).map(PromptResponse::new)
    }

    async fn run(&self, request: PromptRequest, cancel: CancelHandle) -> Result<Outcome, Fault> {
        let runtime = self.host.project().runtime();
        let mut conversation = self.conversation.lock().await;
        let mut spec = prompt::to_spec(request, runtime)?;
        match listing::newest_turn(&self.runs, &self.editor.session).await? {
            None if conversation.has_begun() => {}
            None => {
                *conversation =
                    Conversation::beginning_as(listing::first_run(&self.editor.session));
            }
            Some(latest) if conversation.stored_run() == Some(&latest) => {}
            Some(latest) => {
                let opened = Conversation::open(&self.host, &latest).await?;
                std::mem::replace(&mut *conversation, opened).close().await;
            }
        }
        spec.cancel = Some(cancel);
        spec.overrides = self.overrides.clone();
        lock(&self.editor.turn).translator = self.translator();
        let (_, run) = conversation.start(&self.host, spec, Reader(self.editor.clone())).await?;
        Ok(run.await)
    }

    pub(crate) async fn close(&self) {
        self.cancel();
        std::mem::take(&mut *self.conversation.lock().await).close().await;
        self.host.project().close().await;
    }
}
