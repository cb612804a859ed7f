//! `llm-do run`.

use llm_do_project::{
    CancelHandle, EventCallback, Outcome, Project, RunRequest, Runtime, events::RunError,
};

use crate::{
    args::{Control, RunArgs},
    ask::Person,
    commands::fail,
    control::Program,
    display::{Reader, SharedDisplay, in_ci},
    exit::Exit,
    input, logging, signals,
};

/// Agents mostly wait, and a second thread would only pass each delta back and forth. The main
/// thread writes the output.
const WORKER_THREADS: usize = 1;

pub(crate) fn run(args: RunArgs) -> Exit {
    if let Err(message) = logging::start(&args.output) {
        return fail(Exit::Usage, &message);
    }
    let threads = match tokio::runtime::Builder::new_multi_thread()
        .worker_threads(WORKER_THREADS)
        .enable_all()
        .build()
    {
        Ok(threads) => threads,
        Err(error) => return fail(Exit::Failed, &format!("cannot start: {error}")),
    };
    let outcome = threads.block_on(run_to_outcome(&args));
    // A thread may be blocked on stdin for ever.
    threads.shutdown_background();
    match &outcome {
        // The one failure that the display cannot be trusted to have shown.
        Outcome::Failed(RunError::Callback(message)) => fail(Exit::Failed, message),
        outcome => outcome.into(),
    }
}

async fn run_to_outcome(args: &RunArgs) -> Outcome {
    let cancel = CancelHandle::new();
    let mut reader = Reader::new(&args.output, cancel.clone());
    let prepared = tokio::select! {
        biased;
        prepared = prepare(args, &cancel, reader.on_terminal()) => prepared.map_err(Outcome::Failed),
        reason = cancel.cancelled() => Err(Outcome::Cancelled(reason)),
    };
    match prepared {
        Ok((project, request)) => project.runtime().run(request.with_cancel(cancel), reader).await,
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
    args: &RunArgs,
    cancel: &CancelHandle,
    display: Option<SharedDisplay>,
) -> Result<(Project, RunRequest), RunError> {
    signals::watch(cancel)
        .map_err(|error| RunError::Internal(format!("cannot watch for signals: {error}")))?;
    let settings = args.settings.clone();
    let project = args.target.project().settings(move |run| settings.apply(run));
    let project = match args.input.control {
        Some(Control::Stdin) => {
            let listening = Program::listen(cancel.clone());
            project.approver(
                listening
                    .map_err(|error| RunError::Internal(format!("cannot read stdin: {error}")))?,
            )
        }
        // A CI system may lend its jobs a terminal, but nobody sits at it.
        None if args.output.headless || in_ci() => project,
        None => project.approver(Person::new(display)),
    };
    let project = project.load().map_err(|error| RunError::InvalidProject(error.to_string()))?;
    let request = input::gather(&args.input, &project).await.map_err(RunError::InvalidInput)?;
    Ok((project, request))
}
