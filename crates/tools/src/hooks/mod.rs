//! Hooks that are commands, in the format that Claude Code and Codex share.

mod input;
mod matcher;
mod output;
mod patch;
mod reply;
mod trigger;

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    time::Duration,
};

use llm_do_runtime::{
    Hook, HookEvent, ToolError, async_trait,
    environment::Environment,
    events::{HookDecision, HookOutcome, HookPoint},
};
use serde_json::Value;
use tokio::process::Command;

use self::output::Failure;
pub use self::{
    matcher::HookMatcher,
    trigger::{HookDialect, HookTrigger},
};
use crate::process::{Job, find_program};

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

/// A command as a [`Hook`]. It gets the event as JSON on stdin.
pub struct CommandHook {
    name: String,
    trigger: HookTrigger,
    dialect: HookDialect,
    is_async: bool,
    matcher: HookMatcher,
    command: HookCommand,
    owner: HookOwner,
    root: PathBuf,
    environment: Environment,
    hidden_variables: Vec<String>,
}

impl CommandHook {
    /// `root` is the project's folder. The command inherits `environment`, less `hidden_variables`.
    pub fn new(
        trigger: impl Into<HookTrigger>,
        matcher: HookMatcher,
        command: HookCommand,
        owner: HookOwner,
        root: &Path,
        environment: Environment,
        hidden_variables: Vec<String>,
    ) -> Self {
        let name = [&command.command]
            .into_iter()
            .chain(command.args.iter().flatten())
            .cloned()
            .collect::<Vec<_>>()
            .join(" ");
        let trigger = trigger.into();
        // These share their point with other hooks, and a resumed run tells hooks apart by name.
        let name = match trigger {
            HookTrigger::At(_) => name,
            other => format!("{other}: {name}"),
        };
        Self {
            name,
            trigger,
            dialect: HookDialect::ClaudeCode,
            is_async: false,
            matcher,
            command,
            owner,
            root: root.into(),
            environment,
            hidden_variables,
        }
    }

    /// Says which program the hook was written for.
    #[must_use]
    pub fn in_dialect(self, dialect: HookDialect) -> Self {
        Self { dialect, ..self }
    }

    /// Says whether the hook is `async`. Its own program does not wait for such a hook, so it
    /// decides nothing and changes nothing.
    #[must_use]
    pub fn with_async(self, is_async: bool) -> Self {
        Self { is_async, ..self }
    }

    /// Whether the hook gets this result as one of the shell's. What a background command prints
    /// comes through other tools, and must not get past a hook that redacts the shell's output.
    fn takes_as_shell(&self, event: &HookEvent<'_>) -> bool {
        let Some((tool, _)) = event.call.filter(|_| event.result.is_some()) else { return false };
        ["shell_output", "shell_stop"].contains(&tool.name())
            && !self.matcher.fits_tool(tool.name(), tool.alias())
            && self.matcher.fits_tool("shell", None)
    }

    fn warning(&self, failure: &dyn Display) -> HookOutcome {
        let mut outcome = HookOutcome::default();
        outcome.notice =
            Some(format!("the {} hook `{}` failed: {failure}", self.trigger, self.command.command));
        outcome
    }

    /// Runs the command, and returns its exit code, its stdout and its stderr.
    async fn execute(&self, input: &Value) -> Result<(i32, String, String), ToolError> {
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
        Ok((code, finished.stdout.into_text().0, finished.stderr.into_text().0))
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

#[async_trait]
impl Hook for CommandHook {
    fn name(&self) -> &str {
        &self.name
    }

    fn matches(&self, event: &HookEvent<'_>) -> bool {
        let is_an_end = |point| matches!(point, HookPoint::Stop | HookPoint::SubagentStop);
        let is_due = match &self.owner {
            // A subagent's own `Stop` hook runs when that agent ends, whether it was called or is
            // the entry agent.
            HookOwner::Agent(name) => {
                *name == event.scope.agent
                    && (self.trigger.fits(event)
                        || is_an_end(event.point) && is_an_end(self.trigger.point()))
            }
            _ => self.trigger.fits(event),
        };
        is_due
            && match (self.trigger.point(), event.call) {
                (_, Some((tool, _))) => {
                    self.matcher.fits_tool(tool.name(), tool.alias()) || self.takes_as_shell(event)
                }
                (HookPoint::PreCompact, _) => self.matcher.fits(event.text),
                (HookPoint::SessionStart, _) => self.matcher.fits(input::SESSION_SOURCE),
                (HookPoint::SubagentStop, _) => self.matcher.fits(&event.scope.agent),
                _ => true,
            }
    }

    fn follows_review(&self) -> bool {
        self.trigger == HookTrigger::PermissionRequest
    }

    fn may_redact(&self) -> bool {
        self.trigger.point() == HookPoint::PostToolUse && !self.is_async
    }

    async fn run(&self, event: &HookEvent<'_>) -> Result<HookOutcome, ToolError> {
        let input = input::of(event, self, &self.environment.folder());
        let occasion = output::Occasion {
            trigger: self.trigger,
            dialect: self.dialect,
            input: &input,
            call: event.call,
        };
        // A person is asked after a `PermissionRequest` hook, so its failure lets nothing through.
        let may_fail = self.is_async || self.trigger == HookTrigger::PermissionRequest;
        let (code, stdout, stderr) = match self.execute(&input).await {
            Ok(ended) => ended,
            Err(error) if may_fail => return Ok(self.warning(&error)),
            Err(error) => return Err(error),
        };
        match occasion.read(code, stdout.trim(), stderr.trim()) {
            Ok(said) if self.is_async => {
                let mut outcome = HookOutcome::default();
                outcome.context = said.context;
                let is_block = said.decision == Some(HookDecision::Block);
                outcome.notice = said.notice.or(said.reason.filter(|_| is_block));
                Ok(outcome)
            }
            Ok(outcome) => Ok(outcome),
            Err(failure @ Failure::Exited { .. }) if may_fail => Ok(self.warning(&failure)),
            Err(failure) if self.is_async => Ok(self.warning(&failure)),
            Err(failure) => Err(failure.into()),
        }
    }
}
