//! A project that the client has opened.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use llm_do_host::{
    Host, Overrides, ProjectChoice,
    project::{
        Project, ProjectBuilder, check_tool_name,
        journal::{Header, ProgramMark},
    },
};
use serde_json::json;
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;

use crate::{
    Rpc,
    client::{Client, Owner},
    fault::Fault,
    function::Function,
    lock,
    protocol::{FunctionDefinition, OpenProject, Settings},
};

const MAX_CHECKED_NAMES: usize = 1000;

pub(crate) struct Opened {
    definition: OpenProject,
    pub(crate) setup: Arc<Rpc>,
    pub(crate) client: Arc<Client>,
    /// The requests that use it.
    pub(crate) work: TaskTracker,
    host: OnceCell<Host>,
    /// The rules and the variables that it has loaded with.
    checked: Mutex<HashSet<String>>,
}

impl Opened {
    pub(crate) fn new(definition: OpenProject, setup: Arc<Rpc>, client: Arc<Client>) -> Self {
        let (work, host, checked) = Default::default();
        Self { definition, setup, client, work, host, checked }
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.definition.settings
    }

    /// Settings that are wrong never get this far, since the definition is checked first.
    fn own_overrides(&self) -> Overrides {
        self.settings().to_overrides().unwrap_or_default()
    }

    /// The host that its runs share.
    pub(crate) async fn host(&self) -> Result<&Host, Fault> {
        let load = async || self.load(self.builder(Owner::OfRun, Overrides::default())?).await;
        self.host.get_or_try_init(load).await
    }

    /// Checks that `run` is one of its own.
    pub(crate) async fn check_own(&self, run: &Header) -> Result<(), Fault> {
        Ok(self.host().await?.check_own(run, self.settings().accepts_changes())?)
    }

    /// Finds a misspelt rule or variable among a run's own, and returns the warnings about them. Only
    /// loading does that, so it is not done again for names that were fine.
    pub(crate) async fn check(&self, overrides: &Overrides) -> Result<Vec<String>, Fault> {
        let (usual, names) = (self.host().await?.project().runtime(), names_in(overrides));
        if lock(&self.checked).is_superset(&names) {
            return Ok(Vec::new());
        }
        let host = self.load(self.builder(Owner::OfRun, overrides.clone())?).await?;
        host.project().close().await;
        let mut warnings: Vec<_> = host.project().runtime().warnings().map(String::from).collect();
        warnings.retain(|warning| usual.warnings().all(|known| known != warning));
        let mut checked = lock(&self.checked);
        // A program may write a rule of its own for each run.
        if checked.len() > MAX_CHECKED_NAMES {
            checked.clear();
        }
        checked.extend(names.into_iter().filter(|_| warnings.is_empty()));
        Ok(warnings)
    }

    /// Checks what only the client can get wrong.
    pub(crate) fn check_definition(&self) -> Result<(), Fault> {
        let OpenProject { path, agents, functions, .. } = &self.definition;
        if path.is_some() != agents.is_empty() {
            return Err(Fault::NoSource);
        }
        self.settings().to_overrides()?;
        if self.definition.scope.as_deref() == Some("") {
            return Err(Fault::EmptyScope);
        }
        let mut names = HashSet::new();
        for FunctionDefinition { name, parameters, .. } in functions {
            check_tool_name(name).map_err(|fault| Fault::BadFunction(fault.one_line()))?;
            if parameters.get("type").is_some_and(|kind| kind != "object") {
                return Err(Fault::BadFunction(format!(
                    "the parameters of `{name}` must be an object, with a field for each argument"
                )));
            }
            if !names.insert(name) {
                return Err(Fault::SameName(name.clone()));
            }
        }
        Ok(())
    }

    pub(crate) fn builder(
        &self,
        owner: Owner,
        overrides: Overrides,
    ) -> Result<ProjectBuilder, Fault> {
        self.check_definition()?;
        Ok(self.builder_with(None, owner, overrides, None))
    }

    /// The builder for a definition that has been checked, with another model or working folder.
    pub(crate) fn builder_with(
        &self,
        model: Option<&str>,
        owner: Owner,
        overrides: Overrides,
        folder: Option<&Path>,
    ) -> ProjectBuilder {
        let OpenProject { path, agents, functions, .. } = &self.definition;
        let mut choice = ProjectChoice {
            model: model.map(String::from).or(self.definition.model.clone()),
            fallback_models: self.definition.fallback_models.clone(),
            env_files: self.definition.env_files.clone(),
            agent: self.definition.agent.clone(),
        };
        let mut path = path.clone().unwrap_or_default();
        if folder.is_some() {
            // A path that cannot be made absolute is reported when the project loads.
            let _ = choice.anchor_paths();
            path = absolute(&Path::new(".").join(path));
        }
        let mut builder = Project::builder(path).with_agents(agents.clone());
        for function in functions {
            let marks = [function.read_only, function.repeatable, function.needs_approval];
            let content =
                json!([function.description, function.parameters, function.version, marks]);
            let name = format!("the function `{}`", function.name);
            builder = builder.depends_on(name, &content.to_string()).tool(Function::new(
                function,
                self.client.clone(),
                owner,
            ));
            builder = function.file.iter().fold(builder, ProjectBuilder::protect);
        }
        // A function may call any agent.
        let builder = choice.apply((self.setup.finish)(builder)).any_entry();
        let own = self.own_overrides();
        let builder = builder.settings(move |settings| own.apply(settings));
        let builder = builder.settings(move |settings| overrides.apply(settings));
        folder.into_iter().fold(builder, ProjectBuilder::working_folder)
    }

    pub(crate) async fn load(&self, builder: ProjectBuilder) -> Result<Host, Fault> {
        // On a thread, since it may have to wait for Python's imports.
        Ok(self.host_of(tokio::task::spawn_blocking(move || builder.load()).await??))
    }

    pub(crate) fn host_of(&self, project: Project) -> Host {
        let OpenProject { agents, functions, .. } = &self.definition;
        let mark = ProgramMark {
            functions: functions.iter().map(|function| function.name.clone()).collect(),
            has_agents: !agents.is_empty(),
            has_settings: self.own_overrides() != Overrides::default(),
            scope: self.definition.scope.clone(),
        };
        let client = self.client.clone();
        Host::new(project)
            .with_runs(self.setup.runs.clone())
            .with_warnings(Arc::new(move |message| client.warn(message)))
            .marking(|marks| marks.program = Some(mark))
    }

    /// Waits for the requests that use it, and then ends its processes.
    pub(crate) async fn close(&self) {
        self.work.close();
        self.work.wait().await;
        if let Some(host) = self.host.get() {
            host.shutdown(Duration::ZERO).await;
        }
    }
}

pub(crate) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

fn names_in(overrides: &Overrides) -> HashSet<String> {
    let rules = [("allow", &overrides.allow), ("deny", &overrides.deny)].into_iter();
    let rules = rules.flat_map(|(list, rules)| rules.iter().map(move |it| format!("{list} {it}")));
    rules.chain(overrides.variables.keys().cloned()).collect()
}
