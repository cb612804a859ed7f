//! `llm-do run` and `llm-do resume`.

use llm_do_project::{
    CancelHandle, Checkpoint, EventCallback, Outcome, Project, ProjectBuilder, RunRequest, Runtime,
    events::RunError, journal::Claim,
};

use crate::{
    args::{Control, RunFlags},
    ask::Person,
    commands::fail,
    control::Program,
    display::{OUTPUT_FAILED, Reader, SharedDisplay, in_ci},
    exit::Exit,
    input,
    journal::Journal,
    logging, resume, signals,
};

/// Agents mostly wait, and a second thread would only pass each delta back and forth. The main
/// thread writes the output.
const WORKER_THREADS: usize = 1;

/// What a run begins from.
pub(crate) enum Start {
    Project(std::path::PathBuf),
    /// An id, the start of one, or `last`.
    StoredRun(String),
}

/// A run that is ready to begin.
struct Ready {
    project: Project,
    request: RunRequest,
    journal: Option<Journal>,
}

/// A stored run that is being carried on.
pub(crate) struct Earlier {
    pub(crate) checkpoint: Checkpoint,
    pub(crate) claim: Claim,
    pub(crate) warnings: Vec<String>,
}

/// Does `work` on this thread, with Ctrl-C and the like wired to the handle that it is given.
pub(crate) fn with_signals(work: impl AsyncFnOnce(CancelHandle) -> Exit) -> Exit {
    let mut threads = tokio::runtime::Builder::new_multi_thread();
    let threads = match threads.worker_threads(WORKER_THREADS).enable_all().build() {
        Ok(threads) => threads,
        Err(error) => return fail(Exit::Failed, &format!("cannot start: {error}")),
    };
    let exit = threads.block_on(async {
        let cancel = CancelHandle::new();
        match signals::watch(&cancel) {
            Ok(()) => work(cancel).await,
            Err(error) => fail(Exit::Failed, &format!("cannot watch for signals: {error}")),
        }
    });
    // A thread may be blocked on stdin for ever.
    threads.shutdown_background();
    exit
}

pub(crate) fn run(start: Start, flags: RunFlags) -> Exit {
    if let Err(message) = logging::start(&flags.output) {
        return fail(Exit::Usage, &message);
    }
    with_signals(async |cancel| match run_to_outcome(start, flags, cancel).await {
        // The one failure that the display cannot be trusted to have shown.
        Outcome::Failed(RunError::Callback(message)) if message.starts_with(OUTPUT_FAILED) => {
            fail(Exit::Failed, &message)
        }
        outcome => (&outcome).into(),
    })
}

async fn run_to_outcome(start: Start, flags: RunFlags, cancel: CancelHandle) -> Outcome {
    let mut reader = Reader::new(&flags.output, cancel.clone());
    let prepared = tokio::select! {
        biased;
        prepared = prepare(start, flags, &cancel, reader.on_terminal()) => prepared.map_err(Outcome::Failed),
        reason = cancel.cancelled() => Err(Outcome::Cancelled(reason)),
    };
    match prepared {
        Ok(Ready { project, request, journal }) => {
            project.runtime().run(request.with_cancel(cancel), (journal, reader)).await
        }
        Err(outcome) => {
            for event in Runtime::unstarted_run(outcome.clone()) {
                // The exit code tells of the outcome even if this cannot.
                let _ = reader.on_event(&event).await;
            }
            outcome
        }
    }
}

async fn prepare(
    start: Start,
    mut flags: RunFlags,
    cancel: &CancelHandle,
    display: Option<SharedDisplay>,
) -> Result<Ready, RunError> {
    let (path, earlier) = match start {
        Start::Project(path) => (path, None),
        Start::StoredRun(name) => {
            let earlier = resume::take_up(&name, &mut flags).map_err(RunError::InvalidInput)?;
            (earlier.claim.header().origin.project.clone().into(), Some(earlier))
        }
    };
    let project = with_approver(flags.project(&path), &flags, cancel, display)?;
    let project = project.load().map_err(|error| RunError::InvalidProject(error.to_string()))?;
    let request = match earlier {
        Some(_) if !flags.input.is_given() => RunRequest::resuming(Checkpoint::default()),
        _ => input::gather(&flags.input, &project).await.map_err(RunError::InvalidInput)?,
    };
    let (request, claim) = match earlier {
        Some(Earlier { checkpoint, claim, mut warnings }) => {
            warnings.extend(resume::changes(&project, &claim));
            (
                warnings.into_iter().fold(request.after(checkpoint), RunRequest::with_warning),
                Some(claim),
            )
        }
        None => (request, None),
    };
    let journal = Journal::open(&project, &flags, claim).map_err(RunError::Callback)?;
    Ok(Ready { project, request, journal })
}

fn with_approver(
    project: ProjectBuilder,
    flags: &RunFlags,
    cancel: &CancelHandle,
    display: Option<SharedDisplay>,
) -> Result<ProjectBuilder, RunError> {
    Ok(match flags.input.control {
        Some(Control::Stdin) => project.approver(
            Program::listen(cancel.clone())
                .map_err(|error| RunError::Internal(format!("cannot read stdin: {error}")))?,
        ),
        // A CI system may lend its jobs a terminal, but nobody sits at it.
        None if flags.output.headless || in_ci() => project,
        None => project.approver(Person::new(display)),
    })
}
