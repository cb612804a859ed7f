//! One task: `llm-do run`, `resume` and `rerun`, and the resume that follows an answer.

use llm_do_host::{Host, Launch};
use llm_do_project::{
    CancelHandle, EventCallback, Outcome, Runtime, RuntimeEvent,
    events::{EventKind, RunError, RunId},
    runtime::CallbackError,
};
use llm_do_ui_display::short_id;

use crate::{
    approvers::CommandApprover,
    args::{DisplayChoice, RunFlags},
    display::{Display, Reader},
    error::CommandError,
    exit::Exit,
    input,
    output::{fail, print, tell},
    rerun,
    start::{self, Start},
    steering::Steering,
    ui::RunPage,
};

pub(crate) async fn run(start: Start, flags: &RunFlags, cancel: CancelHandle) -> Exit {
    let display = Display::new(&flags.output, |options| options.offers_resume = !flags.no_journal);
    let begin = async {
        let approver = CommandApprover::new(flags, display.on_terminal(), &cancel)
            .map_err(RunError::Internal)?;
        let files = if let Start::Rerun(args) = &start { Some(args.files()) } else { None };
        let (host, mut launch) = prepare(start, flags, &approver).await?;
        if let Some(files) = files {
            let prepared = rerun::prepare_files(&host, &mut launch.spec, files, flags).await;
            prepared.map_err(|error| RunError::InvalidInput(error.to_string()))?;
        }
        launch.spec.cancel = Some(cancel.clone());
        let mut reader = display.next_reader(cancel.clone()).await;
        let mut steering = None;
        if launch.takes_steering() {
            reader = reader.keeping_to_the_timeout();
            let steer = launch.spec.steering.insert(approver.steering.clone()).clone();
            let files = host.attachments(&launch.spec);
            let line = reader.typing_line.clone();
            steering = Some(Steering::listen(flags, line, files, steer, cancel.clone()));
        }
        approver.keep_rules_for(host.project());
        let unread = steering.as_ref().map(|steering| steering.unread.clone());
        let observe = unread.map(|unread| move |event: &RuntimeEvent| unread.observe(event));
        let shown = EachRun {
            display: &display,
            approver: approver.clone(),
            cancel: cancel.clone(),
            reader,
            is_first: true,
        };
        let advice = launch.advice_after_failure();
        let started = launch.start(&host, (observe, shown)).await;
        let (handle, run) = started.map_err(|error| RunError::InvalidInput(error.to_string()))?;
        approver.set_run(handle.id(), &cancel);
        let page = match flags.output.display {
            DisplayChoice::Web => {
                Some(RunPage::open(&host, handle.id()).await.map_err(RunError::InvalidInput)?)
            }
            _ => None,
        };
        Ok((run, Running { host, id: handle.id().clone(), steering, page, advice }))
    };
    let begun = tokio::select! {
        biased;
        begun = begin => begun.map_err(Outcome::Failed),
        reason = cancel.cancelled() => Err(Outcome::Cancelled(reason)),
    };
    let outcome = match begun {
        Ok((run, running)) => {
            let outcome = display.ticking(run).await;
            if outcome == Outcome::Paused && flags.fleet.detach {
                let id = short_id(&running.id);
                tell(&format!(
                    "the run goes on without this command; `llm-do resume {id}` attaches to it"
                ));
                return print(running.id.as_str());
            }
            running.close(&outcome, flags, &cancel).await;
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
    match &outcome {
        // Print this failure here, since the display itself is what failed.
        Outcome::Failed(RunError::Callback(message)) if display.has_failed() => {
            fail(Exit::Failed, message)
        }
        outcome => outcome.into(),
    }
}

/// `llm-do rerun --dry-run`.
pub(crate) async fn dry_run(start: Start, flags: &RunFlags, cancel: CancelHandle) -> Exit {
    let work = async {
        let approver = CommandApprover::new(flags, None, &cancel).map_err(RunError::Internal)?;
        let (host, launch) = prepare(start, flags, &approver).await?;
        let reported = rerun::dry_run(&host, launch.spec, flags).await;
        reported.map_err(|error| RunError::InvalidInput(error.to_string()))
    };
    tokio::select! {
        done = work => done.unwrap_or_else(|error: RunError| {
            fail((&Outcome::Failed(error.clone())).into(), &error.to_string())
        }),
        reason = cancel.cancelled() => reason.into(),
    }
}

/// What has to be closed or said once the run has ended.
struct Running {
    host: Host,
    id: RunId,
    steering: Option<Steering>,
    page: Option<RunPage>,
    advice: Option<&'static str>,
}

impl Running {
    async fn close(self, outcome: &Outcome, flags: &RunFlags, cancel: &CancelHandle) {
        self.host.project().close().await;
        let unsent = self.steering.map(Steering::finish).unwrap_or_default();
        if !unsent.trim().is_empty() {
            tell(&format!("the model has not been sent this: {unsent}"));
        }
        if let (Outcome::Failed(_), Some(advice), false) =
            (outcome, self.advice, flags.output.quiet)
        {
            tell(advice);
        }
        if let Some(page) = self.page {
            page.close(cancel).await;
        }
    }
}

async fn prepare(
    start: Start,
    flags: &RunFlags,
    approver: &CommandApprover,
) -> Result<(Host, Launch), RunError> {
    let needs_input = !start.is_stored() || flags.input.is_given();
    let launch = start.launch(flags, approver).await.map_err(|error| match error {
        CommandError::WithHint(..) => RunError::Callback(error.to_string()),
        error => RunError::InvalidInput(error.to_string()),
    })?;
    // On a thread, so that Ctrl-C need not wait for Python's imports.
    let loading = tokio::task::spawn_blocking(move || (start::load(&launch), launch));
    let (host, mut launch) =
        loading.await.map_err(|error| RunError::Internal(error.to_string()))?;
    let host = host.map_err(|error| RunError::InvalidProject(error.to_string()))?;
    if needs_input {
        let gathered = input::gather(&flags.input, host.project(), &mut launch.spec).await;
        gathered.map_err(RunError::InvalidInput)?;
    }
    Ok((host, launch))
}

/// Gives each of a task's runs a display of its own. A worker that resumes the task begins a new
/// run, which is shown as `resume` would show it.
struct EachRun<'a> {
    display: &'a Display,
    approver: CommandApprover,
    cancel: CancelHandle,
    reader: Reader,
    is_first: bool,
}

impl EventCallback for EachRun<'_> {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        self.approver.observe(event);
        if matches!(event.kind, EventKind::RunStarted { .. }) {
            self.approver.set_run(&event.run_id, &self.cancel);
            if !std::mem::take(&mut self.is_first) {
                self.reader.close().await?;
                self.reader = self.display.next_reader(self.cancel.clone()).await;
            }
        }
        self.reader.on_event(event).await
    }

    async fn flush(&mut self) -> Result<(), CallbackError> {
        self.reader.flush().await
    }
}
