//! The result of one case with one model, as a report has it.

#![expect(missing_docs, reason = "the manual describes the fields")]

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    measure::Measure,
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

    /// All of them, with the errors.
    pub fn total(self) -> usize {
        self.decided() + self.errors
    }

    pub(crate) fn rate(self) -> Option<f64> {
        (self.decided() > 0).then(|| self.passed as f64 / self.decided() as f64)
    }

    pub(crate) fn interval(self) -> Option<[f64; 2]> {
        statistics::interval(self.passed, self.decided())
    }
}

/// One case with one model.
#[derive(Default, Serialize, Deserialize)]
pub struct CaseReport {
    pub name: String,
    /// The cells of its row that are in its input, if its name does not show them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<String>,
    pub file: String,
    pub model: String,
    pub status: Status,
    pub input: Value,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    pub digest: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup_digest: Option<String>,
    /// The counts of the case's trials.
    #[serde(flatten)]
    pub counts: Counts,
    pub pass_rate: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub flaky: bool,
    pub trials: Vec<Trial>,
}

/// An input as a report has it: a lone prompt is there without the object around it.
pub(crate) fn shown_input(input: &Value) -> &Value {
    let is_lone = input.as_object().is_some_and(|input| input.len() == 1);
    input.get("input").filter(|_| is_lone).unwrap_or(input)
}

impl CaseReport {
    pub(crate) fn new(case: &Case, model: &str, trials: Vec<Trial>) -> Self {
        Self {
            name: case.name.clone(),
            row: case.row.clone(),
            file: case.file.clone(),
            model: model.into(),
            input: shown_input(case.input()).clone(),
            variables: case.variables.clone(),
            agent: case.agent.clone(),
            digest: case.digest.clone(),
            setup_digest: case.setup_digest.clone(),
            ..Self::of_trials(trials)
        }
    }

    /// With only what its trials tell.
    pub(crate) fn of_trials(trials: Vec<Trial>) -> Self {
        let counts = Counts::of(trials.iter().map(|trial| trial.status));
        Self {
            status: trials.iter().map(|trial| trial.status).max().unwrap_or_default(),
            counts,
            pass_rate: counts.rate(),
            interval: counts.interval(),
            flaky: counts.passed > 0 && counts.failed > 0,
            trials,
            ..Self::default()
        }
    }

    /// The mean of what its trials have scored under `name`, if any has.
    pub(crate) fn score(&self, name: &str) -> Option<f64> {
        let measures = self.trials.iter().flat_map(|trial| &trial.measures);
        let values = measures.filter_map(|measure| match measure {
            Measure::Score { name: own, value, .. } if own == name => *value,
            _ => None,
        });
        statistics::mean(&values.collect::<Vec<_>>())
    }

    /// The first trial whose status is that of the case.
    pub fn typical_trial(&self) -> Option<&Trial> {
        self.trials.iter().find(|trial| trial.status == self.status)
    }
}
