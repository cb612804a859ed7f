//! `llm-do runs rm` and `llm-do runs prune`.

use std::fs;

use llm_do_host::{Needs, PruneRule, Runs};
use llm_do_project::events::RunId;
use llm_do_ui_display::{clean, parts::counted, short_id};

use super::{error::RunsError, list};
use crate::{
    exit::Exit,
    output::{print, tell},
    store,
};

pub(super) async fn remove(runs: &Runs, names: &[String]) -> Result<Exit, RunsError> {
    let mut found = Vec::new();
    for name in names {
        found.push(runs.find(name).await?);
    }
    let hidden = runs.log().remove(&found).await?;
    Ok(print(&removed(found.len(), &hidden)))
}

pub(super) async fn prune(runs: &Runs, rule: PruneRule, dry_run: bool) -> Result<Exit, RunsError> {
    let mut batches = Vec::new();
    let mut evals = Vec::new();
    let survey = || {
        let mut needs = Needs::default();
        if let Some(state) = store::batches() {
            batches = llm_do_batch::survey(&state, rule.older_than, &mut needs)?;
        }
        if let Some(store) = store::evals() {
            evals = store.survey(rule.older_than, &mut needs)?;
        }
        Ok::<_, llm_do_batch::Error>(needs)
    };
    let pruning = runs.plan_prune(rule, survey).await?;
    let mut lines = Vec::new();
    let mut exit = Exit::Success;
    if dry_run {
        exit = list::print_table(&pruning.due);
    } else {
        lines.push(removed(pruning.due.len(), &runs.prune(&pruning).await?));
    }
    let verb = if dry_run { "would remove" } else { "removed" };
    for batch in &batches {
        if !dry_run {
            batch.remove().map_err(|source| RunsError::File {
                action: "remove the state of",
                path: batch.out.clone().into(),
                source,
            })?;
        }
        lines.push(format!("{verb} the state of the batch whose output {} is gone", batch.out));
    }
    for path in &evals {
        if !dry_run {
            fs::remove_file(path).map_err(|source| RunsError::File {
                action: "remove",
                path: path.clone(),
                source,
            })?;
        }
        let id = path.file_stem().unwrap_or_default().to_string_lossy();
        lines.push(format!("{verb} the eval {id}"));
    }
    if pruning.spared > 0 {
        tell(&format!(
            "keeping {} that unfinished work needs: a task that waits or is queued, or a row of a batch or an eval that has no answer yet; `llm-do runs rm` removes any run",
            counted(pruning.spared as u64, "run")
        ));
    }
    Ok(if lines.is_empty() { exit } else { print(&clean(&lines.join("\n"))) })
}

fn removed(count: usize, hidden: &[RunId]) -> String {
    let note = match hidden {
        [] => String::new(),
        [only] => {
            format!("; the journal of {} stays for as long as a later run needs it", short_id(only))
        }
        _ => format!("; the journals of {} stay for as long as later runs need them", hidden.len()),
    };
    format!("removed {}{note}", counted(count as u64, "run"))
}
