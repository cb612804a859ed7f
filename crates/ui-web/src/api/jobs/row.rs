//! A row of a batch or a trial of an eval, and its status.

use llm_do_batch::RowResult;
use llm_do_eval::{Measure, Status, Trial, view::wording};
use llm_do_host::{
    Task, TaskState,
    project::{events::RunId, journal::RunInfo},
};

use crate::api::line;

pub(super) const RUNNING: &str = "running";
pub(super) const QUEUED: &str = "queued";
pub(super) const WAITING: &str = "waiting";
pub(super) const INTERRUPTED: &str = "interrupted";
/// Its task has gone on without the command, which has yet to take its result.
pub(super) const UNCOLLECTED: &str = "uncollected";

/// What is kept of a result.
#[derive(Default)]
pub(super) struct Row {
    pub(super) status: String,
    pub(super) input: String,
    /// The answer, or what went wrong.
    pub(super) result: String,
    pub(super) warnings: Vec<String>,
    pub(super) run: Option<RunId>,
    pub(super) duration: u64,
    pub(super) cost: Option<f64>,
}

impl From<RowResult> for Row {
    fn from(row: RowResult) -> Self {
        let output = || row.output.as_str().map_or_else(|| row.output.to_string(), String::from);
        Self {
            status: if row.is_waiting { WAITING.into() } else { row.status.to_string() },
            input: line(&row.prompt),
            result: line(&row.error.unwrap_or_else(output)),
            warnings: row.warnings.iter().map(|warning| line(warning)).collect(),
            run: Some(row.run_id),
            duration: row.duration_ms,
            cost: row.usage.cost_usd,
        }
    }
}

impl From<&Trial> for Row {
    fn from(trial: &Trial) -> Self {
        let fallbacks =
            trial.fallback_models.iter().map(|model| format!("the fallback {model} replied"));
        Self {
            status: status_of(trial).into(),
            input: String::new(),
            result: outcome(trial),
            warnings: trial.warnings.iter().cloned().chain(fallbacks).map(|it| line(&it)).collect(),
            run: trial.shown_run().cloned(),
            duration: trial.duration_ms,
            cost: trial.usage.cost_usd,
        }
    }
}

pub(in crate::api) fn status_of(trial: &Trial) -> &'static str {
    match trial.status {
        _ if trial.is_waiting => WAITING,
        Status::Passed => "passed",
        Status::Failed => "failed",
        Status::Error => "error",
    }
}

/// What the terminal says of a trial, apart from what the page shows in places of its own.
pub(in crate::api) fn outcome(trial: &Trial) -> String {
    let account = wording::findings(trial, false);
    let scores = trial.measures.iter().filter_map(|measure| match measure {
        Measure::Score { name, value, .. } if trial.status == Status::Passed => {
            Some(line(&format!("{name}: {}", (*value)?)))
        }
        _ => None,
    });
    let is_plain = account.len() == 1 && trial.status == Status::Passed;
    let said =
        account.iter().map(
            |(label, text)| {
                if is_plain { line(text) } else { format!("{label}: {}", line(text)) }
            },
        );
    said.chain(scores).collect::<Vec<_>>().join("\n")
}

/// What the store says of the task of a row that has no final result.
pub(super) struct Seen {
    state: TaskState,
    /// A call waits for an approval, perhaps in a run that is still alive.
    waits: bool,
    /// Its newest run, if it has one that can be opened.
    pub(super) run: Option<RunId>,
}

impl Seen {
    pub(super) fn of(task: &Task) -> Self {
        Self {
            state: task.state().clone(),
            waits: task.newest().is_some_and(RunInfo::waits_for_approval),
            run: task.newest().map(|run| run.header.run_id.clone()),
        }
    }

    /// Whether it can still change.
    pub(super) fn is_open(&self) -> bool {
        !matches!(self.state, TaskState::Done | TaskState::Cancelled)
    }
}

/// The status of a row that has begun and has no result, or whose result says that it `was_waiting`.
/// `has_command` says that a process is at work on the job.
pub(super) fn open_status(
    seen: Option<&Seen>,
    was_waiting: bool,
    has_command: bool,
) -> &'static str {
    match seen.map(|seen| (&seen.state, seen.waits)) {
        Some((TaskState::Running, true) | (TaskState::Waiting, _)) => WAITING,
        Some((TaskState::Running, false)) => RUNNING,
        Some((TaskState::Queued, _)) => QUEUED,
        Some((TaskState::Cancelled, _)) => "cancelled",
        Some((TaskState::Done | TaskState::Stopped, _)) if was_waiting => UNCOLLECTED,
        // Its checks are being applied, or the next turn of its conversation has begun.
        Some((TaskState::Done, _)) if has_command => RUNNING,
        Some((TaskState::Done, _)) => UNCOLLECTED,
        Some((TaskState::Stopped | TaskState::Replaced, _)) => INTERRUPTED,
        _ if was_waiting => WAITING,
        _ if has_command => RUNNING,
        _ => INTERRUPTED,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(state: TaskState, was_waiting: bool, has_command: bool) -> &'static str {
        open_status(Some(&Seen { state, waits: false, run: None }), was_waiting, has_command)
    }

    #[test]
    fn a_row_that_a_new_command_has_not_reached_is_not_running() {
        assert_eq!(status(TaskState::Stopped, false, true), INTERRUPTED);
    }

    #[test]
    fn a_row_on_the_fleet_runs_without_a_command() {
        assert_eq!(status(TaskState::Running, false, false), RUNNING);
    }

    #[test]
    fn a_row_that_has_been_answered_no_longer_waits() {
        assert_eq!(status(TaskState::Done, true, false), UNCOLLECTED);
    }
}
