//! What must hold after every step.

use std::collections::BTreeSet;

use llm_do_tests::process::Finished;
use serde_json::Value;

use crate::{
    fault::{Fault, Promise},
    model::Model,
    subject::{Kind, TOKENS_PER_REQUEST},
    world::{Listed, World, tokens_of},
};

pub fn effects(world: &World, model: &Model) -> Result<(), Fault> {
    let mut seen = BTreeSet::new();
    for call in world.effects() {
        Promise::NothingTwice.requires(seen.insert(call), || format!("{call:?} ran twice"))?;
        Promise::NoHolds
            .requires(!model.denied.contains(&call), || format!("{call:?} was denied, and ran"))?;
        let is_in_time =
            model.rows[call.row].cancel.is_none_or(|cancel| call.turn < cancel.calls_begun);
        Promise::CancelHolds
            .requires(is_in_time, || format!("{call:?} ran after its task was cancelled"))?;
    }
    Ok(())
}

/// For a step that made requests: the budget must have had room when the last of them began.
pub fn budget(world: &World, model: &mut Model) -> Result<(), Fault> {
    let Some(budget) = model.budget else { return Ok(()) };
    let served = world.provider.tokens();
    let unseen = model.hidden_tokens + model.unshared_tokens;
    let allowed = budget + model.most_at_once * TOKENS_PER_REQUEST + unseen;
    model.count("checked: a budget");
    Promise::BudgetHolds.requires(served < allowed, || {
        format!("{served} tokens were served under a budget of {budget}, and at most {unseen} were hidden")
    })
}

fn total(
    what: &str,
    reported: u64,
    excused: u64,
    world: &World,
    model: &mut Model,
) -> Result<(), Fault> {
    let served = world.provider.tokens();
    let unseen = model.hidden_tokens + excused;
    model.count(format!("checked: {what}{}", if unseen == 0 { ", exactly" } else { "" }));
    Promise::TotalsAreRight.requires(reported <= served && served <= reported + unseen, || {
        format!("{what} is {reported} tokens, but {served} were served, and at most {unseen} were hidden")
    })
}

pub fn listed_totals(world: &World, model: &mut Model) -> Result<(), Fault> {
    if !model.has_removed_runs {
        let sum = model.runs.iter().map(|run| run.own_tokens).sum();
        total("the sum of the listed runs", sum, 0, world, model)?;
    }
    match model.newest(0) {
        Some(newest) if world.subject.kind == Kind::Run && !model.rows[0].is_lost => {
            total("a task's total", newest.task_tokens, 0, world, model)
        }
        _ => Ok(()),
    }
}

/// The total that a batch's summary or an eval's report gives.
pub fn reported_total(finished: &Finished, world: &World, model: &mut Model) -> Result<(), Fault> {
    match world.subject.kind {
        Kind::Run => Ok(()),
        Kind::Batch => {
            let Some(summary) =
                finished.stderr.lines().rfind(|line| line.contains("rows completed"))
            else {
                return Ok(());
            };
            let tokens =
                summary.split(" · ").find_map(|part| part.strip_suffix(" tokens")?.parse().ok());
            let output = world.batch_output();
            let is_collected =
                |row: usize| output.get(row).is_some_and(|row| row["status"] == "completed");
            let excused = uncollected(is_collected, world, model);
            total("a batch's total", tokens.unwrap_or(0), excused, world, model)
        }
        Kind::Eval => {
            let Ok(report) = serde_json::from_str::<Value>(&finished.stdout) else { return Ok(()) };
            let excused =
                uncollected(|row| report["cases"][row]["status"] == "passed", world, model);
            total(
                "an eval's total",
                tokens_of(&report["models"][0]["usage"], ""),
                excused,
                world,
                model,
            )
        }
    }
}

/// The most that rows can have spent elsewhere which their batch or eval has not yet taken in.
fn uncollected(is_collected: impl Fn(usize) -> bool, world: &World, model: &Model) -> u64 {
    let served = world.provider.served();
    (0..served.len())
        .filter(|&row| model.rows[row].went_on_elsewhere && !is_collected(row))
        .map(|row| served[row].tokens)
        .sum()
}

pub fn prune(before: &[Listed], model: &Model) -> Result<(), Fault> {
    for run in before.iter().filter(|run| run.question.is_some() && !model.rows[run.row].is_lost) {
        let is_kept = model.runs.iter().any(|kept| kept.id == run.id);
        Promise::PruneKeepsWhatIsNeeded
            .requires(is_kept, || format!("{} waited, and is gone", run.id))?;
    }
    Ok(())
}

pub fn live_runs_are_kept(now: &[Listed], model: &Model) -> Result<(), Fault> {
    for run in model.runs.iter().filter(|run| run.is_running) {
        let is_kept = now.iter().any(|kept| kept.id == run.id);
        Promise::PruneKeepsWhatIsNeeded
            .requires(is_kept, || format!("{} was running, and is gone", run.id))?;
    }
    Ok(())
}
