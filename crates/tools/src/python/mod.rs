//! A project's Python: its tools, toolsets, input classes and entry function, run by a child process.

mod host;
mod process;
mod tool;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use llm_do_runtime::{
    PromptPart, Prompter, RunResource, Session, Tool, ToolError, Toolset, ToolsetContext,
    async_trait, environment::Environment,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::{
    host::Host,
    tool::{Definition, PythonTool, PythonToolset},
};

const ENVIRONMENTS: [&str; 2] = [".venv", "venv"];

/// The Python that a project declares.
#[derive(Debug, Default, Serialize)]
pub struct PythonPlan {
    /// The project's folder, as an absolute path.
    pub root: PathBuf,
    /// Its `python_files`.
    pub files: Vec<String>,
    /// Its `entry.function`.
    pub entry: Option<String>,
    /// By agent: its `input_model_ref`, and its file's folder.
    pub models: BTreeMap<String, (String, PathBuf)>,
    /// The agents that do not take the default input.
    pub typed_agents: Vec<String>,
    /// Every name that an agent lists under `tools`.
    pub named_tools: Vec<String>,
}

/// Why a project's Python does not load.
#[derive(Debug, Default, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct PythonFault {
    pub message: String,
    pub hint: Option<String>,
    pub file: Option<PathBuf>,
    pub line: Option<usize>,
    pub column: Option<usize>,
    /// Where the fault was declared, if known: `entry`, or `agent:` and a name.
    pub key: Option<String>,
}

#[derive(Deserialize)]
struct Description {
    faults: Vec<PythonFault>,
    tools: Vec<Definition>,
    toolsets: Vec<String>,
    schemas: BTreeMap<String, Value>,
}

/// A project's Python, loaded.
pub struct Python {
    launcher: Arc<Launcher>,
    description: Description,
}

/// Gives each run a host of its own, or all runs the same one.
struct Launcher {
    interpreter: OsString,
    plan: PythonPlan,
    environment: Environment,
    /// The host that loaded the project. The first run takes it over, so that no file is imported twice.
    spare: Mutex<Option<Host>>,
    /// Holds one host for all runs, if they share it.
    shared: OnceLock<Session>,
}

#[derive(Default)]
struct HostOfRun(tokio::sync::Mutex<Option<Arc<Host>>>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `LLM_DO_PYTHON`, else the active virtual environment, else the project's, else `python3`.
fn interpreter(root: &Path, environment: &Environment) -> OsString {
    let variable = |name| environment.raw_variable(name);
    let inside = if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" };
    let environments = variable("VIRTUAL_ENV")
        .map(PathBuf::from)
        .into_iter()
        .chain(ENVIRONMENTS.map(|name| root.join(name)));
    let found = || {
        environments
            .map(|folder| folder.join(inside))
            .find(|path| path.is_file())
            .map(OsString::from)
    };
    variable("LLM_DO_PYTHON")
        .or_else(found)
        .unwrap_or(if cfg!(windows) { "python" } else { "python3" }.into())
}

impl Python {
    /// Starts an interpreter and imports the project's files, which runs them. It blocks.
    ///
    /// # Errors
    ///
    /// Every fault that was found.
    pub fn load(plan: PythonPlan, environment: Environment) -> Result<Self, Vec<PythonFault>> {
        let launcher = Launcher {
            interpreter: interpreter(&plan.root, &environment),
            plan,
            environment,
            spare: Mutex::default(),
            shared: OnceLock::new(),
        };
        let (host, description) = launcher.launch()?;
        *lock(&launcher.spare) = Some(host);
        Ok(Self { launcher: Arc::new(launcher), description })
    }

    /// Has all runs use one process, which lasts as long as `session`.
    pub fn share_in(&self, session: Session) {
        self.launcher.shared.get_or_init(|| session);
    }

    /// The virtual environments that hold its interpreter, or would if they were there.
    pub fn environments(&self) -> Vec<PathBuf> {
        let Launcher { interpreter, plan, .. } = &*self.launcher;
        let own = Path::new(interpreter)
            .ancestors()
            .nth(2)
            .filter(|folder| folder.join("pyvenv.cfg").is_file());
        let usual = ENVIRONMENTS
            .iter()
            .map(|name| plan.root.join(name))
            .take_while(|folder| Some(&**folder) != own);
        let program = Some(PathBuf::from(interpreter)).filter(|path| path.is_file());
        usual.chain(own.map(Path::to_owned)).chain(program).collect()
    }

    /// The tools that the files export in `TOOLS` and `__all__`.
    pub fn tools(&self) -> impl Iterator<Item = Arc<dyn Tool>> {
        self.description
            .tools
            .iter()
            .map(|definition| PythonTool::single(&self.launcher, definition))
    }

    /// The toolsets, by name.
    pub fn toolsets(&self) -> impl Iterator<Item = (&str, Arc<dyn Toolset>)> {
        let toolset = |name: &String| {
            Arc::new(PythonToolset { launcher: self.launcher.clone(), name: name.clone() })
        };
        self.description
            .toolsets
            .iter()
            .map(move |name| (name.as_str(), toolset(name) as Arc<dyn Toolset>))
    }

    /// The schema of this agent's input class, and the prompter that turns an input into a message.
    pub fn input_model(&self, agent: &str) -> Option<(Value, Arc<dyn Prompter>)> {
        let prompter = InputModel { launcher: self.launcher.clone(), agent: agent.into() };
        Some((self.description.schemas.get(agent)?.clone(), Arc::new(prompter)))
    }

    /// The entry function, as the tool that [`Agent::from_code`](llm_do_runtime::Agent::from_code) takes.
    pub fn entry(&self) -> Option<Arc<dyn Tool>> {
        let name = self.launcher.plan.entry.as_ref()?.rsplit([':', '.']).next()?;
        Some(PythonTool::entry(&self.launcher, name))
    }
}

impl Launcher {
    fn launch(&self) -> Result<(Host, Description), Vec<PythonFault>> {
        let fault = |message: String| {
            let hint = Some("LLM_DO_PYTHON names the interpreter; else it is the active or the project's virtual environment, or python3".into());
            vec![PythonFault { message, hint, ..PythonFault::default() }]
        };
        let name = self.interpreter.to_string_lossy();
        let host =
            Host::start(&self.interpreter, &self.plan, &self.environment).map_err(|error| {
                fault(format!("cannot start the Python interpreter `{name}`: {error}"))
            })?;
        let described =
            host.describe().and_then(|value| Ok(serde_json::from_value::<Description>(value)?));
        match described
            .map_err(|error| fault(format!("`{name}` did not load the project: {error}")))?
        {
            description if description.faults.is_empty() => Ok((host, description)),
            description => Err(description.faults),
        }
    }

    /// The interpreter for a run. One that has died is replaced, so that a chat keeps its tools.
    async fn host(self: &Arc<Self>, of_run: Arc<HostOfRun>) -> Result<Arc<Host>, ToolError> {
        let start = async || {
            if let Some(spare) = lock(&self.spare).take() {
                return Ok(Arc::new(spare));
            }
            let launcher = self.clone();
            let launched = tokio::task::spawn_blocking(move || launcher.launch()).await?;
            launched.map(|(host, _)| Arc::new(host)).map_err(|faults| {
                ToolError::new(
                    faults.into_iter().map(|fault| fault.message).collect::<Vec<_>>().join("; "),
                )
            })
        };
        let holder = self.shared.get().map_or(of_run, |session| session.resource(""));
        let mut host = holder.0.lock().await;
        match host.as_ref().filter(|host| !host.has_ended()) {
            Some(host) => Ok(host.clone()),
            None => {
                let started = start().await?;
                if self.shared.get().is_some() {
                    started.share();
                }
                Ok(host.insert(started).clone())
            }
        }
    }
}

#[async_trait]
impl RunResource for HostOfRun {
    async fn close(&self) {
        if let Some(host) = self.0.lock().await.take() {
            host.close().await;
        }
    }
}

struct InputModel {
    launcher: Arc<Launcher>,
    agent: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum WirePart {
    Text(String),
    File(String),
}

#[async_trait]
impl Prompter for InputModel {
    async fn prompt(
        &self,
        input: &Value,
        context: &ToolsetContext,
    ) -> Result<Vec<PromptPart>, ToolError> {
        let host = self.launcher.host(context.resource("")).await?;
        let parts = host.ask("prompt", json!({ "agent": self.agent, "args": input }), None).await?;
        let part = |part| match part {
            WirePart::Text(text) => PromptPart::Text(text),
            WirePart::File(path) => PromptPart::File(path),
        };
        Ok(serde_json::from_value::<Vec<_>>(parts)?.into_iter().map(part).collect())
    }
}
