//! One run: `llm-do run`, `llm-do resume`, and the resume that follows an answer.

use llm_do_host::{Host, RunSpec};
use llm_do_project::{CancelHandle, EventCallback, Outcome, Runtime, events::RunError};

use crate::{
    approvers::CommandApprover,
    args::RunFlags,
    display::{Display, OUTPUT_FAILED},
    exit::Exit,
    input,
    output::fail,
    plan::{Plan, Start},
};

pub(crate) async fn run(start: Start, flags: &RunFlags, cancel: CancelHandle) -> Exit {
    let display = Display::new(&flags.output, |options| options.offers_resume = !flags.no_journal);
    let begin = async {
        let approver = CommandApprover::new(flags, display.on_terminal(), &cancel)
            .map_err(RunError::Internal)?;
        let (host, mut spec) = prepare(start, flags, &approver).await?;
        spec.cancel = Some(cancel.clone());
        let reader = display.next_reader(cancel.clone()).await.keeping_to_the_timeout();
        let (handle, run) = host
            .start(spec, reader)
            .await
            .map_err(|error| RunError::InvalidInput(error.to_string()))?;
        approver.set_run(handle.id());
        Ok(run)
    };
    let begun = tokio::select! {
        biased;
        begun = begin => begun.map_err(Outcome::Failed),
        reason = cancel.cancelled() => Err(Outcome::Cancelled(reason)),
    };
    let outcome = match begun {
        Ok(run) => display.ticking(run).await,
        Err(outcome) => {
            let mut reader = display.next_reader(cancel).await;
            for event in Runtime::unstarted_run(outcome.clone()) {
                // The exit code tells of the outcome even if this cannot.
                let _ = reader.on_event(&event).await;
            }
            outcome
        }
    };
    match outcome {
        // The one failure that the display cannot be trusted to have shown.
        Outcome::Failed(RunError::Callback(message)) if message.starts_with(OUTPUT_FAILED) => {
            fail(Exit::Failed, &message)
        }
        outcome => (&outcome).into(),
    }
}

async fn prepare(
    start: Start,
    flags: &RunFlags,
    approver: &CommandApprover,
) -> Result<(Host, RunSpec), RunError> {
    let mut plan = Plan::new(start, flags).await.map_err(RunError::InvalidInput)?;
    let project = plan.project(approver);
    // On a thread, so that Ctrl-C need not wait for Python's imports.
    let project =
        tokio::task::spawn_blocking(move || project.load().map_err(|error| error.to_string()));
    let project = project.await.map_err(|error| RunError::Internal(error.to_string()))?;
    let project = project.map_err(RunError::InvalidProject)?;
    if plan.earlier.is_none() || flags.input.is_given() {
        input::gather(&flags.input, &project, &mut plan.spec)
            .await
            .map_err(RunError::InvalidInput)?;
    }
    Ok((plan.host(project).map_err(RunError::Callback)?, plan.spec))
}
