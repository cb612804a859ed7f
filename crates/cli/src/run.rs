//! One run: `llm-do run`, `llm-do resume`, and the resume that follows an answer.

use llm_do_host::{Host, RunSpec};
use llm_do_project::{
    CancelHandle, EventCallback, Outcome, Runtime, RuntimeEvent, events::RunError,
};

use crate::{
    approvers::CommandApprover,
    args::{DisplayChoice, RunFlags},
    display::{Display, OUTPUT_FAILED},
    exit::Exit,
    input,
    output::{fail, tell},
    plan::{Plan, Start},
    steering::Steering,
    ui::RunPage,
};

pub(crate) async fn run(start: Start, flags: &RunFlags, cancel: CancelHandle) -> Exit {
    let display = Display::new(&flags.output, |options| options.offers_resume = !flags.no_journal);
    let begin = async {
        let approver = CommandApprover::new(flags, display.on_terminal(), &cancel)
            .map_err(RunError::Internal)?;
        let (host, mut spec) = prepare(start, flags, &approver).await?;
        spec.cancel = Some(cancel.clone());
        let reader = display.next_reader(cancel.clone()).await.keeping_to_the_timeout();
        let steer = spec.steering.insert(approver.steering.clone()).clone();
        let steering = Steering::listen(
            flags,
            reader.typing_line.clone(),
            host.attachments(&spec),
            steer,
            cancel.clone(),
        );
        approver.add_kept_rules(host.project(), &mut spec);
        let (unread, answers) = (steering.unread.clone(), approver.clone());
        let observe = move |event: &RuntimeEvent| {
            unread.observe(event);
            answers.observe(event);
        };
        let (handle, run) = host
            .start(spec, (observe, reader))
            .await
            .map_err(|error| RunError::InvalidInput(error.to_string()))?;
        approver.set_run(handle.id(), &cancel);
        let page = match flags.output.display {
            DisplayChoice::Web => {
                Some(RunPage::open(&host, handle.id()).await.map_err(RunError::InvalidInput)?)
            }
            _ => None,
        };
        Ok((run, steering, host, page))
    };
    let begun = tokio::select! {
        biased;
        begun = begin => begun.map_err(Outcome::Failed),
        reason = cancel.cancelled() => Err(Outcome::Cancelled(reason)),
    };
    let outcome = match begun {
        Ok((run, steering, host, page)) => {
            let outcome = display.ticking(run).await;
            host.project().close().await;
            let unsent = steering.finish();
            if !unsent.trim().is_empty() {
                tell(&format!("the model has not been sent this: {unsent}"));
            }
            if let Some(page) = page {
                page.close(&cancel).await;
            }
            outcome
        }
        Err(outcome) => {
            let mut reader = display.next_reader(cancel).await;
            for event in Runtime::unstarted_run(outcome.clone()) {
                // Ignore a write error: the exit code still reports the outcome.
                let _ = reader.on_event(&event).await;
            }
            outcome
        }
    };
    match outcome {
        // Print this failure here, since the display itself is what failed.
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
        input::gather(&flags.input, &(&project).into(), &mut plan.spec)
            .await
            .map_err(RunError::InvalidInput)?;
    }
    Ok((plan.host(project).map_err(RunError::Callback)?, plan.spec))
}
