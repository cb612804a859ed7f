//! Two evals side by side.

use axum::{Json, extract::State};
use llm_do_eval::{
    Baseline, CasePair, CaseReport, Comparison, EvalStore, pair_cases,
    view::{
        self, Section,
        markup::{self, Links},
    },
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Query, Reply, Shared,
    jobs::{Kind, PAGE_ROWS, outcome, status_of},
    line, on_thread,
};
use crate::error::ApiError;

/// In place of the earlier eval's id: the one that `--baseline last` would have chosen.
const PREVIOUS: &str = "previous";

fn side(case: &CaseReport) -> Value {
    let trial = case.typical_trial();
    json!({
        "status": trial.map(status_of),
        "passed": case.counts.passed,
        "decided": case.counts.decided(),
        "result": trial.map(outcome),
        "run": trial.and_then(|trial| trial.shown_run()),
    })
}

fn row(pair: &CasePair<'_>, has_several_files: bool) -> Option<Value> {
    let case = pair.later.or(pair.earlier)?;
    let detail = case.row.iter().chain(has_several_files.then_some(&case.file));
    Some(json!({
        "change": pair.standing,
        "name": line(&case.name),
        "detail": detail.map(|part| line(part)).collect::<Vec<_>>().join(" · "),
        "before": pair.earlier.map(side),
        "after": pair.later.map(side),
    }))
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    before: String,
    after: String,
    /// Which of the later eval's models. By default it is the first that is worse, or with which a
    /// case broke.
    model: Option<usize>,
    #[serde(default)]
    from: usize,
}

pub(super) async fn compare(State(site): Shared, Query(wanted): Query<Wanted>) -> Reply {
    let (after, after_summary) = site.report(&wanted.after).await?;
    let mut before = wanted.before;
    if before == PREVIOUS {
        let (store, after) = (EvalStore(site.folder_of(Kind::Evals)?.clone()), after.clone());
        let previous = on_thread(move || Ok(store.before(&after))).await?;
        before = previous
            .ok_or_else(|| ApiError::not_found("no earlier eval has any of this eval's cases"))?
            .id;
    }
    let (before, before_summary) = site.report(&before).await?;
    on_thread(move || {
        let comparisons = Baseline::of(&before, &after).comparisons;
        let model = (wanted.model)
            .or_else(|| comparisons.iter().position(Comparison::is_worse))
            .or_else(|| comparisons.iter().position(|model| !model.broke.is_empty()))
            .unwrap_or(0);
        let found = comparisons.get(model);
        let found = found.ok_or_else(|| ApiError::not_found("the eval has no such model"))?;
        let mut pairs = pair_cases((&before, &found.baseline_model), (&after, &found.model));
        pairs.sort_by_key(|pair| pair.standing);
        let mut files = before.cases.iter().chain(&after.cases).map(|case| &case.file);
        let has_several_files = files.next().is_some_and(|first| files.any(|file| file != first));
        let shown = pairs.iter().skip(wanted.from).take(PAGE_ROWS);
        let title = Some(view::comparison_title(&before.id, found, &after));
        let conclusions = Section { title, blocks: view::conclusions(found) };
        Ok(Json(json!({
            "before": before_summary,
            "after": after_summary,
            "model": model,
            "conclusions": markup::of(&[conclusions], Links::ToRuns),
            "cases": shown.filter_map(|pair| row(pair, has_several_files)).collect::<Value>(),
            "page": { "from": wanted.from, "size": PAGE_ROWS, "total": pairs.len() },
        })))
    })
    .await
}
