//! A list of stored runs, for a person.

use std::time::Duration;

use llm_do_ui_adapter::RunId;

use crate::{
    Look,
    preview::{cost, duration, one_line},
    short_id,
    table::table,
};

const AGENT_COLUMNS: usize = 20;
const WAITING_COLUMNS: usize = 24;
const REASON_COLUMNS: usize = 500;
const TASK_COLUMNS: usize = 12;
const RERUN_COLUMNS: usize = 10;
/// The usual total width of the other columns.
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

/// What a row of [`run_list`] may have besides.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunNotes {
    /// The tools whose calls wait for an approval.
    pub waits_for: Vec<String>,
    /// The reasons of the hooks that ask about those calls.
    pub hook_reasons: Vec<String>,
    /// Why a rerun or a resume asks about those calls.
    pub rerun_reasons: Vec<String>,
    /// The run that its task reruns.
    pub rerun_of: Option<RunId>,
    /// Its cost together with that of the runs that it resumes, if it resumes any.
    pub task_cost_usd: Option<f64>,
}

/// The runs as a table, for a terminal of this many columns.
/// It has a column for each kind of note that some run has.
pub fn run_list<'a>(
    runs: impl Iterator<Item = (ListedRun<'a>, RunNotes)>,
    columns: usize,
    look: Look,
) -> String {
    let runs: Vec<_> = runs.collect();
    let has_waiting = runs.iter().any(|(_, notes)| !notes.waits_for.is_empty());
    let has_tasks = runs.iter().any(|(_, notes)| notes.task_cost_usd.is_some());
    let has_reruns = runs.iter().any(|(_, notes)| notes.rerun_of.is_some());
    let taken = OTHER_COLUMNS
        + usize::from(has_reruns) * RERUN_COLUMNS
        + usize::from(has_waiting) * WAITING_COLUMNS
        + usize::from(has_tasks) * TASK_COLUMNS;
    let row = |[run, status, age, agent, prompt, rerun, waiting, time, cost, task]: [String;
                   10]| {
        let (waiting, task) = (has_waiting.then_some(waiting), has_tasks.then_some(task));
        [run, status, age, agent, prompt]
            .into_iter()
            .chain(has_reruns.then_some(rerun))
            .chain(waiting)
            .chain([time, cost])
            .chain(task)
            .collect::<Vec<_>>()
    };
    let headings = [
        "RUN",
        "STATUS",
        "AGE",
        "AGENT",
        "PROMPT",
        "RERUN OF",
        "WAITS FOR",
        "TIME",
        "COST",
        "WHOLE TASK",
    ];
    let mut reasons = String::new();
    for (run, notes) in &runs {
        let of_hooks = notes.hook_reasons.iter().map(|reason| ("a hook", reason));
        let asker = if notes.rerun_of.is_some() { "the rerun" } else { "the resume" };
        let of_rerun = notes.rerun_reasons.iter().map(|reason| (asker, reason));
        for (asker, reason) in of_hooks.chain(of_rerun) {
            let reason = one_line(reason, REASON_COLUMNS);
            reasons += &format!("{}: {asker} asks: {reason}\n", short_id(run.run_id));
        }
    }
    let cells = runs.into_iter().map(|(run, notes)| {
        [
            short_id(run.run_id),
            run.status,
            age(run.age.as_secs()),
            one_line(run.agent, AGENT_COLUMNS),
            one_line(run.prompt, columns.saturating_sub(taken).clamp(14, 80)),
            notes.rerun_of.as_ref().map(short_id).unwrap_or_default(),
            one_line(&notes.waits_for.join(", "), WAITING_COLUMNS),
            duration(run.duration_ms),
            cost(run.cost_usd),
            notes.task_cost_usd.map(|usd| cost(Some(usd))).unwrap_or_default(),
        ]
    });
    let rows: Vec<_> = [headings.map(String::from)].into_iter().chain(cells).map(row).collect();
    table(&rows, 5 + usize::from(has_reruns) + usize::from(has_waiting), look) + &reasons
}

fn age(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m", seconds / 60),
        3600..172_800 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86_400),
    }
}
