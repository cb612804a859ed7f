//! The process of a hook.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use llm_do_runtime::{ToolError, environment::Environment};
use llm_do_sandbox::{process::Job, programs::find_program};
use serde_json::Value;
use tokio::process::Command;

const MAX_OUTPUT_BYTES: usize = 8 << 20;
const PROJECT_VARIABLES: [&str; 2] = ["CLAUDE_PROJECT_DIR", "LLM_DO_PROJECT_DIR"];

/// Whose hook it is, which decides where its command is looked for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum HookOwner {
    /// It runs in the project's folder.
    Project,
    /// It runs in this folder, and nothing in the working folder is on its PATH.
    User(PathBuf),
    /// As for the project, but only for the agent of this name.
    Agent(String),
}

/// What a hook runs.
#[derive(Clone, Debug)]
pub struct HookCommand {
    /// A line for a shell, or a program if there are `args`.
    pub command: String,
    /// The program's arguments.
    pub args: Option<Vec<String>>,
    /// How long it may run before it is killed.
    pub time_limit: Duration,
}

/// A hook's command, with where and how it runs.
pub struct HookProgram {
    /// What it runs.
    pub command: HookCommand,
    /// Whose hook it is.
    pub owner: HookOwner,
    /// The project's folder.
    pub root: PathBuf,
    /// What the command inherits.
    pub environment: Environment,
    /// The variables that it does not inherit.
    pub hidden_variables: Vec<String>,
}

/// How a hook's command has ended.
pub(super) struct Exit {
    pub(super) code: i32,
    pub(super) stdout: String,
    pub(super) stderr: String,
}

impl HookProgram {
    /// Runs the command, with `input` on its stdin.
    pub(super) async fn execute(&self, input: &Value) -> Result<Exit, ToolError> {
        let time_limit = self.command.time_limit;
        let job = Job {
            command: self.process()?,
            stdin: Some(format!("{input}\n").into()),
            time_limit,
            kept_bytes: MAX_OUTPUT_BYTES,
            shows_stdout: false,
        };
        let finished = job.run_telling(None).await?;
        let code = finished.exit_code.ok_or_else(|| {
            ToolError::new(format!(
                "it did not end in {} s (its `timeout`)",
                time_limit.as_secs_f64()
            ))
        })?;
        Ok(Exit {
            code,
            stdout: finished.stdout.into_text().0,
            stderr: finished.stderr.into_text().0,
        })
    }

    fn process(&self) -> Result<Command, ToolError> {
        let folder = match &self.owner {
            HookOwner::User(folder) => folder,
            HookOwner::Project | HookOwner::Agent(_) => &self.root,
        };
        let mut process = match &self.command.args {
            Some(args) => {
                let root = self.root.to_string_lossy();
                let expand = |word: &String| {
                    PROJECT_VARIABLES.iter().fold(word.clone(), |word, name| {
                        word.replace(&format!("${{{name}}}"), &root)
                    })
                };
                let program = self.environment.expand_home(&expand(&self.command.command));
                let mut process = self.environment.command(if program.components().count() > 1 {
                    folder.join(program)
                } else {
                    program
                });
                process.args(args.iter().map(expand));
                process
            }
            None => {
                let shell = ["bash", "sh"]
                    .into_iter()
                    .find_map(|name| find_program(name, &self.environment));
                let mut process = self.environment.command(shell.ok_or_else(|| {
                    ToolError::new("there is neither `bash` nor `sh` on the PATH")
                })?);
                process.args(["-c", &self.command.command]);
                process
            }
        };
        for name in &self.hidden_variables {
            process.env_remove(name);
        }
        process.current_dir(folder).envs(PROJECT_VARIABLES.map(|name| (name, &self.root)));
        if let HookOwner::User(own) = &self.owner {
            process.env("PATH", self.path_outside_working_folder(own)?);
        }
        Ok(process.into())
    }

    /// The `PATH` without the entries inside the working folder. An active virtual environment or
    /// `node_modules/.bin` would otherwise let a repository supply the hook's program.
    fn path_outside_working_folder(&self, own: &Path) -> Result<std::ffi::OsString, ToolError> {
        let real = |folder: &Path| folder.canonicalize().unwrap_or_else(|_| folder.into());
        // Keep the entries if the working folder is the home folder or above it. That is not a
        // repository, and it holds the user's own programs.
        let home = self
            .environment
            .raw_variable("HOME")
            .map_or_else(|| real(own), |home| real(home.as_ref()));
        let working =
            Some(real(&self.environment.folder())).filter(|working| !home.starts_with(working));
        let path = self.environment.raw_variable("PATH").unwrap_or_default();
        let is_outside = |folder: &PathBuf| {
            folder.is_absolute()
                && working.as_ref().is_none_or(|working| {
                    !folder.starts_with(working) && !real(folder).starts_with(working)
                })
        };
        Ok(std::env::join_paths(
            std::env::split_paths(&path)
                .filter(is_outside)
                .chain(["/usr/bin", "/bin"].map(PathBuf::from)),
        )?)
    }
}
