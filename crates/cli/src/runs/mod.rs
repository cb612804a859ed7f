//! `llm-do runs`.

mod answer;
mod cancel;
pub(crate) mod changes;
pub(crate) mod error;
mod export;
mod list;
mod remove;
mod replay;
mod requests;
mod show;

use llm_do_host::{PruneRule, RunChanges, worktree::Direction};
use llm_do_project::{CancelHandle, runtime::Decision};

use self::error::RunsError;
use crate::{args::RunsCommand, exit::Exit, log, output::fail, signals::with_signals};

pub(crate) fn runs(command: RunsCommand) -> Exit {
    let shows_a_run = matches!(
        command,
        RunsCommand::Approve { .. } | RunsCommand::Deny { .. } | RunsCommand::Replay(_)
    );
    let work = async |cancel| {
        dispatch(command, cancel)
            .await
            .unwrap_or_else(|error| fail(Exit::Usage, &error.to_string()))
    };
    if shows_a_run {
        return with_signals(async |cancel, _| work(cancel).await);
    }
    match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(threads) => threads.block_on(work(CancelHandle::new())),
        Err(error) => fail(Exit::Failed, &format!("cannot start: {error}")),
    }
}

async fn dispatch(command: RunsCommand, cancel: CancelHandle) -> Result<Exit, RunsError> {
    let runs = &log::open().await?;
    match command {
        RunsCommand::List(args) => list::list(runs, args).await,
        RunsCommand::Approve { answer, args } => {
            answer::answer(runs, *args, answer.map_or(Decision::Approve, Decision::Fill), cancel)
                .await
        }
        RunsCommand::Deny { reason, args } => {
            answer::answer(runs, *args, Decision::Deny(reason), cancel).await
        }
        RunsCommand::Cancel { run } => cancel::cancel(runs, &run).await,
        RunsCommand::Show { run, html, all } => {
            show::show(runs, &runs.find(&run).await?, html.as_deref(), all).await
        }
        RunsCommand::Requests(args) => requests::requests(runs, &args).await,
        RunsCommand::Replay(args) => replay::replay(runs, &args, cancel).await,
        RunsCommand::Diff { run, name_only } => {
            changes::print_diff(&RunChanges::of(runs, &runs.find(&run).await?).await?, name_only)
        }
        RunsCommand::Undo { run, all } => {
            changes::restore(runs, &runs.find(&run).await?, Direction::Undo, all).await
        }
        RunsCommand::Redo { run, all } => {
            changes::restore(runs, &runs.find(&run).await?, Direction::Redo, all).await
        }
        RunsCommand::Export { run, script, case, otlp } => {
            export::export(runs, &runs.find(&run).await?, script.as_deref(), case.as_deref(), otlp)
                .await
        }
        RunsCommand::Rm { runs: names } => remove::remove(runs, &names).await,
        RunsCommand::Prune { older_than, keep, dry_run } => {
            remove::prune(runs, PruneRule { older_than, keep: keep.unwrap_or(0) }, dry_run).await
        }
    }
}
