//! The `shell` tool, at each level of access.

mod background;
mod check;
mod confined;
mod explain;
mod line;
mod outcome;
mod sandboxed;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock, atomic::AtomicBool},
    time::Duration,
};

use llm_do_runtime::{
    Review, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait, events::ApprovalMode,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use self::{background::Launch, confined::Confined, line::Line, outcome::run_to_its_end};
pub use self::{
    check::SandboxedProgram, line::why_no_command_matches, sandboxed::UNSANDBOXED_RULE,
};
use crate::{blocking::blocking, filesystem::Sights};
use llm_do_sandbox::{
    boundary::{Boundary, Credentials, PLACEHOLDER},
    namespaces::CommandLimits,
    process::find_program,
};

const DEFAULT_SECONDS: f64 = 30.0;
const MAX_SECONDS: f64 = 86_400.0;
const MAX_LINE_BYTES: usize = 100_000;
const KEPT_BYTES: usize = 40_000;

const LEFT_RUNNING: &str = "What the command left running has been ended. To keep a server running, start it \
    in a call of its own with `background: true`.";

/// Variables that keep programs from waiting for input.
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

/// What a `shell` tool may run. An agent with several shell toolsets gets the union of their
/// access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShellAccess {
    /// Programs that only read, confined to the folder, with no approval.
    pub reading: bool,
    /// `ls`, and `mv` with approval, confined to the folder.
    pub moving: bool,
    /// Any command line, through a shell, with approval.
    pub anything: bool,
}

/// Makes the `shell` tools of one folder.
#[derive(Clone)]
pub struct Shells(Arc<Settings>);

/// Makes the tools of the toolset `shell_sandboxed`.
#[derive(Clone)]
pub struct SandboxedShells(Arc<Settings>, Arc<sandboxed::Shared>);

struct Settings {
    folder: PathBuf,
    boundary: Boundary,
    hidden_variables: Vec<String>,
    has_warned_of_kernel: AtomicBool,
    shell: OnceLock<PathBuf>,
}

impl Settings {
    /// Models write bash, so that is the shell wherever it is installed.
    fn shell(&self) -> &Path {
        let find = || {
            ["bash", "sh"]
                .into_iter()
                .find_map(|name| find_program(name, &self.boundary.environment))
        };
        self.shell.get_or_init(|| find().unwrap_or_else(|| "sh".into()))
    }

    fn shell_name(&self) -> &str {
        if self.shell().ends_with("bash") { "bash" } else { "sh" }
    }

    /// The command that starts the shell, without its script.
    fn shell_command(&self) -> std::process::Command {
        let mut command = self.boundary.environment.command(self.shell());
        command.args(["-c", "--"]).current_dir(&self.folder).envs(NON_INTERACTIVE);
        for name in &self.hidden_variables {
            command.env_remove(name);
        }
        command
    }

    /// The credentials to hide in the output of a command that nothing confines. Where a person or a
    /// rule has let it run, that is none. Approving all calls does not let a secret through.
    async fn hidden_when_unconfined(
        &self,
        context: &ToolContext,
    ) -> Result<Credentials, ToolError> {
        if context.settings().approval_mode != ApprovalMode::ApproveAll {
            return Ok(Credentials::default());
        }
        let (boundary, settings) = (self.boundary.clone(), context.settings().clone());
        let find =
            move || Ok(boundary.policy(&boundary.working_folder(), &settings).secret_lines());
        let mut credentials = blocking(find).await?;
        // The runtime has a mask of its own for the providers' keys.
        credentials.forget_those_with(&context.secrets());
        Ok(credentials)
    }

    fn through_shell(&self, text: &str) -> Command {
        let mut command = self.shell_command();
        command.arg(text);
        command.into()
    }
}

/// The arguments of a `shell` that takes any command line.
fn parameters(default_seconds: f64) -> Value {
    json!({
        "type": "object",
        "properties": {
            "command": { "type": "string", "description": "The command line." },
            "timeout": { "type": "number", "exclusiveMinimum": 0, "default": default_seconds as u64, "description": "Seconds after which it is ended." },
            "background": { "type": "boolean", "default": false, "description": "Return at once and leave it running, as a server needs." },
        },
        "required": ["command"],
        "additionalProperties": false,
    })
}

impl SandboxedShells {
    /// The tools for an agent whose other shell toolsets give it `access`.
    pub fn tools(&self, access: ShellAccess) -> Vec<Arc<dyn Tool>> {
        sandboxed::tools(self.0.clone(), self.1.clone(), access)
    }
}

impl Shells {
    /// For commands that have the folder and the variables of `boundary`, less `hidden_variables`.
    pub fn new(boundary: Boundary, hidden_variables: Vec<String>) -> Self {
        Self(Arc::new(Settings {
            folder: boundary.environment.folder(),
            boundary,
            hidden_variables,
            has_warned_of_kernel: false.into(),
            shell: OnceLock::new(),
        }))
    }

    /// For sandboxed commands, which get `passed_variables` even if those hold credentials.
    pub fn sandboxed(
        &self,
        passed_variables: Vec<String>,
        limits: CommandLimits,
    ) -> SandboxedShells {
        let shared = sandboxed::Shared::new(self.0.boundary.clone(), passed_variables, limits);
        SandboxedShells(self.0.clone(), Arc::new(shared))
    }

    /// The tool with this access.
    pub fn tool(&self, access: ShellAccess) -> Arc<dyn Tool> {
        let programs = confined::programs(access).join(", ");
        let description = match (access.anything, programs.is_empty()) {
            (true, true) => format!("Runs a command line with `{} -c`.", self.0.shell_name()),
            (true, false) => {
                format!(
                    "Runs a command line with `{} -c`. Prefer single commands of: {programs}.",
                    self.0.shell_name()
                )
            }
            (false, _) => format!(
                "Runs one of these programs on files in the current folder: {programs}. There is no shell: no pipes, \
                 redirection, variables or wildcards in file names."
            ),
        };
        let mut parameters = parameters(DEFAULT_SECONDS);
        if let Some(properties) =
            parameters["properties"].as_object_mut().filter(|_| !access.anything)
        {
            properties.remove("background");
        }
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
    #[serde(default)]
    background: bool,
    #[serde(default)]
    unsandboxed: bool,
}

impl Args {
    fn line(&self) -> Result<Line, ToolError> {
        let text = &self.command;
        if text.trim().is_empty() || text.len() > MAX_LINE_BYTES || text.contains('\0') {
            return Err(ToolError::new(format!(
                "the command must be text of 1 to {MAX_LINE_BYTES} bytes"
            )));
        }
        Ok(Line::parse(text))
    }

    /// A command that nothing confines could write a placeholder over the credential that it stands for.
    fn check_is_not_masked(&self) -> Result<(), ToolError> {
        if self.command.contains(PLACEHOLDER) {
            return Err(ToolError::new(format!(
                "this command was not run: `{PLACEHOLDER}` stands for a credential that is hidden from you, and writing it \
                 would destroy that credential; change the other lines with `edit_file`"
            )));
        }
        Ok(())
    }

    fn time_limit(&self, default_seconds: f64) -> Duration {
        Duration::from_secs_f64(self.timeout.unwrap_or(default_seconds).clamp(0.001, MAX_SECONDS))
    }

    fn description(&self) -> String {
        format!("{}{}", if self.background { "in the background: " } else { "" }, self.command)
    }
}

impl Shell {
    /// Parses the line. It also returns a confined command if the line is to run as one, rather
    /// than in the shell.
    async fn plan(&self, args: &Args) -> Result<(Line, Option<Confined>), ToolError> {
        let (line, access, settings) = (args.line()?, self.access, self.settings.clone());
        if args.background {
            return Ok((line, None));
        }
        blocking(move || {
            // If a real shell is available, send a line with wildcards there, so that they are
            // expanded.
            let confined = match Confined::check(&line, access, &settings.folder) {
                Ok(confined) if !(access.anything && line.has_wildcards()) => Some(confined),
                Err(refusal) if !access.anything => return Err(refusal),
                _ => None,
            };
            Ok((line, confined))
        })
        .await
    }
}

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        let args = Args::deserialize(args)?;
        let (line, confined) = self.plan(&args).await?;
        if confined.is_none() {
            args.check_is_not_masked()?;
        }
        let review = match &confined {
            Some(confined) if confined.only_reads() => Review::new(false).read_only(),
            None if line.is_bare_launcher() => Review::new(true).once_only(),
            _ => Review::new(true),
        };
        let subject = line.subject(&args.command, confined.is_some());
        // Propose one rule for all confined moves, since they differ only in whether they can
        // overwrite.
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
        Ok(review.with_subject(subject).with_description(args.description()))
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let args: Args = serde_json::from_value(args)?;
        let (line, confined) = self.plan(&args).await?;
        let kept_wildcards = confined.is_some() && line.has_wildcards();
        let settings = &self.settings;
        let (command, gate) = match confined {
            Some(confined) => {
                let made = confined.into_command(
                    &context,
                    &settings.boundary,
                    &settings.has_warned_of_kernel,
                );
                made.await.map(|(command, gate)| (command, Some(gate)))?
            }
            None if self.access.anything => (settings.through_shell(&args.command), None),
            None => return Err(ToolError::new("this command is not allowed")),
        };
        let hidden = match &gate {
            Some(gate) => gate.credentials(),
            None => settings.hidden_when_unconfined(&context).await?,
        };
        if args.background {
            let (text, time_limit) =
                (&args.command, args.timeout.map(|_| args.time_limit(DEFAULT_SECONDS)));
            return Launch { text, command, guard: None, hidden, time_limit, has_job_tools: false }
                .start(&context)
                .await;
        }
        let run = context.run();
        Sights::of(&run).note_files_in(&args.command, &settings.folder, &run).await;
        let mut ended =
            run_to_its_end(command, args.time_limit(DEFAULT_SECONDS), &hidden, &context).await?;
        if let Some(gate) = gate {
            gate.rename_copies_in(&mut ended.stdout);
            if let Some(note) = gate.note() {
                ended.note(&format!("Some files were {note}."));
            }
        }
        if kept_wildcards && !ended.stderr.is_empty() {
            ended.note("Wildcards in file names are not expanded here; use find, or grep -r with --include.");
        }
        Ok(ended.into_output())
    }
}
