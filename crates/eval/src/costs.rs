//! What an eval has cost, and what one would.

use std::path::Path;

use llm_do_batch::{CostNote, Costs, Forecast, Monitor, size_of_input};
use llm_do_host::Host;

use crate::{
    report::{Report, sum},
    suite::Case,
    trial_report::Status,
};

/// What an eval would do.
pub struct DryRun {
    /// How many cases it is for.
    pub cases: usize,
    /// Those times the models and the repeats.
    pub trials: usize,
    /// For each model.
    pub forecasts: Vec<Forecast>,
}

pub(crate) fn note<'a>(state: Option<&Path>, host: &'a Host) -> CostNote<'a> {
    CostNote::new(state, host.project(), "eval")
}

fn input_bytes(case: &Case) -> usize {
    case.turns.iter().map(|turn| size_of_input(&turn.input)).sum()
}

/// `hosts` has one for each model.
pub(crate) fn forecast(
    state: Option<&Path>,
    hosts: &[Host],
    cases: &[Case],
    repeat: usize,
) -> DryRun {
    let bytes = cases.iter().map(input_bytes).sum::<usize>() as f64 / cases.len() as f64;
    let each = cases.len() * repeat;
    let forecasts = hosts.iter().map(|host| note(state, host).forecast(each as u64, bytes));
    DryRun { cases: cases.len(), trials: each * hosts.len(), forecasts: forecasts.collect() }
}

/// Notes what the trials of `report` have used, for later dry runs.
pub(crate) fn keep(
    notes: &[CostNote<'_>],
    hosts: &[Host],
    cases: &[Case],
    report: &Report,
    monitor: &dyn Monitor,
) {
    for (model, (host, note)) in hosts.iter().zip(notes).enumerate() {
        let mut costs = Costs::default();
        for (case, ended) in cases.iter().zip(report.cases.iter().skip(model).step_by(hosts.len()))
        {
            for trial in ended.trials.iter().filter(|trial| trial.status != Status::Error) {
                let saved = trial.reuse.iter().flat_map(|reuse| [reuse.saved, reuse.judge_saved]);
                let usage = sum([trial.usage, trial.judge_usage].into_iter().chain(saved));
                costs.add(usage, input_bytes(case), host.project());
            }
        }
        note.keep(costs, &report.id, monitor);
    }
}
