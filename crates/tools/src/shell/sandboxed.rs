//! The `shell` of the toolset `shell_sandboxed`, which asks only for a command that runs outside the sandbox.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use llm_do_runtime::{
    Review, RunResource, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait,
    events::ApprovalMode,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{process::Command, sync::OnceCell};

use super::{
    Args, LEFT_RUNNING, Settings, ShellAccess,
    background::{self, Launch},
    confined::Confined,
    line::Line,
    parameters, run_to_its_end,
};
use crate::{
    blocking::blocking,
    boundary::Boundary,
    sandbox::{Guard, Permissions, Sandbox},
};

/// The name that allow rules know a command outside the sandbox by.
pub const UNSANDBOXED_RULE: &str = "shell_unsandboxed";

/// The default time limit, which is long because most commands are tests and builds.
const DEFAULT_SECONDS: f64 = 120.0;

/// The script of the sandbox's first process, which runs the command in a second shell, `$0`. The
/// kernel shields a first process from signals, and kills all the others when it ends. `kill -0 -1`
/// tests whether any others are left.
const IN_FOREGROUND: &str =
    r#""$0" -c -- "$1"; code=$?; kill -0 -1 2>/dev/null && echo "$2" >&2; exit $code"#;
const IN_BACKGROUND: &str =
    r#""$0" -c -- "$1"; code=$?; while kill -0 -1 2>/dev/null; do sleep 0.1; done; exit $code"#;

/// Messages that show that the sandbox has blocked something.
const BLOCKED_MESSAGES: [&str; 7] = [
    "not a git repository",
    "read-only file system",
    "network is unreachable",
    "name resolution",
    "could not resolve",
    "eai_again",
    "offline mode",
];

/// What the sandboxed shells of one project share.
pub(super) struct Shared {
    boundary: Boundary,
    passed_variables: Vec<String>,
    /// Why the sandbox is unavailable, once it has been probed.
    obstacle: OnceLock<Option<String>>,
    has_warned: AtomicBool,
    job_tools: OnceLock<[Arc<dyn Tool>; 2]>,
}

impl Shared {
    pub(super) fn new(boundary: Boundary, passed_variables: Vec<String>) -> Self {
        Self {
            boundary,
            passed_variables,
            obstacle: OnceLock::new(),
            has_warned: false.into(),
            job_tools: OnceLock::new(),
        }
    }

    fn obstacle(&self) -> Option<&str> {
        self.obstacle.get_or_init(|| Sandbox::probe(&self.boundary).err()).as_deref()
    }
}

/// The sandbox of a run or a chat, opened by its first command.
#[derive(Default)]
struct SessionSandbox(OnceCell<Arc<Sandbox>>);

impl RunResource for SessionSandbox {}

pub(super) fn tools(
    settings: Arc<Settings>,
    shared: Arc<Shared>,
    access: ShellAccess,
) -> Vec<Arc<dyn Tool>> {
    let description = format!(
        "Runs a command line with `{} -c` in the working folder, inside a sandbox. It can write only that folder and \
         /tmp, `.git` is read-only, and there is no network but a localhost that your commands share.",
        settings.shell_name()
    );
    let mut parameters = parameters(DEFAULT_SECONDS);
    parameters["properties"]["unsandboxed"] = json!({
        "type": "boolean",
        "default": false,
        "description": "Run it outside the sandbox, as installing packages or `git commit` needs. The user is asked.",
    });
    let spec = Arc::new(ToolSpec::new("shell", description, parameters).ordered());
    let job_tools = shared.job_tools.get_or_init(background::tools).clone();
    let shell = SandboxedShell { spec, settings, shared, has_plain_shell: access.anything };
    [Arc::new(shell) as _].into_iter().chain(job_tools).collect()
}

struct SandboxedShell {
    spec: Arc<ToolSpec>,
    settings: Arc<Settings>,
    shared: Arc<Shared>,
    /// The agent lists the toolset `shell` too, whose rules then hold where there is no sandbox.
    has_plain_shell: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The command is known only to read. The kernel enforces that, so no record of changes is
    /// needed.
    ReadOnly,
    Inside,
    Outside,
}

impl SandboxedShell {
    async fn plan(&self, args: &Args) -> Result<(Line, Place), ToolError> {
        let (line, shared) = (args.line()?, self.shared.clone());
        let (wants_out, in_background) = (args.unsandboxed, args.background);
        blocking(move || {
            let reading = ShellAccess { reading: true, ..ShellAccess::default() };
            let only_reads =
                || Confined::check(&line, reading, &shared.boundary.environment.folder()).is_ok();
            let place = match () {
                () if wants_out || shared.obstacle().is_some() => Place::Outside,
                () if !in_background && only_reads() => Place::ReadOnly,
                () => Place::Inside,
            };
            Ok((line, place))
        })
        .await
    }

    async fn confine(
        &self,
        args: &Args,
        place: Place,
        context: &ToolContext,
    ) -> Result<(Command, Guard), ToolError> {
        let (session, boundary) =
            (context.resource::<SessionSandbox>(""), self.shared.boundary.clone());
        let open = || blocking(move || Ok(Arc::new(Sandbox::open(&boundary)?)));
        let sandbox = session.0.get_or_try_init(open).await?.clone();
        let mut command = self.settings.shell_command();
        let shell = command.get_program().to_owned();
        command
            .arg(if args.background { IN_BACKGROUND } else { IN_FOREGROUND })
            .arg(shell)
            .args([&args.command, LEFT_RUNNING]);
        let permissions = Permissions {
            may_write: place == Place::Inside
                && context.settings().approval_mode != ApprovalMode::RejectAll,
            deny: context.settings().deny.clone(),
            passed_variables: self.shared.passed_variables.clone(),
        };
        blocking(move || {
            let guard = sandbox.confine(&mut command, &permissions);
            Ok((
                command.into(),
                guard.map_err(|error| {
                    ToolError::new(format!("cannot set up the sandbox: {error}"))
                })?,
            ))
        })
        .await
    }
}

#[async_trait]
impl Tool for SandboxedShell {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        let args = Args::deserialize(args)?;
        let (line, place) = self.plan(&args).await?;
        let review =
            Review::new(place == Place::Outside).with_subject(line.subject(&args.command, false));
        match place {
            Place::ReadOnly => return Ok(review.read_only()),
            Place::Inside => return Ok(review),
            Place::Outside => {}
        }
        let obstacle = self.shared.obstacle.get().and_then(Option::as_deref);
        let warning = obstacle.filter(|_| !self.shared.has_warned.swap(true, Ordering::Relaxed));
        let review = review
            .with_warning(
                warning.map(|why| format!("there is no sandbox, so every command asks: {why}")),
            )
            .with_description(format!("outside the sandbox: {}", args.description()));
        let review = if line.is_bare_launcher() { review.once_only() } else { review };
        Ok(if self.has_plain_shell && !args.unsandboxed {
            review
        } else {
            review.under_rules_for(UNSANDBOXED_RULE)
        })
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let args: Args = serde_json::from_value(args)?;
        let (command, guard) = match self.plan(&args).await?.1 {
            Place::Outside => (self.settings.through_shell(&args.command), None),
            place => self
                .confine(&args, place, &context)
                .await
                .map(|(command, guard)| (command, Some(guard)))?,
        };
        if args.background {
            let (text, time_limit) =
                (&args.command, args.timeout.map(|_| args.time_limit(DEFAULT_SECONDS)));
            return Launch { text, command, guard, time_limit, has_job_tools: true }
                .start(&context)
                .await;
        }
        let mut ended = run_to_its_end(command, args.time_limit(DEFAULT_SECONDS), &context).await?;
        if let Some(guard) = guard {
            let output = [&*ended.stdout, &ended.stderr].concat().to_lowercase();
            if ended.exit_code != Some(0)
                && BLOCKED_MESSAGES.iter().any(|sign| output.contains(sign))
            {
                ended.note("The sandbox may have stopped this. If the command needs more, pass `unsandboxed: true`.");
            }
            if let Some(warning) = blocking(|| Ok(guard.finish())).await? {
                ended.note(&format!("Note: {warning}."));
                context.warn(warning).await;
            }
        }
        let prose = ended.to_prose();
        Ok(ended.into_output().with_prose(prose))
    }
}
