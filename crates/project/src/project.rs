//! A project that is ready to run.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use llm_do_journal::{Origin, Store};
use llm_do_mcp_client::McpServer;
use llm_do_runtime::{Agent, Runtime, Session, environment::Environment};
use llm_do_sandbox::{boundary::Boundary, namespaces::CommandLimits};
use llm_do_tools::{
    FileAttachments, Notice, NotificationHook, NotifyError, SandboxedShells, Shells,
};
use serde_json::{Map, Value};

use crate::{
    link::StandIn,
    options::{Observer, default_state_folder},
    origin::Provenance,
};

/// A project that has loaded, and is ready to run.
#[derive(Clone)]
pub struct Project {
    pub(crate) runtime: Runtime,
    pub(crate) root: PathBuf,
    pub(crate) attachments: FileAttachments,
    pub(crate) sandboxed_shells: SandboxedShells,
    pub(crate) default_input: Option<Value>,
    pub(crate) allows_cli_input: bool,
    pub(crate) provenance: Provenance,
    pub(crate) environment: Environment,
    pub(crate) shared: Session,
    pub(crate) observers: Arc<[Observer]>,
    pub(crate) notifications: Arc<[NotificationHook]>,
    pub(crate) servers: Arc<HashMap<String, Vec<Arc<McpServer>>>>,
    pub(crate) private_agents: Arc<[String]>,
    /// The name and the description of each of its workflows.
    pub(crate) workflows: Arc<[(String, String)]>,
    /// The agent that was chosen as the entry agent, if one was.
    pub(crate) chosen_agent: Option<String>,
    pub(crate) is_for_clients: bool,
}

impl Project {
    /// A project that is known only by the origin that a stored run recorded. Its runs can be sent to
    /// machines that have its files, and fail here.
    #[doc(hidden)]
    pub fn recorded(origin: Origin) -> Self {
        let environment = Environment::default();
        let root = environment.folder();
        let attachments = FileAttachments::new(&root);
        let model = StandIn::recorded(origin.model.as_deref().unwrap_or("unknown"));
        let entry = Agent::new(origin.agent.as_deref().unwrap_or("main"), Arc::new(model));
        let shells = Shells::new(Boundary::default(), Vec::new());
        Self {
            runtime: Runtime::builder(entry).attachments(Arc::new(attachments.clone())).build(),
            root,
            attachments,
            sandboxed_shells: shells.sandboxed(Vec::new(), CommandLimits::default()),
            default_input: None,
            allows_cli_input: true,
            provenance: Provenance::recorded(origin),
            environment,
            shared: Session::new(),
            observers: Arc::default(),
            notifications: Arc::default(),
            servers: Arc::default(),
            private_agents: Arc::default(),
            workflows: Arc::default(),
            chosen_agent: None,
            is_for_clients: false,
        }
    }

    /// The project's linked agents.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Ends the MCP servers and the Python process that its runs share, and gives them time to clean up.
    /// A later run starts them again.
    pub async fn close(&self) {
        self.shared.close().await;
    }

    /// Whether the project or the user has a `Notification` hook.
    #[doc(hidden)]
    pub fn notifies(&self) -> bool {
        !self.notifications.is_empty()
    }

    /// Runs the `Notification` hooks, each for at most its timeout.
    ///
    /// # Errors
    ///
    /// A hook has failed. The others have run all the same.
    #[doc(hidden)]
    pub async fn notify(&self, notice: &Notice) -> Result<(), NotifyError> {
        NotificationHook::run_all(&self.notifications, notice).await
    }

    /// The observers, to which a host passes every event.
    #[doc(hidden)]
    pub fn observers(&self) -> Arc<[Observer]> {
        self.observers.clone()
    }

    /// The entry agent's MCP servers.
    #[doc(hidden)]
    pub fn mcp_servers(&self) -> &[Arc<McpServer>] {
        self.servers.get(self.runtime.entry_name()).map_or(&[], Vec::as_slice)
    }

    /// Whether a client of a server or an editor may start the agent of this name. It may not if the
    /// agent is `private`, or if [another was chosen](crate::ProjectBuilder::agent).
    pub fn serves(&self, name: &str) -> bool {
        self.private_agents.iter().all(|private| private != name)
            && self.chosen_agent.as_ref().is_none_or(|chosen| chosen == name)
    }

    /// The names of the agents that it [serves](Self::serves) and that can run here. The entry agent
    /// is the first, if it is among them.
    pub fn served_agents(&self) -> Vec<&str> {
        let mut names = self.runtime.agent_names();
        names.retain(|name| self.serves(name));
        names
    }

    /// The name and the description of each of its workflows. They are among its agents.
    #[doc(hidden)]
    pub fn workflows(&self) -> &[(String, String)] {
        &self.workflows
    }

    /// Whether its runs begin with a workflow.
    #[doc(hidden)]
    pub fn runs_a_workflow(&self) -> bool {
        self.workflows.iter().any(|(name, _)| name == self.runtime.entry_name())
    }

    /// The same project, with runs beginning at the agent of this name.
    pub fn with_entry(&self, name: &str) -> Option<Self> {
        if self.is_for_clients && !self.serves(name) {
            return None;
        }
        let mut project = Self { runtime: self.runtime.with_entry(name)?, ..self.clone() };
        if name != self.runtime.entry_name() {
            project.default_input = project.runs_a_workflow().then(|| Map::new().into());
            project.provenance.origin.agent = Some(name.to_owned());
        }
        Some(project)
    }

    /// What a journal records about the project.
    pub fn origin(&self) -> &Origin {
        &self.provenance.origin
    }

    /// The project's files that have changed since a stored run.
    pub fn changes_since(&self, run: &Origin) -> Vec<String> {
        self.provenance.changes_since(run)
    }

    /// The digests of the files that define its agents, without those of its code.
    #[doc(hidden)]
    pub fn definitions(&self) -> BTreeMap<&String, &String> {
        self.provenance.definitions()
    }

    /// An environment variable as its runs see it, which may be from a dotenv file.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.environment.variable(name)
    }

    /// A command for `program`, with the project's working folder and variables.
    #[doc(hidden)]
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> std::process::Command {
        self.environment.command(program)
    }

    /// Reads files for a model, under the project's own rules.
    #[doc(hidden)]
    pub fn attachments(&self) -> FileAttachments {
        self.attachments.clone().under(self.runtime.settings().clone())
    }

    /// Runs programs in the sandbox of its working folder.
    #[doc(hidden)]
    pub fn sandboxed_shells(&self) -> &SandboxedShells {
        &self.sandboxed_shells
    }

    /// The folder that its paths are relative to.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Its `entry.args`, if they are meant for the agent that runs.
    pub fn default_input(&self) -> Option<&Value> {
        self.default_input.as_ref()
    }

    /// Its `allow_cli_input`.
    pub fn allows_cli_input(&self) -> bool {
        self.allows_cli_input
    }
}

/// The store of the `llm-do` command: `runs` under `LLM_DO_HOME`, or else under the platform's
/// state folder. `None` if there is neither.
pub fn default_store() -> Option<Store> {
    default_state_folder().map(|state| Store::new(state.join("runs")))
}
