//! The `shell` tool, at its three levels of access.

mod confined;
mod line;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use llm_do_runtime::{
    Review, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait, support::Environment,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use self::{confined::Confined, line::Line};
use crate::{
    blocking::blocking,
    process::{Finished, Job},
};

const DEFAULT_SECONDS: f64 = 30.0;
const MAX_SECONDS: f64 = 86_400.0;
const MAX_LINE_BYTES: usize = 100_000;
const KEPT_BYTES: usize = 40_000;

/// So that no program waits for a person who is not there.
const NON_INTERACTIVE: [(&str, &str); 10] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

/// What a `shell` tool may run. An agent with several shell toolsets has the sum of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShellAccess {
    /// Programs that only read, confined to the folder, with no approval.
    pub reading: bool,
    /// `ls`, and `mv` with approval, confined to the folder.
    pub moving: bool,
    /// Any command line, through `sh -c`, with approval.
    pub anything: bool,
}

/// Makes the `shell` tools of one folder.
#[derive(Clone)]
pub struct Shells(Arc<Settings>);

struct Settings {
    folder: PathBuf,
    environment: Environment,
    hidden_variables: Vec<String>,
    has_warned_of_kernel: AtomicBool,
}

impl Shells {
    /// For commands that run in `folder`, and do not get these environment variables.
    pub fn new(folder: &Path, hidden_variables: Vec<String>) -> Self {
        Self::in_environment(Environment::default().with_folder(folder), hidden_variables)
    }

    /// The same, with the folder and the variables of `environment`.
    pub fn in_environment(environment: Environment, hidden_variables: Vec<String>) -> Self {
        Self(Arc::new(Settings {
            folder: environment.folder(),
            environment,
            hidden_variables,
            has_warned_of_kernel: false.into(),
        }))
    }

    /// The tool with this access.
    pub fn tool(&self, access: ShellAccess) -> Arc<dyn Tool> {
        let programs = confined::programs(access).join(", ");
        let description = match (access.anything, programs.is_empty()) {
            (true, true) => "Runs a command line with `sh -c`.".into(),
            (true, false) => {
                format!("Runs a command line with `sh -c`. Prefer single commands of: {programs}.")
            }
            (false, _) => format!(
                "Runs one of these programs on files in the current folder: {programs}. There is no shell: no pipes, \
                 redirection, variables or wildcards in file names."
            ),
        };
        let parameters = json!({
            "type": "object",
            "properties": {
                "command": { "type": "string", "description": "The command line." },
                "timeout": { "type": "number", "exclusiveMinimum": 0, "default": 30, "description": "Seconds after which it is ended." },
            },
            "required": ["command"],
            "additionalProperties": false,
        });
        let spec = Arc::new(ToolSpec::new("shell", description, parameters).ordered());
        Arc::new(Shell { spec, access, settings: self.0.clone() })
    }
}

struct Shell {
    spec: Arc<ToolSpec>,
    access: ShellAccess,
    settings: Arc<Settings>,
}

#[derive(Deserialize)]
struct Args {
    command: String,
    timeout: Option<f64>,
}

impl Shell {
    /// The line, and its confined form if it is to run in that; else it goes to `sh`.
    async fn plan(&self, text: &str) -> Result<(Line, Option<Confined>), ToolError> {
        if text.trim().is_empty() || text.len() > MAX_LINE_BYTES || text.contains('\0') {
            return Err(ToolError::new(format!(
                "the command must be text of 1 to {MAX_LINE_BYTES} bytes"
            )));
        }
        let (line, access, settings) = (Line::parse(text), self.access, self.settings.clone());
        blocking(move || {
            // With a real shell at hand, a wildcard should do what its writer expects.
            let confined = match Confined::check(&line, access, &settings.folder) {
                Ok(confined) if !(access.anything && line.has_wildcards()) => Some(confined),
                Err(refusal) if !access.anything => return Err(refusal),
                _ => None,
            };
            Ok((line, confined))
        })
        .await
    }

    fn through_sh(&self, text: &str) -> Command {
        let mut command = Command::from(self.settings.environment.command("sh"));
        command.args(["-c", "--", text]).current_dir(&self.settings.folder).envs(NON_INTERACTIVE);
        for name in &self.settings.hidden_variables {
            command.env_remove(name);
        }
        command
    }
}

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        let text = Args::deserialize(args)?.command;
        let (line, confined) = self.plan(&text).await?;
        let review = match &confined {
            Some(confined) if confined.only_reads() => Review::new(false).read_only(),
            None if line.is_bare_launcher() => Review::new(true).once_only(),
            _ => Review::new(true),
        };
        let subject = line.subject(&text, confined.is_some());
        // Confined, one move is like the next, except that only some can overwrite.
        let moves = if line
            .single_command()
            .is_some_and(|words| words.get(1).is_some_and(|word| word == "-n"))
        {
            "mv -n *"
        } else {
            "mv *"
        };
        let subject = if confined.is_some() && !self.access.anything {
            subject.proposing(moves)
        } else {
            subject
        };
        Ok(review.with_subject(subject).with_description(text))
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let Args { command: text, timeout } = serde_json::from_value(args)?;
        let (line, confined) = self.plan(&text).await?;
        let kept_wildcards = confined.is_some() && line.has_wildcards();
        let command = match confined {
            Some(confined) => {
                confined
                    .into_command(
                        &context,
                        &self.settings.environment,
                        &self.settings.has_warned_of_kernel,
                    )
                    .await?
            }
            None if self.access.anything => self.through_sh(&text),
            None => return Err(ToolError::new("this command is not allowed")),
        };
        let seconds = timeout.unwrap_or(DEFAULT_SECONDS).clamp(0.001, MAX_SECONDS);
        let job = Job {
            command,
            stdin: None,
            time_limit: Duration::from_secs_f64(seconds),
            kept_bytes: KEPT_BYTES,
            shows_stdout: true,
        };
        let Finished { stdout, stderr, exit_code } = job.run(&context).await?;
        let ((stdout, cut_out), (mut stderr, cut_err)) = (stdout.into_text(), stderr.into_text());
        if kept_wildcards && !stderr.is_empty() {
            stderr.push_str("Wildcards in file names are not expanded here; use find, or grep -r with --include.\n");
        }
        if exit_code.is_none() {
            stderr.insert_str(
                0,
                &format!("The command timed out after {seconds} s, and was ended.\n"),
            );
        }
        let result = json!({ "stdout": stdout, "stderr": stderr, "exit_code": exit_code.unwrap_or(-1), "truncated": cut_out || cut_err });
        Ok(ToolOutput::new(result).failed_if(exit_code.is_none()))
    }
}
