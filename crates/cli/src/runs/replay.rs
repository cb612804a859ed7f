//! `llm-do runs replay`: a journal, through the adapter and the displays of a live run.

use std::time::Duration;

use llm_do_host::{Events, Runs};
use llm_do_project::{CancelHandle, EventCallback, events::EventKind, runtime::CallbackError};
use tokio::time::{Instant, sleep};

use super::error::RunsError;
use crate::{
    args::ReplayArgs,
    display::{Display, Reader},
    exit::Exit,
    output::{fail, tell},
};

pub(super) async fn replay(
    runs: &Runs,
    args: &ReplayArgs,
    cancel: CancelHandle,
) -> Result<Exit, RunsError> {
    let run = runs.find(&args.run).await?;
    let mut events = if args.follow { runs.watch(&run, 0).await? } else { runs.read(&run).await? };
    let screen = Display::new(&args.output, |options| options.offers_resume = true);
    let mut display = screen.next_reader(cancel.clone()).await;
    let played = tokio::select! {
        played = play(&mut events, &mut display, args.speed) => played,
        _ = cancel.cancelled() => Ok(false),
    };
    let closed = display.close().await;

    match (cancel.reason(), played.and_then(|has_ended| closed.map(|()| has_ended))) {
        (Some(reason), _) => return Ok(reason.into()),
        (None, Err(error)) => return Ok(fail(Exit::Failed, &error.to_string())),
        (None, Ok(true)) => {}
        (None, Ok(false)) if events.is_alive() => {
            tell("the run is still going; --follow watches it");
        }
        (None, Ok(false)) => tell("the run was interrupted here"),
    }
    Ok(Exit::Success)
}

/// Replays the events. Returns whether it reached the run's last event.
async fn play(
    events: &mut Events,
    display: &mut Reader,
    speed: Option<f64>,
) -> Result<bool, CallbackError> {
    let began = Instant::now();
    let first_ms = events.header().started_at_ms;
    while let Some(batch) = events.next_batch().await? {
        for event in batch {
            if let Some(speed) = speed {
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
        display.flush().await?;
    }
    Ok(false)
}
