//! The result of one case with one model, as a report has it.

#![expect(missing_docs, reason = "the manual describes the fields")]

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    statistics,
    suite::Case,
    trial_report::{Status, Trial},
};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    pub passed: usize,
    pub failed: usize,
    pub errors: usize,
}

impl Counts {
    pub(crate) fn of(statuses: impl Iterator<Item = Status>) -> Self {
        let mut counts = Self::default();
        for status in statuses {
            *match status {
                Status::Passed => &mut counts.passed,
                Status::Failed => &mut counts.failed,
                Status::Error => &mut counts.errors,
            } += 1;
        }
        counts
    }

    /// The trials that passed or failed. Errors say nothing about the agent, so no rate counts
    /// them.
    pub fn decided(self) -> usize {
        self.passed + self.failed
    }

    pub(crate) fn rate(self) -> Option<f64> {
        (self.decided() > 0).then(|| self.passed as f64 / self.decided() as f64)
    }

    pub(crate) fn interval(self) -> Option<[f64; 2]> {
        statistics::interval(self.passed, self.decided())
    }
}

/// One case with one model.
#[derive(Serialize, Deserialize)]
pub struct CaseReport {
    pub name: String,
    pub file: String,
    pub model: String,
    pub status: Status,
    pub input: Value,
    pub digest: String,
    /// The counts of the case's trials.
    #[serde(flatten)]
    pub counts: Counts,
    pub pass_rate: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub flaky: bool,
    pub trials: Vec<Trial>,
}

impl CaseReport {
    pub(crate) fn new(case: &Case, model: &str, trials: Vec<Trial>) -> Self {
        let counts = Counts::of(trials.iter().map(|trial| trial.status));
        let text = case
            .input
            .get("input")
            .filter(|_| case.input.as_object().is_some_and(|input| input.len() == 1));
        Self {
            name: case.name.clone(),
            file: case.file.clone(),
            model: model.into(),
            status: trials.iter().map(|trial| trial.status).max().unwrap_or_default(),
            input: text.unwrap_or(&case.input).clone(),
            digest: case.digest.clone(),
            counts,
            pass_rate: counts.rate(),
            interval: counts.interval(),
            flaky: counts.passed > 0 && counts.failed > 0,
            trials,
        }
    }

    /// The first trial whose status is that of the case.
    pub fn typical_trial(&self) -> Option<&Trial> {
        self.trials.iter().find(|trial| trial.status == self.status)
    }
}
