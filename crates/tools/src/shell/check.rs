//! Runs a program of the user's in the sandbox, outside any run. An eval checks a model's code so.

use std::{path::PathBuf, process::Command, sync::Arc, time::Duration};

use llm_do_runtime::{ToolError, events::RunSettings};
use llm_do_sandbox::{
    boundary::{Boundary, ProjectPaths},
    namespaces::{Permissions, Sandbox},
    paths::real,
    process::{ProgramEnd, run_program},
};

use super::SandboxedShells;
use crate::blocking::blocking;

/// The program is the second process, since the kernel shields the first from signals.
const IN_A_CHILD: &str = r#""$@"; exit $?"#;

/// A program that is to run in the sandbox.
pub struct SandboxedProgram {
    command: Command,
    boundary: Boundary,
    shells: SandboxedShells,
}

impl SandboxedShells {
    /// A program that may also read the folders `readable`. `None` if there is no sandbox.
    pub async fn program(&self, readable: &[PathBuf]) -> Option<SandboxedProgram> {
        let shared = self.1.clone();
        // If that cannot be found out now, the program must not run unconfined.
        if !blocking(move || shared.has_sandbox()).await.unwrap_or(true) {
            return None;
        }
        let own = &self.0.boundary;
        let mut paths = ProjectPaths::clone(&own.paths);
        let holds_home = |folder: &PathBuf| {
            own.home_folder().is_some_and(|home| real(&home).starts_with(folder))
        };
        let folders = readable.iter().filter_map(|folder| folder.canonicalize().ok());
        paths.readable.extend(folders.filter(|folder| !holds_home(folder)));
        let mut command = self.0.shell_command();
        command.args([IN_A_CHILD, self.0.shell_name()]);
        Some(SandboxedProgram {
            command,
            boundary: Boundary::new(own.environment.clone(), paths),
            shells: self.clone(),
        })
    }
}

impl SandboxedProgram {
    /// The command, to which the program's name, its arguments and its variables are to be added.
    pub fn command(&mut self) -> &mut Command {
        &mut self.command
    }

    /// Like [`run_program`], under the rules in `settings`.
    ///
    /// # Errors
    ///
    /// The sandbox cannot be set up.
    pub async fn run(
        self,
        settings: RunSettings,
        stdin: Vec<u8>,
        time_limit: Duration,
    ) -> Result<ProgramEnd, ToolError> {
        let Self { mut command, boundary, shells: SandboxedShells(_, shared) } = self;
        let (command, guard) = blocking(move || {
            let sandbox =
                Arc::new(Sandbox::open(&boundary, shared.limits, shared.surveys.clone())?);
            let passed_variables = shared.passed_variables.clone();
            let permissions = Permissions {
                may_write: true,
                trace: None,
                settings,
                passed_variables,
                names_git: true,
            };
            let guard = sandbox.confine(&mut command, permissions)?;
            Ok((command, guard))
        })
        .await?;
        let mut ended = run_program(command, stdin, time_limit).await?;
        for warning in blocking(|| Ok(guard.finish().warnings)).await? {
            ended.stderr.push_str(&format!("\nNote: {warning}."));
        }
        Ok(ended)
    }
}
