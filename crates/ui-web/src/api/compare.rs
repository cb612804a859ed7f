//! Two evals side by side.

use std::collections::{BTreeMap, HashMap};

use axum::{Json, extract::State};
use llm_do_eval::{CaseReport, Report, compare_reports, render::wording};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Query, Reply, Shared,
    jobs::{PAGE_ROWS, outcome},
    line, on_thread,
};
use crate::error::ApiError;

/// What has become of a case, in the order in which the page lists them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Broke,
    Mended,
    /// One side had only errors.
    Undecided,
    Edited,
    New,
    Gone,
    Same,
}

pub(super) fn rates(report: &Report) -> Vec<Value> {
    let rate = |model: &llm_do_eval::ModelReport| json!({ "model": line(&model.model), "passed": model.counts.passed, "decided": model.counts.decided(), "rate": model.pass_rate, "interval": model.interval });
    report.models.iter().map(rate).collect()
}

fn side(case: &CaseReport) -> Value {
    let trial = case.typical_trial();
    json!({
        "status": if trial.is_some_and(|trial| trial.is_waiting) { json!("waiting") } else { json!(case.status) },
        "passed": case.counts.passed,
        "decided": case.counts.decided(),
        "result": trial.map(outcome),
        "run": trial.and_then(|trial| trial.run_id.as_ref()),
    })
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    before: String,
    after: String,
    /// Which of the later eval's models. By default it is the first with which a case broke.
    model: Option<usize>,
    #[serde(default)]
    from: usize,
}

pub(super) async fn compare(State(site): Shared, Query(wanted): Query<Wanted>) -> Reply {
    let ((before, before_summary), (after, after_summary)) =
        (site.report(&wanted.before).await?, site.report(&wanted.after).await?);
    on_thread(move || {
        let comparisons = compare_reports(&before, &after).comparisons;
        let model = wanted.model.or_else(|| comparisons.iter().position(|model| !model.broke.is_empty())).unwrap_or(0);
let found = comparisons.get(model).ok_or_else(|| ApiError::not_found("the eval has no such model"))?;
        let mut pairs = BTreeMap::<_, [Option<&CaseReport>; 2]>::new();
        for (side, (report, model)) in [(&before, &found.baseline_model), (&after, &found.model)].into_iter().enumerate() {
            for case in report.cases.iter().filter(|case| case.model == *model) {
                pairs.entry((&case.file, &case.name)).or_default()[side] = Some(case);
            }
        }
        let lists = [(&found.broke, Change::Broke), (&found.mended, Change::Mended)];
        let changed: HashMap<_, _> = lists.into_iter().flat_map(|(list, change)| list.iter().map(move |case| ((&case.file, &case.name), change))).collect();
        let change_of = |key, pair: [Option<&CaseReport>; 2]| match pair {
            [None, _] => Change::New,
            [_, None] => Change::Gone,
            [Some(old), Some(new)] if old.digest != new.digest => Change::Edited,
            [Some(old), Some(new)] if old.counts.decided().min(new.counts.decided()) == 0 => Change::Undecided,
            _ => changed.get(&key).copied().unwrap_or(Change::Same),
        };
        let mut cases: Vec<_> = pairs.into_iter().map(|(key, pair)| (change_of(key, pair), key.1, pair)).collect();
        cases.sort_by_key(|(change, ..)| *change);
        let shown = cases.iter().skip(wanted.from).take(PAGE_ROWS);
        let shown = shown.map(|(change, name, [old, new])| json!({ "change": change, "name": line(name), "before": old.map(side), "after": new.map(side) }));
        Ok(Json(json!({
            "before": before_summary,
            "after": after_summary,
            "model": model,
"compared": found.compared,
            "broke": found.broke.len(),
            "mended": found.mended.len(),
            "pValue": found.p_value,
            "commonReplies": wording::common_replies(found),
            "cases": shown.collect::<Vec<_>>(),
            "page": { "from": wanted.from, "size": PAGE_ROWS, "total": cases.len() },
        })))
    })
    .await
}
