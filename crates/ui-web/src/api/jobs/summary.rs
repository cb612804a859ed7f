//! What the page says of a whole job.

use std::{cmp::Reverse, collections::BTreeMap};

use llm_do_eval::{ModelReport, view::wording};
use llm_do_ui_state::{clean, width::clip_start};
use serde_json::{Value, json};

use super::{
    Kind,
    state::Standing,
    watched::{Watched, unix_ms},
};
use crate::api::line;

const MAX_WARNINGS: usize = 5;
const PATH_COLUMNS: usize = 200;

fn rate(model: &ModelReport) -> Value {
    json!({
        "model": wording::model_name(model),
        "rate": model.pass_rate,
        "interval": model.case_interval,
        "percent": wording::percent(model.pass_rate),
        "evidence": wording::evidence(model),
        "outcome": wording::outcome(model),
    })
}

impl Watched {
    pub(super) fn summary(&self, kind: Kind, id: &str) -> Value {
        let (ledger, counts) = (self.ledger(), self.counts());
        let text = |name: &str| ledger.header[name].as_str().unwrap_or_default();
        let (path, about) = match &self.eval {
            Some(eval) => (eval.project.as_str(), eval.models.join(", ")),
            None => (text("out"), format!("{} · {}", line(text("agent")), line(text("model")))),
        };
        let (status, advice) = Standing {
            kind,
            counts: &counts,
            has_unbegun: ledger.items.len() < ledger.total,
            has_command: ledger.is_running,
            stop: ledger.stop.as_ref(),
        }
        .describe();
        let results = || self.rows().filter_map(|shown| shown.row);
        let report = self.report();
        json!({
            "id": id,
            "title": clip_start(&clean(path), PATH_COLUMNS),
            "about": line(&about),
            "status": status,
            "advice": advice,
            "startedAt": ledger.begun_at_ms,
            "total": ledger.total.max(ledger.items.len()),
            "ended": results().count(),
            "counts": counts,
            "warned": results().filter(|row| !row.warnings.is_empty()).count(),
            "usage": ledger.spent,
            "rates": report.map(|(report, _)| report.models.iter().map(rate).collect::<Value>()),
            "reportAt": report.map(|(_, at)| unix_ms(at)),
        })
    }

    /// The commonest warnings, each with its number of rows.
    pub(super) fn warnings(&self) -> Vec<(&String, usize)> {
        let mut counts = BTreeMap::<_, usize>::new();
        for warning in self.rows().filter_map(|shown| shown.row).flat_map(|row| &row.warnings) {
            *counts.entry(warning).or_default() += 1;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        counts.truncate(MAX_WARNINGS);
        counts
    }
}
