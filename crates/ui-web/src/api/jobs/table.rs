//! Filters and sorts the rows of a job.

use llm_do_eval::LedgerHeader;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    PAGE_ROWS,
    row::Row,
    watched::{Shown, Watched},
};
use crate::api::line;

/// What the filter calls the rows that have a warning, whatever their status. The page has it too.
const WARNED: &str = "with a warning";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(in crate::api) struct Wanted {
    search: String,
    status: String,
    /// A column, with `-` in front for the largest first.
    sort: String,
    pub(super) from: usize,
}

impl Watched {
    /// A batch's input, or an eval's case.
    fn name_of(&self, number: usize, row: &Row) -> String {
        match &self.eval {
            Some(eval) => {
                eval.cases.get(case_of(eval, number)).map(|it| line(it)).unwrap_or_default()
            }
            None => row.input.clone(),
        }
    }

    /// What tells a trial from others of its name.
    fn detail_of(&self, number: usize) -> String {
        let Some(eval) = &self.eval else { return String::new() };
        let LedgerHeader { files, rows, models, repeat, .. } = eval;
        let case = case_of(eval, number);
        let parts = [
            rows.get(case).cloned().flatten(),
            files.get(case).filter(|_| files.first() != files.last()).cloned(),
            (models.len() > 1).then(|| models[number / repeat.max(&1) % models.len()].clone()),
            (*repeat > 1).then(|| format!("trial {}", number % repeat + 1)),
        ];
        parts.iter().flatten().map(|part| line(part)).collect::<Vec<_>>().join(" · ")
    }

    /// One page of the rows that are `wanted`, and how many there are.
    pub(super) fn table(&self, wanted: &Wanted) -> (Vec<Value>, usize) {
        let (search, unknown) = (wanted.search.to_lowercase(), Row::default());
        let has_status = |shown: &Shown<'_>, row: &Row| match wanted.status.as_str() {
            "" => true,
            WARNED => !row.warnings.is_empty(),
            status => shown.status == status,
        };
        let has_words = |number, row: &Row| {
            let texts = [self.name_of(number, row), self.detail_of(number), row.result.clone()];
            let text = [&texts[..], &row.warnings].concat().join("\n").to_lowercase();
            search.split_whitespace().all(|word| text.contains(word))
        };
        let mut rows: Vec<_> = (self.rows())
            .map(|shown| (shown.row.unwrap_or(&unknown), shown))
            .filter(|(row, shown)| has_status(shown, row))
            .filter(|(row, shown)| search.is_empty() || has_words(shown.number, row))
            .collect();
        match wanted.sort.trim_start_matches('-') {
            "status" => rows.sort_by_key(|(_, shown)| shown.status),
            "name" => {
                rows.sort_by_cached_key(|(row, it)| self.name_of(it.number, row).to_lowercase());
            }
            "result" => rows.sort_by_cached_key(|(row, _)| row.result.to_lowercase()),
            "duration" => rows.sort_by_key(|(row, _)| row.duration),
            "cost" => {
                rows.sort_by(|a, b| a.0.cost.unwrap_or(0.0).total_cmp(&b.0.cost.unwrap_or(0.0)));
            }
            _ => {}
        }
        if wanted.sort.starts_with('-') {
            rows.reverse();
        }
        let page = rows.iter().skip(wanted.from).take(PAGE_ROWS).map(|(row, shown)| {
            json!({
                "number": shown.number + 1,
                "status": shown.status,
                "name": self.name_of(shown.number, row),
                "detail": self.detail_of(shown.number),
                "result": row.result,
                "warnings": row.warnings,
                "run": shown.run,
                "duration": row.duration,
                "cost": row.cost,
            })
        });
        (page.collect(), rows.len())
    }
}

/// The position of the case that the trial `number` is of.
fn case_of(eval: &LedgerHeader, number: usize) -> usize {
    number / eval.repeat.max(1) / eval.models.len().max(1)
}
