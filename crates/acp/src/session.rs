//! One conversation, in one folder.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use llm_do_host::{
    Conversation, Host, Overrides, Runs,
    project::{
        CancelHandle, EventCallback, KeptRules, Outcome, ProjectBuilder, RuntimeEvent,
        events::{ApprovalMode, Limit, RunError, RunId},
        mcp_client::McpTransport,
        runtime::CallbackError,
    },
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    MARK,
    agent::Agent,
    editor::Editor,
    prompt,
    rpc::{Fault, lock},
    updates::Translator,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Opening {
    cwd: PathBuf,
    #[serde(default)]
    mcp_servers: Vec<Server>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Server {
    name: String,
    r#type: String,
    command: String,
    args: Vec<String>,
    env: Vec<Pair>,
    url: Option<String>,
    headers: Vec<Pair>,
}

#[derive(Deserialize)]
struct Pair {
    name: String,
    value: String,
}

impl Server {
    fn add_to(self, project: ProjectBuilder, folder: &Path) -> ProjectBuilder {
        let by_name = |pairs: Vec<Pair>| {
            pairs.into_iter().map(|pair| (pair.name, pair.value)).collect::<BTreeMap<_, _>>()
        };
        let transport = match self.url {
            Some(url) => McpTransport::Http { url, headers: by_name(self.headers) },
            None => McpTransport::Stdio {
                command: self.command,
                args: self.args,
                cwd: folder.into(),
                hidden_variables: Vec::new(),
                env: by_name(self.env),
            },
        };
        project.clients_server(self.name, transport, self.r#type == "sse")
    }
}

/// A folder as a run from the command line would name it.
pub(crate) fn real(folder: &Path) -> PathBuf {
    // On Windows that would give a form of path that no editor uses.
    folder.canonicalize().ok().filter(|_| cfg!(unix)).unwrap_or_else(|| folder.into())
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
        agent: &Agent,
        id: String,
        Opening { cwd, mcp_servers }: Opening,
        client: Value,
    ) -> Result<Self, Fault> {
        if !cwd.is_absolute() || !cwd.is_dir() {
            return Err(Fault::invalid_params(format!(
                "`cwd` must be the absolute path of a folder, and {} is not",
                cwd.display()
            )));
        }
        let (folder, overrides) = (real(&cwd), agent.setup.overrides.clone());
        let editor = Editor {
            peer: agent.peer.clone(),
            session: id,
            capabilities: Arc::new(client["clientCapabilities"].clone()),
            name: client["clientInfo"]["name"].as_str().map(String::from),
            turn: Arc::default(),
        };
        let applied = overrides.clone();
        let project = (agent.setup.project)()
            .working_folder(&folder)
            .approver(editor.clone())
            .buffers(Arc::new(editor.clone()));
        let project = mcp_servers
            .into_iter()
            .fold(project, |project, server| server.add_to(project, &folder));
        let project = project
            .settings(move |settings| applied.apply(settings))
            .load()
            .map_err(Fault::internal)?;
        if !project.allows_cli_input() {
            return Err(Fault::internal(
                "this project takes no prompts, since its `allow_cli_input` is false",
            ));
        }
        lock(&editor.turn).kept = KeptRules::of(project.origin());
        let host =
            Host::new(project).with_log(agent.setup.store.clone()).with_extra(MARK, true.into());
        Ok(Self {
            host,
            runs: agent.runs(),
            overrides,
            editor,
            folder,
            conversation: Default::default(),
        })
    }

    fn translator(&self) -> Translator {
        Translator::new(
            &self.editor.session,
            &self.editor.capabilities,
            [self.folder.clone(), self.host.project().root().into()],
        )
    }

    /// The newest turn, if there has been one. It may have been taken on the command line.
    async fn latest(&self) -> Option<RunId> {
        Some(self.runs.newest_turn(&self.editor.session.as_str().into()).await.ok()?.header.run_id)
    }

    pub(crate) async fn replay(&self) -> Result<(), Fault> {
        let Some(latest) = self.latest().await else { return Ok(()) };
        let mut translator = self.translator().replaying();
        for event in self.runs.history(&latest).await.map_err(Fault::internal)? {
            self.editor.update(translator.translate(&event)).await;
        }
        self.editor.update(translator.close_open_calls()).await;
        Ok(())
    }

    pub(crate) fn begin_turn(&self) -> Result<CancelHandle, Fault> {
        match &mut lock(&self.editor.turn).cancel {
            Some(_) => Err(Fault::invalid_request(
                "this session is still answering a prompt; wait for that, or cancel it",
            )),
            cancel => Ok(cancel.insert(CancelHandle::new()).clone()),
        }
    }

    pub(crate) fn cancel(&self) {
        lock(&self.editor.turn).cancel.iter().for_each(CancelHandle::cancel);
    }

    pub(crate) async fn prompt(&self, params: Value, cancel: CancelHandle) -> Result<Value, Fault> {
        let outcome = self.run(&params, cancel.clone()).await;
        let was_cut_off = {
            let mut turn = lock(&self.editor.turn);
            turn.cancel = None;
            turn.translator.was_cut_off
        };
        let reason = match outcome {
            _ if cancel.reason().is_some() => "cancelled",
            Err(fault) => return Err(fault),
            Ok(outcome) => match outcome.into_result() {
                Ok(_) if was_cut_off => "max_tokens",
                Ok(_) => "end_turn",
                Err(RunError::Cancelled) => "cancelled",
                Err(RunError::Refusal(_)) => "refusal",
                Err(RunError::Limit(Limit::MaxTokens(_))) => "max_tokens",
                Err(RunError::Limit(Limit::MaxTurns(_))) => "max_turn_requests",
                Err(RunError::InvalidInput(why)) => return Err(Fault::invalid_params(why)),
                Err(error) => return Err(Fault::internal(error)),
            },
        };
        Ok(json!({ "stopReason": reason }))
    }

    async fn run(&self, params: &Value, cancel: CancelHandle) -> Result<Outcome, Fault> {
        let (runtime, mut conversation) =
            (self.host.project().runtime(), self.conversation.lock().await);
        let mut spec = prompt::to_spec(params, runtime)?;
        match self.latest().await {
            None => spec.id = Some(self.editor.session.as_str().into()),
            Some(latest) if conversation.stored_run() == Some(&latest) => {}
            Some(latest) => {
                let opened =
                    Conversation::open(&self.host, &latest).await.map_err(Fault::internal)?;
                std::mem::replace(&mut *conversation, opened).close().await;
            }
        }
        (spec.cancel, spec.overrides, spec.reset_overrides) =
            (Some(cancel), self.overrides.clone(), true);
        let kept = lock(&self.editor.turn).kept.clone();
        // Saved rules replace answers to requests for approval, and `reject_all` makes no requests.
        match kept
            .filter(|_| runtime.settings().approval_mode != ApprovalMode::RejectAll)
            .map(|kept| kept.rules())
        {
            Some(Err(error)) => spec.warnings.push(error.to_string()),
            rules => spec.overrides.allow.extend(rules.into_iter().flatten().flatten()),
        }
        lock(&self.editor.turn).translator = self.translator();
        let (_, run) = conversation
            .start(&self.host, spec, Reader(self.editor.clone()))
            .await
            .map_err(Fault::internal)?;
        Ok(run.await)
    }

    pub(crate) async fn close(&self) {
        self.cancel();
        std::mem::take(&mut *self.conversation.lock().await).close().await;
        self.host.project().close().await;
    }
}
