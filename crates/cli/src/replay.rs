//! `llm-do runs replay`: a journal, through the adapter and the displays of a live run.

use std::time::Duration;

use llm_do_project::{
    CancelHandle, EventCallback, events::EventKind, journal, runtime::CallbackError,
};
use tokio::time::{Instant, sleep};

use crate::{
    args::ReplayArgs,
    commands::{fail, tell},
    display::{Display, Reader},
    exit::Exit,
    run::with_signals,
};

const FOLLOW_EVERY: Duration = Duration::from_millis(50);

pub(crate) fn replay(mut journal: journal::Reader, args: &ReplayArgs) -> Exit {
    with_signals(async |cancel, _| {
        let screen = Display::new(&args.output, |options| options.offers_resume = true);
        let mut display = screen.next_reader(cancel.clone()).await;
        let played = tokio::select! {
            played = play(&mut journal, &mut display, args, &cancel) => played,
            _ = cancel.cancelled() => Ok(false),
        };
        let closed = display.close().await;

        match (cancel.reason(), played.and_then(|has_ended| closed.map(|()| has_ended))) {
            (Some(reason), _) => return reason.into(),
            (None, Err(error)) => return fail(Exit::Failed, &error.to_string()),
            (None, Ok(true)) => {}
            (None, Ok(false)) if journal.is_alive() => {
                tell("the run is still going; --follow watches it")
            }
            (None, Ok(false)) => tell("the run was interrupted here"),
        }
        Exit::Success
    })
}

/// Says whether it came to the run's last event.
async fn play(
    journal: &mut journal::Reader,
    display: &mut Reader,
    args: &ReplayArgs,
    cancel: &CancelHandle,
) -> Result<bool, CallbackError> {
    let (began, first_ms) = (Instant::now(), journal.header().started_at_ms);
    loop {
        let more_may_come = args.follow && journal.is_alive();
        for event in journal.by_ref().take_while(|_| cancel.reason().is_none()) {
            let event = event?;
            if let Some(speed) = args.speed {
                let seconds = event.timestamp_ms.saturating_sub(first_ms) as f64 / 1000.0 / speed;
                let due = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
                if let Some(wait) = due.checked_sub(began.elapsed()) {
                    display.flush().await?;
                    sleep(wait).await;
                }
            }
            display.on_event(&event).await?;
            if matches!(event.kind, EventKind::RunFinished { .. }) {
                return Ok(true);
            }
        }
        if !more_may_come {
            return Ok(false);
        }
        display.flush().await?;
        sleep(FOLLOW_EVERY).await;
    }
}
