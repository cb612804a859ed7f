//! `llm-do run` and `llm-do resume`.

use std::path::PathBuf;

use llm_do_project::{
    CancelHandle, Checkpoint, EventCallback, Outcome, Project, ProjectBuilder, RunRequest, Runtime,
    events::RunError, journal::Claim,
};

use crate::{
    args::{Control, RunFlags},
    ask::Person,
    chat,
    commands::fail,
    control::Program,
    display::{Display, OUTPUT_FAILED, SharedDisplay},
    exit::Exit,
    input,
    journal::Journal,
    logging, resume,
    signals::{self, Interrupts},
};

/// Agents mostly wait, and a second thread would only pass each delta back and forth. The main
/// thread writes the output.
const WORKER_THREADS: usize = 1;

/// What a run begins from.
pub(crate) enum Start {
    Project(PathBuf),
    /// `name` is an id, the start of one, or `last`.
    StoredRun {
        name: String,
        reset_flags: bool,
    },
}

impl Start {
    /// The project's path, and the stored run if there is one.
    pub(crate) fn open(self, flags: &mut RunFlags) -> Result<(PathBuf, Option<Earlier>), String> {
        Ok(match self {
            Self::Project(path) => (path, None),
            Self::StoredRun { name, reset_flags } => {
                let earlier = resume::take_up(&name, reset_flags, flags)?;
                (earlier.claim.header().origin.project.clone().into(), Some(earlier))
            }
        })
    }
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
pub(crate) fn with_signals(work: impl AsyncFnOnce(CancelHandle, Interrupts) -> Exit) -> Exit {
    let mut threads = tokio::runtime::Builder::new_multi_thread();
    let threads = match threads.worker_threads(WORKER_THREADS).enable_all().build() {
        Ok(threads) => threads,
        Err(error) => return fail(Exit::Failed, &format!("cannot start: {error}")),
    };
    let exit = threads.block_on(async {
        let cancel = CancelHandle::new();
        match signals::watch(&cancel) {
            Ok(interrupts) => work(cancel, interrupts).await,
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
    if flags.input.chat {
        return with_signals(async |cancel, interrupts| {
            chat::chat(start, flags, cancel, interrupts).await
        });
    }
    with_signals(async |cancel, _| match run_to_outcome(start, flags, cancel).await {
        // The one failure that the display cannot be trusted to have shown.
        Outcome::Failed(RunError::Callback(message)) if message.starts_with(OUTPUT_FAILED) => {
            fail(Exit::Failed, &message)
        }
        outcome => (&outcome).into(),
    })
}

async fn run_to_outcome(start: Start, flags: RunFlags, cancel: CancelHandle) -> Outcome {
    let display = Display::new(&flags.output, |options| options.offers_resume = !flags.no_journal);
    let mut reader = display.next_reader(cancel.clone()).await;
    let prepared = tokio::select! {
        biased;
        prepared = prepare(start, flags, &cancel, display.on_terminal()) => prepared.map_err(Outcome::Failed),
        reason = cancel.cancelled() => Err(Outcome::Cancelled(reason)),
    };
    match prepared {
        Ok(Ready { project, request, journal }) => {
            display
                .ticking(project.runtime().run(request.with_cancel(cancel), (journal, reader)))
                .await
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
    let (path, earlier) = start.open(&mut flags).map_err(RunError::InvalidInput)?;
    let project = with_approver(flags.project(&path), &flags, cancel, display)?;
    // On a thread, so that Ctrl-C need not wait for Python's imports.
    let project =
        tokio::task::spawn_blocking(move || project.load().map_err(|error| error.to_string()));
    let project = project.await.map_err(|error| RunError::Internal(error.to_string()))?;
    let project = project.map_err(RunError::InvalidProject)?;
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
        None if flags.output.nobody_is_asked() => project,
        None => project.approver(Person::new(display)),
    })
}
