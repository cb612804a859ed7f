use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use etcetera::BaseStrategy;
use llm_do_journal::{Origin, Store};
use llm_do_runtime::{Approver, Runtime, Tool, events::RunSettings};
use serde_json::Value;

use crate::{
    Recorder,
    diagnostic::{LoadError, Report, Severity},
    link::{self, Purpose},
    origin,
};

/// A project that has loaded, and is ready to run.
#[derive(Clone)]
pub struct Project {
    pub(crate) runtime: Runtime,
    pub(crate) root: PathBuf,
    pub(crate) default_input: Option<Value>,
    pub(crate) allows_cli_input: bool,
    pub(crate) origin: Origin,
}

impl Project {
    /// Starts on the project at `path`: a folder, a `project.json`, or one `.agent` file.
    pub fn builder(path: impl Into<PathBuf>) -> ProjectBuilder {
        ProjectBuilder {
            path: path.into(),
            model: None,
            agent: None,
            state_dir: None,
            tools: Vec::new(),
            entry: None,
            approver: None,
            adjustments: Vec::new(),
        }
    }

    /// Its agents, linked.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The same project, with runs beginning at the agent of this name.
    pub fn with_entry(&self, name: &str) -> Option<Self> {
        let mut project = Self { runtime: self.runtime.with_entry(name)?, ..self.clone() };
        if name != self.runtime.entry_name() {
            (project.default_input, project.origin.agent) = (None, Some(name.to_owned()));
        }
        Some(project)
    }

    /// A callback that keeps one run of this project in `store`.
    pub fn recorder(&self, store: &Store) -> Recorder {
        Recorder::new(store, self.origin.clone())
    }

    /// Those of its files that are not as they were for a stored run.
    pub fn changes_since(&self, run: &Origin) -> Vec<String> {
        origin::differences(run, &self.origin)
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

type Adjustment = Box<dyn Fn(&mut RunSettings) + Send + Sync>;

/// Says how a [`Project`] is to be loaded.
#[must_use]
pub struct ProjectBuilder {
    pub(crate) path: PathBuf,
    pub(crate) model: Option<String>,
    pub(crate) agent: Option<String>,
    state_dir: Option<PathBuf>,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) entry: Option<Arc<dyn Tool>>,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) adjustments: Vec<Adjustment>,
}

impl ProjectBuilder {
    /// Has every agent use the model with this id.
    pub fn model(self, id: impl Into<String>) -> Self {
        Self { model: Some(id.into()), ..self }
    }

    /// Has runs begin with this agent.
    pub fn agent(self, name: impl Into<String>) -> Self {
        Self { agent: Some(name.into()), ..self }
    }

    /// Keeps the index of `file_search` here, rather than in `LLM_DO_HOME` or the platform's state folder.
    pub fn state_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { state_dir: Some(folder.into()), ..self }
    }

    /// Adds a tool, which agents can name in `tools` and `before`. If none does, the entry agent gets it.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Has runs begin with code, which takes the input, [calls agents](llm_do_runtime::ToolContext::call_agent),
    /// and returns the answer.
    ///
    /// ```
    /// use llm_do_project::{FnTool, Project, RuntimeEvent, ToolContext};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Ticket {
    ///     input: String,
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # std::env::set_current_dir("../../examples/three-ways")?;
    /// let is_urgent = FnTool::with_context("is_urgent", "", async |ticket: Ticket, run: ToolContext| {
    ///     Ok(run.call_agent_as::<u8>("rater", ticket.input).await? > 3)
    /// });
    /// let project = Project::builder("rater.agent").model("script:offline.yaml").entry(is_urgent).load()?;
    /// let outcome = project.runtime().run("Nobody can log in.", |_: &RuntimeEvent| {}).await;
    /// assert_eq!(outcome.into_result()?, "true");
    /// # Ok(()) }
    /// ```
    pub fn entry(self, function: impl Tool + 'static) -> Self {
        Self { entry: Some(Arc::new(function)), ..self }
    }

    /// Sets who is asked for approvals. Without one there is nobody to ask.
    pub fn approver(self, approver: impl Approver + 'static) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// Changes the settings that `project.json` gives.
    pub fn settings(mut self, adjust: impl Fn(&mut RunSettings) + Send + Sync + 'static) -> Self {
        self.adjustments.push(Box::new(adjust));
        self
    }

    /// Reads and links the project. It calls no model, and starts nothing but the project's Python, if it
    /// has any, whose files it imports. Its warnings come as
    /// events at the start of each run.
    ///
    /// # Errors
    ///
    /// Every fault that keeps it from running.
    pub fn load(&self) -> Result<Project, LoadError> {
        let mut report = Report::default();
        let project = link::link(self, Purpose::Run, &mut report);
        project.filter(|_| report.count(Severity::Error) == 0).ok_or(LoadError(report))
    }

    /// Finds every fault in the project. Unlike [`load`](Self::load), it takes a missing key or
    /// other variable for a warning: that is a fault of this machine, not of the project.
    pub fn check(&self) -> Report {
        let mut report = Report::default();
        link::link(self, Purpose::Check, &mut report);
        report
    }

    pub(crate) fn state_folder(&self) -> Option<PathBuf> {
        self.state_dir.clone().or_else(default_state_folder)
    }
}

/// The store of the `llm-do` command: `runs` under `LLM_DO_HOME`, or else under the platform's
/// state folder. `None` if there is neither.
pub fn default_store() -> Option<Store> {
    default_state_folder().map(|state| Store::new(state.join("runs")))
}

fn default_state_folder() -> Option<PathBuf> {
    let from_platform = || {
        let platform = etcetera::base_strategy::choose_native_strategy().ok()?;
        Some(platform.state_dir().unwrap_or_else(|| platform.data_dir()).join("llm-do"))
    };
    let home = std::env::var_os("LLM_DO_HOME").filter(|home| !home.is_empty());
    home.map(PathBuf::from).or_else(from_platform)
}
