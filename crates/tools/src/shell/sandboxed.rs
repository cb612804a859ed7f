//! The `shell` of the toolset `shell_sandboxed`, which asks only for a command that runs outside the sandbox.

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use llm_do_runtime::{
    Review, RunResource, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, ToolsetContext,
    async_trait, events::ApprovalMode,
};
use llm_do_sandbox::{
    boundary::Boundary,
    namespaces::{CommandLimits, Guard, Obstacle, Permissions, Sandbox, Surveys},
    shortage,
};
use llm_do_worktree::Recorder;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{process::Command, sync::OnceCell};

use super::{
    args::{Args, parameters},
    background::{self, Launch},
    confined::Confined,
    explain::explanation,
    line::Line,
    outcome::{result_schema, run_to_its_end},
    settings::{LEFT_RUNNING, Settings, ShellAccess},
};
use crate::{blocking::blocking, filesystem::Sights, lock::lock};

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

/// What the sandboxed shells of one project share.
pub(super) struct Shared {
    boundary: Boundary,
    pub(super) passed_variables: Vec<String>,
    pub(super) limits: CommandLimits,
    pub(super) surveys: Arc<Surveys>,
    /// Why the sandbox is unavailable, once it has been probed.
    obstacle: OnceLock<Option<Obstacle>>,
    probing: Mutex<()>,
    has_warned: AtomicBool,
    job_tools: OnceLock<[Arc<dyn Tool>; 2]>,
}

impl Shared {
    pub(super) fn new(
        boundary: Boundary,
        passed_variables: Vec<String>,
        limits: CommandLimits,
    ) -> Self {
        Self {
            boundary,
            passed_variables,
            limits,
            surveys: Arc::default(),
            obstacle: OnceLock::new(),
            probing: Mutex::default(),
            has_warned: false.into(),
            job_tools: OnceLock::new(),
        }
    }

    /// Whether there is a sandbox. A lack of resources says nothing about that, and is not remembered.
    pub(super) fn has_sandbox(&self) -> Result<bool, ToolError> {
        let _one_trial = lock(&self.probing);
        if self.obstacle.get().is_none() {
            shortage::ensure_room()?;
            match Sandbox::probe(&self.boundary) {
                Err(passing @ Obstacle::Shortage(_)) => {
                    return Err(ToolError::out_of_resources(passing));
                }
                lasting => drop(self.obstacle.set(lasting.err())),
            }
        }
        Ok(matches!(self.obstacle.get(), Some(None)))
    }
}

/// The sandbox of a run or a chat, opened by its first command.
#[derive(Default)]
struct SessionSandbox {
    sandbox: OnceCell<Arc<Sandbox>>,
    /// The commands whose review said that they cannot be undone, and which thus had to be allowed.
    beyond_undo: Mutex<HashSet<String>>,
}

impl RunResource for SessionSandbox {}

impl SessionSandbox {
    fn beyond_undo(&self) -> MutexGuard<'_, HashSet<String>> {
        lock(&self.beyond_undo)
    }
}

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
    let spec = ToolSpec::new("shell", description, parameters);
    let spec = Arc::new(spec.returning(result_schema()).ordered());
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
                () if wants_out || !shared.has_sandbox()? => Place::Outside,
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
        let (session, shared) = (context.resource::<SessionSandbox>(""), self.shared.clone());
        let open = || {
            blocking(move || {
                let opened = Sandbox::open(&shared.boundary, shared.limits, shared.surveys.clone());
                opened.map(Arc::new).map_err(|error| cannot_set_up(&error))
            })
        };
        let sandbox = session.sandbox.get_or_try_init(open).await?.clone();
        let mut command = self.settings.shell_command();
        let shell = command.get_program().to_owned();
        command
            .arg(if args.background { IN_BACKGROUND } else { IN_FOREGROUND })
            .arg(shell)
            .args([&args.command, LEFT_RUNNING]);
        let may_write =
            place == Place::Inside && context.settings().approval_mode != ApprovalMode::RejectAll;
        let is_allowed_beyond_undo = session.beyond_undo().contains(&args.command);
        let recorder =
            context.run().service::<Recorder>().filter(|_| may_write && !is_allowed_beyond_undo);
        let mut permissions = Permissions {
            may_write,
            trace: None,
            settings: context.settings().clone(),
            passed_variables: self.shared.passed_variables.clone(),
            names_git: args.command.contains("git"),
        };
        let (step, is_in_background) = (context.step_id().number(), args.background);
        blocking(move || {
            shortage::ensure_room()?;
            let trace = recorder.map(|recorder| recorder.trace(step, is_in_background)).transpose();
            permissions.trace = trace.map_err(|why| {
                shortage::failure(&why, format!(
                    "the command was not run, since its changes could not be undone: {why}; send it again, and the user is asked"
                ))
            })?;
            let guard = sandbox.confine(&mut command, permissions);
            let guard = guard.map_err(|error| cannot_set_up(&error))?;
            Ok((command.into(), guard))
        })
        .await
    }

    /// The review of a command that is to run outside the sandbox.
    fn review_outside(&self, args: &Args, line: &Line) -> Review {
        let obstacle = self.shared.obstacle.get().and_then(Option::as_ref);
        let warning = obstacle.filter(|_| !self.shared.has_warned.swap(true, Ordering::Relaxed));
        let review = Review::new(true)
            .with_warning(
                warning.map(|why| format!("there is no sandbox, so every command asks: {why}")),
            )
            .with_description(format!("outside the sandbox: {}", args.description()));
        let review = if line.is_bare_launcher() { review.once_only() } else { review };
        if self.has_plain_shell && !args.unsandboxed {
            review
        } else {
            review.under_rules_for(UNSANDBOXED_RULE)
        }
    }

    async fn review_command(
        &self,
        args: &Value,
        run: Option<&ToolsetContext>,
    ) -> Result<Review, ToolError> {
        let args = Args::deserialize(args)?;
        let (line, place) = self.plan(&args).await?;
        let review = match (place, run) {
            (Place::ReadOnly, _) => Review::new(false).read_only(),
            (Place::Inside, Some(run)) => review_inside(&args, run).await?.stays_in_folder(),
            (Place::Inside, None) => Review::new(false).stays_in_folder(),
            (Place::Outside, _) => {
                args.check_is_not_masked()?;
                self.review_outside(&args, &line)
            }
        };
        Ok(review.with_subject(line.subject(&args.command, false)))
    }
}

fn cannot_set_up(error: &std::io::Error) -> ToolError {
    shortage::failure(error, format!("cannot set up the sandbox: {error}"))
}

/// A command in the sandbox runs without a question only because it can be undone.
async fn review_inside(args: &Args, run: &ToolsetContext) -> Result<Review, ToolError> {
    let may_write = run.settings().approval_mode != ApprovalMode::RejectAll;
    let Some(recorder) = run.service::<Recorder>().filter(|_| may_write) else {
        return Ok(Review::new(false));
    };
    let session = run.resource::<SessionSandbox>("");
    let Err(why) = blocking(move || Ok(recorder.prepare())).await? else {
        // In an earlier turn of the chat, there may have been no room.
        session.beyond_undo().remove(&args.command);
        return Ok(Review::new(false));
    };
    shortage::check(&why)?;
    session.beyond_undo().insert(args.command.clone());
    // A rule for `shell` was written for commands that can be undone.
    let review = Review::new(true).under_rules_for(UNSANDBOXED_RULE);
    Ok(review
        .with_warning(Some(format!(
            "the working folder cannot be copied for an undo, so the command asks: {why}"
        )))
        .with_description(format!("with no undo: {}", args.description())))
}

#[async_trait]
impl Tool for SandboxedShell {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        self.review_command(args, None).await
    }

    async fn review_in(&self, args: &Value, run: &ToolsetContext) -> Result<Review, ToolError> {
        self.review_command(args, Some(run)).await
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
        let hidden = match &guard {
            Some(guard) => guard.credentials().clone(),
            None => self.settings.hidden_when_unconfined(&context).await?,
        };
        if args.background {
            let (text, time_limit) =
                (&args.command, args.timeout.map(|_| args.time_limit(DEFAULT_SECONDS)));
            return Launch { text, command, guard, hidden, time_limit, has_job_tools: true }
                .start(&context)
                .await;
        }
        let run = context.run();
        let sights = Sights::of(&run);
        sights.note_files_in(&args.command, &self.settings.folder, &run).await;
        let current_files = sights.current_files();
        let mut ended =
            run_to_its_end(command, args.time_limit(DEFAULT_SECONDS), &hidden, &context).await?;
        if let Some(guard) = guard {
            let aftermath = blocking(|| Ok(guard.finish())).await?;
            if let Some(explanation) = explanation(&ended, &aftermath) {
                ended.note(&explanation);
            }
            for warning in &aftermath.warnings {
                ended.note(&format!("Note: {warning}."));
                context.warn(warning).await;
            }
            let root = self.shared.boundary.working_folder();
            for file in current_files {
                if file.strip_prefix(&root).is_ok_and(|path| aftermath.touched.covers(path)) {
                    sights.changed_by_own_command(&file, &run).await;
                }
            }
        }
        // Prose would only store the streams a second time.
        if !context.is_for_a_model() && ended.exit_code.is_some() {
            return Ok(ended.into_output());
        }
        let prose = ended.to_prose();
        Ok(ended.into_output().with_prose(prose))
    }
}
