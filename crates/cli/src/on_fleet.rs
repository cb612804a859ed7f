//! One run on a fleet: `llm-do run --fleet`, and `llm-do resume` of such a run.

use std::{path::PathBuf, sync::Arc};

use llm_do_host::{Approvals, FLEET_MARK, Remote, RunSpec, follow_remote};
use llm_do_project::{
    CancelHandle, EventCallback, Outcome, Runtime, RuntimeEvent,
    events::{EventKind, RunError, RunId},
    journal::{Origin, RunInfo, Status},
    runtime::{Approver, CallbackError},
};
use llm_do_ui_display::short_id;

use crate::{
    approvers::CommandApprover,
    args::{ResumeArgs, RunFlags},
    display::{Display, Reader},
    exit::Exit,
    fleet::{self, Mode},
    input::{self, InputRules},
    output::{fail, print, tell},
    plan::Start,
    store,
};

/// What is sent to the fleet: the project's origin, the folder that its paths are relative to, and
/// the run.
type Submission = (Origin, PathBuf, RunSpec);

/// Whether the run goes to a fleet. A fleet's run is resumed there, with or without the flag.
pub(crate) async fn is_wanted(start: &Start, flags: &RunFlags) -> bool {
    let Start::Resume(args) = start else { return flags.fleet.fleet };
    if flags.fleet.fleet || store::shared().is_none() {
        return flags.fleet.fleet;
    }
    match find(&args.run).await {
        Ok(Found::Run(run)) => run.header.origin.extra.contains_key(FLEET_MARK),
        found => found.is_ok(),
    }
}

pub(crate) enum Found {
    Run(Box<RunInfo>),
    /// A task that no worker has begun.
    Unbegun(RunId),
}

pub(crate) async fn find(name: &str) -> Result<Found, String> {
    let runs = store::runs().await?;
    match store::find(&runs, name).await {
        Ok(run) => Ok(Found::Run(
            runs.latest(&run, |_| true).await.map_err(|error| error.to_string())?.into(),
        )),
        Err(error) => fleet::find_unbegun(name).await.map(Found::Unbegun).ok_or(error),
    }
}

pub(crate) async fn run(start: Start, flags: &RunFlags, cancel: CancelHandle) -> Exit {
    let display = Display::new(&flags.output, |options| options.offers_resume = true);
    let approver = match CommandApprover::new(flags, display.on_terminal(), &cancel) {
        Ok(approver) => approver,
        Err(message) => return fail(Exit::Failed, &message),
    };
    let begin = async {
        let mode = if flags.fleet.detach { Mode::Detach } else { Mode::Live };
        let remote = fleet::connect(mode).await.map_err(RunError::InvalidInput)?;
        let (origin, root, mut spec) = prepare(start, flags, &*remote, &approver).await?;
        spec.cancel = Some(cancel.clone());
        let started = remote.start(origin, &root, Some(Arc::new(approver.clone())), spec).await;
        started.map_err(|error| RunError::InvalidInput(error.to_string()))
    };
    let begun = tokio::select! {
        biased;
        begun = begin => begun.map_err(Outcome::Failed),
        reason = cancel.cancelled() => Err(Outcome::Cancelled(reason)),
    };
    let mut shown =
        EachRun { display: &display, approver: &approver, cancel: cancel.clone(), reader: None };
    let (id, run) = match begun {
        Ok(begun) => begun,
        Err(outcome) => {
            for event in Runtime::unstarted_run(outcome.clone()) {
                // Ignore a write error: the exit code still reports the outcome.
                let _ = shown.on_event(&event).await;
            }
            return (&outcome).into();
        }
    };
    match display.ticking(follow_remote(run, cancel, shown)).await {
        Outcome::Paused if flags.fleet.detach => {
            tell(&format!(
                "the run goes on without this command; `llm-do resume {}` attaches to it",
                short_id(&id)
            ));
            print(id.as_str())
        }
        outcome @ Outcome::Failed(_) if !flags.output.quiet => {
            tell(
                "`llm-do resume` alone shows a fleet's failed run again; with --fleet or another flag, a worker retries it",
            );
            (&outcome).into()
        }
        outcome => (&outcome).into(),
    }
}

async fn prepare(
    start: Start,
    flags: &RunFlags,
    remote: &dyn Remote,
    approver: &CommandApprover,
) -> Result<Submission, RunError> {
    let mut spec = RunSpec::default().with_approvals(if flags.wait_for_approval {
        Approvals::Wait
    } else {
        Approvals::Ask
    });
    (spec.overrides, spec.reset_overrides) = (flags.settings.to_overrides(), true);
    let path = match start {
        Start::Project(path) => path,
        Start::Resume(args) => return prepare_resume(&args, flags, remote, approver, spec).await.map_err(RunError::InvalidInput),
        _ => return Err(RunError::InvalidInput("the built-in agent works on this machine's files, so it cannot run on a fleet; name a project".into())),
    };
    let overrides = spec.overrides.clone();
    let builder = flags
        .choice
        .project(&path)
        .runs_elsewhere()
        .settings(move |settings| overrides.apply(settings));
    let loaded =
        tokio::task::spawn_blocking(move || builder.load().map_err(|error| error.to_string()))
            .await;
    let project = loaded
        .map_err(|error| RunError::Internal(error.to_string()))?
        .map_err(RunError::InvalidProject)?;
    input::gather(&flags.input, &(&project).into(), &mut spec)
        .await
        .map_err(RunError::InvalidInput)?;
    approver.add_kept_rules(&project, &mut spec);
    Ok((project.origin().clone(), project.root().into(), spec))
}

/// Prepares to resume a fleet's run. No local copy of the project is needed, since the earlier run
/// records which one the workers must have.
async fn prepare_resume(
    args: &ResumeArgs,
    flags: &RunFlags,
    remote: &dyn Remote,
    approver: &CommandApprover,
    mut spec: RunSpec,
) -> Result<Submission, String> {
    let (found, has_input) = (find(&args.run).await?, flags.input.is_given());
    let (id, earlier) = match found {
        Found::Unbegun(id) => (id, None),
        Found::Run(run) => (run.header.run_id.clone(), Some(run)),
    };
    let is_unfinished = remote.is_unfinished(&id).await.map_err(|error| error.to_string())?;
    // Retry a failed task only if a flag asks for it. Attaching must give the same result whether
    // the task failed a moment ago or is about to.
    let asks_again = flags.fleet.fleet
        || args.reset_flags
        || args.project.is_some()
        || flags.choice.model.is_some()
        || spec.overrides != Default::default();
    let goes_on = |run: &RunInfo| {
        has_input
            || (run.status == Status::Error && run.waits_for_approval() && approver.is_available())
            || run.status == Status::Cancelled
            || (asks_again && run.status != Status::Completed)
    };
    let Some(earlier) = earlier.filter(|run| !is_unfinished && goes_on(run)) else {
        if has_input {
            return Err(format!(
                "the run {} has not ended; `llm-do resume {0}` with no prompt waits for it",
                short_id(&id)
            ));
        }
        spec.attaches_to = Some(id);
        return Ok((Origin::default(), PathBuf::new(), spec));
    };
    if !args.reset_flags {
        spec.overrides.inherit(&earlier.header, !has_input).map_err(|error| error.to_string())?;
    }
    let mut origin = earlier.header.origin;
    origin.model = flags.choice.model.clone().or(origin.model);
    if let Some(path) = &args.project {
        let project = flags
            .choice
            .project(path)
            .runs_elsewhere()
            .load()
            .map_err(|error| error.to_string())?;
        origin.files.clone_from(&project.origin().files);
    }
    if has_input {
        let rules = InputRules {
            allows_cli_input: true,
            default_input: None,
            root: ".".as_ref(),
            is_coder: false,
        };
        input::gather(&flags.input, &rules, &mut spec).await?;
    }
    Ok((origin, ".".into(), spec.following(&id)))
}

/// Asks a worker to resume `run` with the flags that it had. Returns `run`, whose page links to the
/// new run once that has begun.
pub(crate) async fn resume_detached(run: &RunInfo) -> Result<RunId, String> {
    let (remote, id) = (fleet::connect(Mode::Detach).await?, &run.header.run_id);
    let mut spec = RunSpec::resuming(id);
    if remote.is_unfinished(id).await.map_err(|error| error.to_string())? {
        spec.attaches_to = Some(id.clone());
    }
    let (_, sent) = remote
        .start(run.header.origin.clone(), ".".as_ref(), None, spec)
        .await
        .map_err(|error| error.to_string())?;
    match follow_remote(sent, CancelHandle::new(), |_: &RuntimeEvent| {}).await {
        Outcome::Failed(error) => Err(error.to_string()),
        _ => Ok(id.clone()),
    }
}

/// Gives each of a task's runs a display of its own, as `resume` would on one machine.
struct EachRun<'a> {
    display: &'a Display,
    approver: &'a CommandApprover,
    cancel: CancelHandle,
    reader: Option<Reader>,
}

impl EventCallback for EachRun<'_> {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        self.approver.observe(event);
        if matches!(event.kind, EventKind::RunStarted { .. }) {
            if let Some(earlier) = self.reader.take() {
                earlier.close().await?;
            }
            self.approver.set_run(&event.run_id, &self.cancel);
            self.reader = Some(self.display.next_reader(self.cancel.clone()).await);
        }
        self.reader.on_event(event).await
    }

    async fn flush(&mut self) -> Result<(), CallbackError> {
        self.reader.flush().await
    }
}
