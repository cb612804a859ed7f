//! Starts interpreters, and replaces one that has died or is blocked.

use std::{
    ffi::OsString,
    sync::{Arc, Mutex, OnceLock},
};

use llm_do_runtime::{RunResource, Session, ToolError, async_trait, environment::Environment};
use llm_do_sandbox::shortage;

use super::{
    host::Host,
    plan::{Description, PythonFault, PythonPlan},
};
use crate::lock::lock;

/// Gives each run a host of its own, or all runs the same one.
pub(super) struct Launcher {
    pub(super) interpreter: OsString,
    pub(super) plan: PythonPlan,
    pub(super) environment: Environment,
    /// The host that loaded the project. The first run takes it over, so that no file is imported twice.
    pub(super) spare: Mutex<Option<Host>>,
    /// Holds one host for all runs, if they share it.
    pub(super) shared: OnceLock<Session>,
}

#[derive(Default)]
pub(super) struct HostOfRun(tokio::sync::Mutex<Option<Arc<Host>>>);

pub(super) enum LaunchError {
    /// The interpreter did not start, or did not say what the project has.
    Interpreter(ToolError),
    /// The project's own files have faults.
    Project(Vec<PythonFault>),
}

impl LaunchError {
    pub(super) fn into_faults(self) -> Vec<PythonFault> {
        const HINT: &str = "LLM_DO_PYTHON names the interpreter; else it is the active or the project's virtual environment, or python3";
        match self {
            Self::Interpreter(error) => vec![PythonFault {
                message: error.to_string(),
                hint: Some(HINT.into()),
                ..PythonFault::default()
            }],
            Self::Project(faults) => faults,
        }
    }

    fn into_tool_error(self) -> ToolError {
        match self {
            Self::Interpreter(error) => error,
            Self::Project(faults) => ToolError::new(
                faults.into_iter().map(|fault| fault.message).collect::<Vec<_>>().join("; "),
            ),
        }
    }
}

impl Launcher {
    pub(super) fn launch(&self) -> Result<(Host, Description), LaunchError> {
        let name = self.interpreter.to_string_lossy();
        let host =
            Host::start(&self.interpreter, &self.plan, &self.environment).map_err(|error| {
                let message = format!("cannot start the Python interpreter `{name}`: {error}");
                LaunchError::Interpreter(shortage::failure(&error, message))
            })?;
        let described =
            host.describe().and_then(|value| Ok(serde_json::from_value::<Description>(value)?));
        let description = described.map_err(|error| {
            LaunchError::Interpreter(ToolError::new(format!(
                "`{name}` did not load the project: {error}"
            )))
        })?;
        if description.faults.is_empty() {
            Ok((host, description))
        } else {
            Err(LaunchError::Project(description.faults))
        }
    }

    /// The interpreter for a run. One that has died or is blocked is replaced, so that a chat and the
    /// later rows of a batch keep their tools. A blocked one ends once no call waits for it.
    pub(super) async fn host(
        self: &Arc<Self>,
        of_run: Arc<HostOfRun>,
    ) -> Result<Arc<Host>, ToolError> {
        let holder = self.shared.get().map_or(of_run, |session| session.resource(""));
        let mut current = holder.0.lock().await;
        if let Some(host) = current.as_ref()
            && host.takes_requests().await
        {
            return Ok(host.clone());
        }
        *current = None;
        let started = self.start().await?;
        if self.shared.get().is_some() {
            started.share();
        }
        Ok(current.insert(Arc::new(started)).clone())
    }

    async fn start(self: &Arc<Self>) -> Result<Host, ToolError> {
        if let Some(spare) = lock(&self.spare).take() {
            return Ok(spare);
        }
        let launcher = self.clone();
        let launched = tokio::task::spawn_blocking(move || launcher.launch()).await?;
        launched.map(|(host, _)| host).map_err(LaunchError::into_tool_error)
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
