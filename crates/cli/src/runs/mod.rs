//! `llm-do runs`.

mod answer;
pub(crate) mod changes;
mod export;
mod list;
mod replay;
mod show;

use llm_do_host::{Answer, HostError, Runs};
use llm_do_host::{RunChanges, worktree::Direction};
use llm_do_project::{
    CancelHandle,
    events::RunId,
    journal::{Filter, RunInfo, Status},
};
use llm_do_ui_display::short_id;

use crate::{
    args::RunsCommand,
    exit::Exit,
    output::{fail, print},
    signals::with_signals,
    store::{self, find},
};

pub(crate) type Error = Box<dyn std::error::Error + Send + Sync>;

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

async fn dispatch(command: RunsCommand, cancel: CancelHandle) -> Result<Exit, Error> {
    let runs = &store::runs().await?;
    match command {
        RunsCommand::List(args) => list::list(runs, args).await,
        RunsCommand::Approve { answer, args } => {
            answer::answer(runs, *args, Answer::Approve, answer, cancel).await
        }
        RunsCommand::Deny { reason, args } => {
            answer::answer(runs, *args, Answer::Deny(reason), None, cancel).await
        }
        RunsCommand::Cancel { run }
            if store::shared().is_some()
                && let Some(done) = crate::fleet::cancel(&run).await? =>
        {
            Ok(print(&done))
        }
        RunsCommand::Cancel { run } => cancel_run(runs, &find(runs, &run).await?).await,
        RunsCommand::Show { run, html, all } => {
            show::show(runs, &find(runs, &run).await?, html.as_deref(), all).await
        }
        RunsCommand::Replay(args) => replay::replay(runs, &args, cancel).await,
        RunsCommand::Diff { run, name_only } => {
            changes::print_diff(&RunChanges::of(runs, &find(runs, &run).await?).await?, name_only)
        }
        RunsCommand::Undo { run, all } => {
            changes::restore(runs, &find(runs, &run).await?, Direction::Undo, all).await
        }
        RunsCommand::Redo { run, all } => {
            changes::restore(runs, &find(runs, &run).await?, Direction::Redo, all).await
        }
        RunsCommand::Export { run, script, case, otlp } => {
            export::export(runs, &find(runs, &run).await?, script.as_deref(), case.as_deref(), otlp)
                .await
        }
        RunsCommand::Rm { runs: names } => {
            let mut found = Vec::new();
            for name in &names {
                found.push(find(runs, name).await?);
            }
            remove(runs, &found).await
        }
        RunsCommand::Prune { older_than, keep, dry_run } => {
            let all = runs.log().list(&Filter::default()).await?.runs;
            let is_due = |run: &RunInfo| {
                run.status != Status::Running
                    && older_than.is_none_or(|limit| list::age(run) >= limit)
            };
            let due: Vec<_> = all.into_iter().skip(keep.unwrap_or(0)).filter(is_due).collect();
            if dry_run {
                return Ok(list::print_table(&due));
            }
            store::batches().inspect(|state| llm_do_batch::prune(state));
            if let Some((evals, age)) = store::evals().zip(older_than) {
                evals.prune(age);
            }
            remove(runs, &due.into_iter().map(|run| run.header.run_id).collect::<Vec<_>>()).await
        }
    }
}

async fn cancel_run(runs: &Runs, run: &RunId) -> Result<Exit, Error> {
    let info = runs.log().info(run).await?;
    if info.status != Status::Running {
        let hint = if info.waits_for_approval() {
            "; `llm-do runs deny` answers it, and `llm-do runs rm` removes it"
        } else {
            ""
        };
        return Err(format!(
            "{}: its status is {}{hint}",
            HostError::NotRunning(run.clone()),
            info.status
        )
        .into());
    }
    runs.cancel(run).await?;
    Ok(print(&match runs.log().info(run).await?.status {
        Status::Cancelled => format!("cancelled {}", short_id(run)),
        status => format!("{} ended first: its status is {status}", short_id(run)),
    }))
}

async fn remove(runs: &Runs, to_remove: &[RunId]) -> Result<Exit, Error> {
    let kept = runs.log().remove(to_remove).await?;
    let count =
        format!("removed {} run{}", to_remove.len(), if to_remove.len() == 1 { "" } else { "s" });
    let note = match &kept[..] {
        [] => String::new(),
        [only] => {
            format!("; the journal of {} stays for as long as a later run needs it", short_id(only))
        }
        _ => format!("; the journals of {} stay for as long as later runs need them", kept.len()),
    };
    Ok(print(&(count + &note)))
}
