//! A project's Python: its tools, toolsets, input classes and entry function, run by a child process.

mod host;
mod launcher;
mod plan;
mod process;
mod tool;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use llm_do_runtime::{
    PromptPart, Prompter, Session, Tool, ToolError, Toolset, ToolsetContext, async_trait,
    environment::Environment,
};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::plan::{PythonFault, PythonPlan};
use self::{
    launcher::{LaunchError, Launcher},
    plan::Description,
    tool::{PythonTool, PythonToolset},
};
use crate::lock::lock;

const ENVIRONMENTS: [&str; 2] = [".venv", "venv"];

/// A project's Python, loaded.
pub struct Python {
    launcher: Arc<Launcher>,
    description: Description,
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
        let (host, description) = launcher.launch().map_err(LaunchError::into_faults)?;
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
        Some(PythonTool::entry(&self.launcher, name, self.description.entry))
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
