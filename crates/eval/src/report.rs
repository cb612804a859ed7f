//! The results of an eval. This is also its JSON, which docs/evals.md describes field by field.

#![expect(missing_docs, reason = "the manual describes the fields")]

use llm_do_host::project::events::{RunId, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    compare::{self, Baseline, Comparison},
    statistics,
    suite::Case,
};

/// The variants go from best to worst, so the status of a group is the maximum of its members'.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Passed,
    Failed,
    /// It could not be decided.
    Error,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CheckResult {
    pub expected: String,
    pub status: Status,
    /// A judge's reason, a command's output, the calls that were made, or what was measured.
    pub detail: Option<String>,
}

/// One run of one case.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trial {
    pub status: Status,
    pub run_id: Option<RunId>,
    pub output: Option<String>,
    pub error: Option<String>,
    pub checks: Vec<CheckResult>,
    pub usage: Usage,
    pub turns: u64,
    pub duration_ms: u64,
    pub judge_run_ids: Vec<RunId>,
    pub judge_usage: Usage,
    /// The case's own folder, if it has been kept.
    pub folder: Option<String>,
}

impl Trial {
    pub(crate) fn error(why: String) -> Self {
        Self { status: Status::Error, error: Some(why), ..Self::default() }
    }

    /// The checks that did not hold.
    pub fn faults(&self) -> impl Iterator<Item = &CheckResult> {
        self.checks.iter().filter(|check| check.status != Status::Passed)
    }

    /// The first thing that went wrong.
    pub fn first_fault(&self) -> Option<String> {
        let of_check = |check: &CheckResult| match (check.status, &check.detail) {
            (Status::Error, Some(detail)) => detail.clone(),
            _ => format!("expected: {}", check.expected),
        };
        self.error
            .clone()
            .or_else(|| self.faults().find(|check| check.status == self.status).map(of_check))
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    pub passed: usize,
    pub failed: usize,
    pub errors: usize,
}

impl Counts {
    fn of(statuses: impl Iterator<Item = Status>) -> Self {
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

    fn rate(self) -> Option<f64> {
        (self.decided() > 0).then(|| self.passed as f64 / self.decided() as f64)
    }

    fn interval(self) -> Option<[f64; 2]> {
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

#[derive(Serialize, Deserialize)]
pub struct ModelReport {
    pub model: String,
    /// The counts of the model's trials.
    #[serde(flatten)]
    pub counts: Counts,
    pub pass_rate: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub usage: Usage,
    pub median_duration_ms: u64,
    pub against_first: Option<Comparison>,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub id: String,
    /// The counts of `cases`.
    #[serde(flatten)]
    pub counts: Counts,
    pub project: String,
    pub repeat: usize,
    pub duration_ms: u64,
    pub judge_models: Vec<String>,
    pub judge_usage: Usage,
    pub models: Vec<ModelReport>,
    pub baseline: Option<Baseline>,
    pub cases: Vec<CaseReport>,
}

pub(crate) fn sum(usages: impl Iterator<Item = Usage>) -> Usage {
    usages.fold(Usage::default(), |mut total, usage| {
        total += usage;
        total
    })
}

impl Report {
    /// The caller fills in what is not known from the cases.
    pub(crate) fn new(models: &[String], cases: Vec<CaseReport>) -> Self {
        let of = |model: &str| cases.iter().filter(|case| case.model == model).collect::<Vec<_>>();
        let summary = |(position, model): (usize, &String)| {
            let own = of(model);
            let trials = || own.iter().flat_map(|case| &case.trials);
            let counts = Counts::of(trials().map(|trial| trial.status));
            let mut times: Vec<_> = trials()
                .filter(|trial| trial.status != Status::Error)
                .map(|trial| trial.duration_ms)
                .collect();
            times.sort_unstable();
            ModelReport {
                model: model.clone(),
                counts,
                pass_rate: counts.rate(),
                interval: counts.interval(),
                usage: sum(trials().map(|trial| trial.usage)),
                median_duration_ms: times.get(times.len() / 2).copied().unwrap_or(0),
                against_first: (position > 0)
                    .then(|| compare::cases((&models[0], &of(&models[0])), (model, &own))),
            }
        };
        Self {
            id: String::new(),
            counts: Counts::of(cases.iter().map(|case| case.status)),
            project: String::new(),
            repeat: cases.first().map_or(1, |case| case.trials.len()),
            duration_ms: 0,
            judge_models: Vec::new(),
            judge_usage: sum(cases
                .iter()
                .flat_map(|case| &case.trials)
                .map(|trial| trial.judge_usage)),
            models: models.iter().enumerate().map(summary).collect(),
            baseline: None,
            cases,
        }
    }

    /// Whether each model has passed at least this share of its trials.
    pub fn meets(&self, threshold: f64) -> bool {
        // Allow for rounding, since a share such as 7 in 100 has no exact binary form.
        self.models.iter().all(|model| model.pass_rate.is_some_and(|rate| rate >= threshold - 1e-9))
    }
}
