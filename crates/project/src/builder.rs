//! Says how a project is to be loaded, and loads it.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use llm_do_mcp_client::McpServer;
use llm_do_runtime::{Approver, Hook, Tool, events::RunSettings};
use serde_json::{Map, Value};

use crate::{
    available_models::AvailableModels,
    config::ConfigFile,
    diagnostic::{Diagnostic, LoadError, Report, Severity},
    env_file,
    link::{self, Linked, Purpose},
    options::LoadOptions,
    origin::Provenance,
    project::Project,
    sources::Sources,
};

impl Project {
    /// A builder for the project at `path`: a folder, a `project.json`, or one agent's file.
    pub fn builder(path: impl Into<PathBuf>) -> ProjectBuilder {
        ProjectBuilder(LoadOptions { path: path.into(), ..LoadOptions::default() })
    }

    /// A builder for the built-in agent for work on code, which has the toolsets `code`,
    /// `shell_sandboxed` and `skills`. It reads instructions and skills from the working folder,
    /// but nothing that starts a process.
    pub fn coder() -> ProjectBuilder {
        ProjectBuilder(LoadOptions { is_coder: true, ..LoadOptions::default() })
    }
}

/// Says how a [`Project`] is to be loaded.
#[must_use]
pub struct ProjectBuilder(LoadOptions);

impl ProjectBuilder {
    /// Makes every agent use the model with this id.
    pub fn model(self, id: impl Into<String>) -> Self {
        Self(LoadOptions { model: Some(id.into()), ..self.0 })
    }

    /// Adds a fallback model for every agent, replacing the fallbacks that agents list. Several are
    /// tried in the order given.
    pub fn fallback_model(mut self, id: impl Into<String>) -> Self {
        self.0.fallback_models.push(id.into());
        self
    }

    /// Takes the variables that the environment lacks from this dotenv file. A later file wins over
    /// an earlier one, and over the project's `env_file`.
    pub fn env_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.env_files.push(path.into());
        self
    }

    /// Says that runs may begin at any agent, through [`Project::with_entry`], as a server's do. A
    /// cloud's credentials are then hidden from tools if any agent uses that cloud.
    pub fn any_entry(self) -> Self {
        Self(LoadOptions { has_any_entry: true, ..self.0 })
    }

    /// Says that clients start its runs. No run can then be moved to an agent that it does not
    /// [serve](Project::serves), and it does not load if clients could start none.
    #[doc(hidden)]
    pub fn for_clients(self) -> Self {
        Self(LoadOptions { is_for_clients: true, ..self.0 })
    }

    /// Says that its runs are sent to other machines. It then loads without keys, and cannot call a model itself.
    #[doc(hidden)]
    pub fn runs_elsewhere(self) -> Self {
        Self(LoadOptions { runs_elsewhere: true, ..self.0 })
    }

    /// Limits this process to a share of each rate limit in a provider's settings.
    #[doc(hidden)]
    pub fn rate_share(self, rate_share: llm_do_providers::RateShare) -> Self {
        Self(LoadOptions { rate_share, ..self.0 })
    }

    /// Makes this agent the entry agent, and the only one that is [served](Project::serves).
    pub fn agent(self, name: impl Into<String>) -> Self {
        Self(LoadOptions { agent: Some(name.into()), ..self.0 })
    }

    /// Works in `folder`, in place of the process's current folder. The project's path is relative to
    /// it, and so are the `filesystem_cwd` toolsets, the shell, commands and Python.
    pub fn working_folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.0.environment = self.0.environment.with_folder(folder.as_ref());
        self
    }

    /// Uses these environment variables instead of the process's. Keys and settings are read from
    /// them, and the processes that a run starts inherit them. The state folder, the configuration
    /// folder, proxies and certificates still come from the process.
    pub fn variables(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.0.environment = self.0.environment.with_variables(variables.collect());
        self
    }

    /// Keeps the index of `file_search` here, rather than in `LLM_DO_HOME` or the platform's state folder.
    pub fn state_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self(LoadOptions { state_dir: Some(folder.into()), ..self.0 })
    }

    /// Adds a tool, which agents can name in `tools` and `before`. If none does, the entry agent gets it.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.0.tools.push(Arc::new(tool));
        self
    }

    /// Gives it these agents, if there are any, in place of all files. Each has the keys of an agent
    /// file, and `instructions`. The first is the entry agent, and the project's path is a folder.
    #[doc(hidden)]
    pub fn with_agents(self, defined_agents: Vec<Map<String, Value>>) -> Self {
        Self(LoadOptions { defined_agents, ..self.0 })
    }

    /// Records something that its runs depend on and that is in none of its files, such as a
    /// function's code. A change of `content` then counts as the change of a file called `name`.
    #[doc(hidden)]
    pub fn depends_on(mut self, name: String, content: &str) -> Self {
        self.0.dependencies.insert(name, llm_do_journal::digest(content.as_bytes()));
        self
    }

    /// Adds a hook, which runs ahead of those that files declare.
    pub fn hook(mut self, hook: impl Hook + 'static) -> Self {
        self.0.hooks.push(Arc::new(hook));
        self
    }

    /// Passes every event of every run that a host starts to `observer`, in addition to that run's
    /// reader. It must not block.
    pub fn observer(
        mut self,
        observer: impl Fn(&llm_do_runtime::RuntimeEvent) + Send + Sync + 'static,
    ) -> Self {
        self.0.observers.push(Arc::new(observer));
        self
    }

    /// Makes the file tools use an editor's buffers.
    #[doc(hidden)]
    pub fn buffers(self, buffers: Arc<dyn llm_do_tools::Buffers>) -> Self {
        Self(LoadOptions { buffers: Some(buffers), ..self.0 })
    }

    /// Gives the entry agent an MCP server, unless it has one of that name. It runs without one that does not start.
    #[doc(hidden)]
    pub fn clients_server(
        mut self,
        name: String,
        transport: llm_do_mcp_client::McpTransport,
        is_old_sse: bool,
    ) -> Self {
        self.0.clients_servers.push((name, transport, is_old_sse));
        self
    }

    /// Sets a variable that an agent declares.
    pub fn var(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let (name, value) = (name.into(), value.into());
        self.settings(move |settings| drop(settings.variables.insert(name.clone(), value.clone())))
    }

    /// Makes runs begin with code, which takes the input, [calls
    /// agents](llm_do_runtime::ToolContext::call_agent), and returns the answer.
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
        Self(LoadOptions { entry: Some(Arc::new(function)), ..self.0 })
    }

    /// Replaces the project's agents with the one defined by `text`. It still uses the project's
    /// providers and variables.
    #[doc(hidden)]
    pub fn only_agent(self, text: &'static str) -> Self {
        Self(LoadOptions { only_agent: Some(text), agent: None, ..self.0 })
    }

    /// Keeps a sandboxed command from changing `path`, as it does the project's own files.
    #[doc(hidden)]
    pub fn protect(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.protected.push(path.into());
        self
    }

    /// Sets who is asked for approvals. Without one there is nobody to ask.
    pub fn approver(self, approver: impl Approver + 'static) -> Self {
        Self(LoadOptions { approver: Some(Arc::new(approver)), ..self.0 })
    }

    /// Changes the settings that `project.json` gives.
    pub fn settings(mut self, adjust: impl Fn(&mut RunSettings) + Send + Sync + 'static) -> Self {
        self.0.adjustments.push(Arc::new(adjust));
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
        let project = self.link(Purpose::Run, &mut report);
        project.filter(|_| report.count(Severity::Error) == 0).ok_or(LoadError(report))
    }

    /// Finds every fault in the project. Unlike [`load`](Self::load), it treats a missing key or
    /// other variable as a warning, since that is a fault of this machine and not of the project.
    pub fn check(&self) -> Report {
        let mut report = Report::default();
        self.link(Purpose::Check, &mut report);
        report
    }

    /// The providers and models that the project could use, without linking its agents. If the
    /// project's path is empty, they are the user's alone.
    ///
    /// # Errors
    ///
    /// The project, a dotenv file or the user's configuration cannot be read.
    pub fn models(&self) -> Result<AvailableModels, LoadError> {
        self.without_linking(AvailableModels::new)
    }

    /// Every MCP server that the project or the user declares, or what this machine lacks for it. One that
    /// is disabled is `None`. If the project's path is empty, they are the user's alone.
    ///
    /// # Errors
    ///
    /// As for [`models`](Self::models).
    #[doc(hidden)]
    #[expect(clippy::type_complexity, reason = "only the command line uses it")]
    pub fn mcp_servers(
        &self,
    ) -> Result<Vec<(String, Result<Option<McpServer>, Diagnostic>)>, LoadError> {
        self.without_linking(link::all_mcp_servers)
    }

    fn without_linking<T>(
        &self,
        read: impl FnOnce(&LoadOptions, &Sources, &ConfigFile, &mut Report) -> T,
    ) -> Result<T, LoadError> {
        let mut report = Report::default();
        let has_project = !self.0.path.as_os_str().is_empty();
        let sources =
            if has_project { self.read_sources(&mut report) } else { Some(Sources::none()) };
        let found = sources.and_then(|sources| {
            let (options, config) = self.read_settings(&sources, &mut report)?;
            Some(read(&options, &sources, &config, &mut report))
        });
        found.filter(|_| report.count(Severity::Error) == 0).ok_or(LoadError(report))
    }

    fn read_sources(&self, report: &mut Report) -> Option<Sources> {
        if self.0.is_coder {
            return Some(Sources::coder(self.0.environment.resolve(Path::new("")), report));
        }
        let path = self.0.environment.resolve(&self.0.path);
        let sources = match &self.0.defined_agents[..] {
            [] => Sources::read(&path, self.0.agent.as_deref(), &self.0.environment, report)?,
            agents => Sources::defined(path, agents, report),
        };
        Some(
            self.0
                .only_agent
                .into_iter()
                .fold(sources, |sources, text| sources.with_only(text, report)),
        )
    }

    /// The options with the variables of the dotenv files, and the user's configuration.
    fn read_settings(
        &self,
        sources: &Sources,
        report: &mut Report,
    ) -> Option<(LoadOptions, ConfigFile)> {
        let environment = env_file::extend(&self.0, sources, report);
        let config = ConfigFile::load(&environment, report)?;
        Some((LoadOptions { environment, ..self.0.clone() }, config))
    }

    fn link(&self, purpose: Purpose, report: &mut Report) -> Option<Project> {
        let mut sources = self.read_sources(report)?;
        let (options, config) = &self.read_settings(&sources, report)?;
        let is_users_server =
            |name: &str| config.config.servers().iter().any(|servers| servers.contains_key(name));
        sources
            .add_subagents(|name| link::is_built_in_toolset(name) || is_users_server(name), report);
        let Linked {
            runtime,
            root,
            attachments,
            sandboxed_shells,
            default_input,
            shared,
            code_files,
            notifications,
            servers,
        } = link::link(options, &sources, config, purpose, report)?;
        let allows_cli_input = sources.project.manifest.allow_cli_input.unwrap_or(true);
        let private = sources.agents.iter().filter(|file| file.frontmatter.private);
        let workflows =
            sources.workflows().map(|(file, _)| (file.name.clone(), file.description()));
        let project = Project {
            private_agents: private.map(|file| file.name.clone()).collect(),
            workflows: workflows.collect(),
            chosen_agent: options.agent.as_ref().map(|_| runtime.entry_name().into()),
            is_for_clients: options.is_for_clients,
            runtime,
            root,
            attachments,
            sandboxed_shells,
            default_input,
            allows_cli_input,
            provenance: Provenance::of(options, &sources, &code_files),
            environment: options.environment.clone(),
            shared,
            notifications: notifications.into(),
            servers: Arc::new(servers),
            observers: options.observers.as_slice().into(),
        };
        let entry = project.runtime.entry_name();
        let has_others = options.has_any_entry && !project.served_agents().is_empty();
        if options.is_for_clients && !project.serves(entry) && !has_others {
            let fault = Diagnostic::error(format!(
                "the agent `{entry}` is private, so no client may start it"
            ));
            report.add(fault.with_hint("choose another with --agent, or remove its `private`"));
        }
        Some(project)
    }
}
