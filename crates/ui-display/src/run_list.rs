//! A list of stored runs, for a person.

use std::time::Duration;

use llm_do_ui_adapter::RunId;

use crate::{
    Look,
    preview::{cost, duration, one_line},
    table::table,
};

const SHORT_ID_CHARS: usize = 8;
const AGENT_COLUMNS: usize = 20;
/// What the other columns come to, as a rule.
const OTHER_COLUMNS: usize = 66;

/// One row of [`run_list`].
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "they are the table's columns")]
pub struct ListedRun<'a> {
    pub run_id: &'a RunId,
    pub status: String,
    pub age: Duration,
    pub agent: &'a str,
    pub prompt: &'a str,
    pub duration_ms: u64,
    pub cost_usd: Option<f64>,
}

/// As much of an id as a person needs.
pub fn short_id(run_id: &RunId) -> String {
    one_line(run_id.as_str(), usize::MAX).chars().take(SHORT_ID_CHARS).collect()
}

/// The runs as a table, for a terminal of this many columns.
pub fn run_list<'a>(
    runs: impl Iterator<Item = ListedRun<'a>>,
    columns: usize,
    look: Look,
) -> String {
    let headings = ["RUN", "STATUS", "AGE", "AGENT", "PROMPT", "TIME", "COST"];
    let rows = runs.map(|run| {
        vec![
            short_id(run.run_id),
            run.status,
            age(run.age.as_secs()),
            one_line(run.agent, AGENT_COLUMNS),
            one_line(run.prompt, columns.saturating_sub(OTHER_COLUMNS).clamp(14, 80)),
            duration(run.duration_ms),
            cost(run.cost_usd),
        ]
    });
    let rows: Vec<_> = [headings.map(String::from).into()].into_iter().chain(rows).collect();
    table(&rows, 5, look)
}

fn age(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m", seconds / 60),
        3600..172_800 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86_400),
    }
}
