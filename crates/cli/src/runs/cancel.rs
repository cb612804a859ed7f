//! `llm-do runs cancel`.

use llm_do_batch::DetachedJob;
use llm_do_host::{Cancellation, Runs};
use llm_do_ui_display::short_id;

use super::error::RunsError;
use crate::{exit::Exit, output::print};

pub(super) async fn cancel(runs: &Runs, name: &str) -> Result<Exit, RunsError> {
    if DetachedJob::is_id(name) {
        runs.cancel_job(name).await?;
        return Ok(print(&format!("cancelled {name}; what has not completed is not run again")));
    }
    let task = runs.task(&runs.find(name).await?).await?;
    let run = short_id(task.newest_id());
    Ok(print(&match task.cancel().await? {
        Cancellation::Done => format!("cancelled {run}"),
        Cancellation::Unconfirmed => {
            format!(
                "cancelled {run}; its worker has not confirmed that, and no other will go on with it"
            )
        }
        Cancellation::Repeated => return Err(RunsError::CancelledAlready(run)),
        Cancellation::TooLate => format!("{run} ended first: its status is completed"),
    }))
}
