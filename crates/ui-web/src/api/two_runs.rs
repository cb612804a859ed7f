//! Two runs side by side.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, State},
};
use llm_do_host::{Task, project::events::RunId};
use llm_do_ui_state::diff::{Line, revealed_lines};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Query, Reply, Shared, line, list::summary, on_thread};
use crate::{
    comparison::{Comparison, Difference, Side},
    error::{ApiError, Result},
    fold::Fold,
    site::Site,
};

const PAGE_DIFFERENCES: usize = 20;
/// The most that is shown of one text's diff.
const MAX_LINES: usize = 500;
const MAX_BYTES: usize = 100_000;

/// The comparison of two tasks that have stopped. It holds until one of them has a newer run.
pub(crate) struct KeptComparison {
    newest: [RunId; 2],
    comparison: Arc<Comparison>,
}

fn is_under_way(task: &Task) -> bool {
    task.state().is_at_work()
}

impl Site {
    async fn comparison(&self, runs: &[RunId; 2], tasks: &[Task; 2]) -> Result<Arc<Comparison>> {
        let newest = tasks.each_ref().map(|task| task.newest_id().clone());
        let mut entry = self.comparisons.get(runs).await;
        if let Some(kept) = entry.as_ref().filter(|kept| kept.newest == newest) {
            return Ok(kept.comparison.clone());
        }
        let (before, after) = (tasks[0].events().await?, tasks[1].events().await?);
        let comparison = on_thread(move || Ok(Arc::new(Comparison::of(&before, &after)))).await?;
        let kept = KeptComparison { newest, comparison: comparison.clone() };
        *entry = (!tasks.iter().any(is_under_way)).then_some(kept);
        Ok(comparison)
    }

    /// The step, with its row on the page of its run.
    async fn side(&self, Side { run, id, label }: &Side) -> Result<Value> {
        let row = |fold: &Fold| {
            let own = fold.own_spans().iter().position(|span| id.is_some() && span.id == *id)?;
            Some(fold.first_own() + own)
        };
        let step = self.with_whole_fold(run, row).await?;
        Ok(json!({ "run": run, "id": id, "label": line(label), "step": step }))
    }
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    #[serde(default)]
    from: usize,
}

pub(super) async fn compare(
    State(site): Shared,
    Path((after, before)): Path<(String, String)>,
    Query(Wanted { from }): Query<Wanted>,
) -> Reply {
    let runs = [site.find(&before).await?, site.find(&after).await?];
    let stored = &site.display.runs;
    let tasks = [stored.task(&runs[0]).await?, stored.task(&runs[1]).await?];
    let [Some(before), Some(after)] = tasks.each_ref().map(Task::newest) else {
        return Err(ApiError::not_found("one of these runs cannot be read; its own page says why"));
    };
    let comparison = site.comparison(&runs, &tasks).await?;
    let (total, same_after) = (comparison.differences.len(), comparison.same_after);
    let shown = from.min(total)..from.saturating_add(PAGE_DIFFERENCES).min(total);
    let (own, own_shown) = (comparison.clone(), shown.clone());
    let mut described: Vec<_> =
        on_thread(move || Ok(own.differences[own_shown].iter().map(describe).collect())).await?;
    for (entry, difference) in described.iter_mut().zip(&comparison.differences[shown]) {
        for (name, side) in ["before", "after"].into_iter().zip(&difference.sides) {
            entry[name] = match side {
                Some(side) => site.side(side).await?,
                None => Value::Null,
            };
        }
    }
    Ok(Json(json!({
        "before": { "run": summary(before), "usage": before.task_usage },
        "after": { "run": summary(after), "usage": after.task_usage },
        "isUnderWay": tasks.iter().any(is_under_way),
        "differences": described,
        "sameAfter": same_after,
        "page": { "from": from, "size": PAGE_DIFFERENCES, "total": total },
    })))
}

fn describe(difference: &Difference) -> Value {
    let parts = difference.parts.iter().map(|(heading, [old, new])| {
        let (lines, is_cut) = diff(old, new);
        json!({ "heading": heading, "diff": lines, "isCut": is_cut })
    });
    json!({
        "sameBefore": difference.same_before,
        "path": difference.path.iter().map(|label| line(label)).collect::<Vec<_>>(),
        "parts": parts.collect::<Vec<_>>(),
        "stepsUnder": difference.steps_under,
    })
}

/// The start of the diff, and whether it has more.
fn diff(old: &str, new: &str) -> (Vec<Value>, bool) {
    // These texts are no files, so a last line needs no remark on its missing line feed.
    let [old, new] = [old, new].map(|it| if it.is_empty() { it.into() } else { format!("{it}\n") });
    let all = revealed_lines(&old, &new);
    // Each side has its own room, so that one long line does not hide its counterpart.
    let (mut rooms, mut is_cut) = ([MAX_BYTES; 2], all.len() > MAX_LINES);
    let shown = |Line { sign, mut text, numbers: [old, new] }| {
        let room = &mut rooms[usize::from(sign == '+')];
        is_cut |= text.len() > *room;
        text.truncate(text.floor_char_boundary(*room));
        *room -= text.len();
        json!([sign, old, new, text])
    };
    let lines = all.into_iter().take(MAX_LINES).map(shown).collect();
    (lines, is_cut)
}
