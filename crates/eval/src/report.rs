//! The results of an eval. This is also its JSON, which docs/evals.md describes field by field.

#![expect(missing_docs, reason = "the manual describes the fields")]

use llm_do_host::project::events::Usage;
use serde::{Deserialize, Serialize};

use crate::{
    case_report::{CaseReport, Counts},
    comparison::{self, Baseline, Comparison},
    reuse::{ModelFigures, ReuseReport},
    trial_report::{Status, Trial},
};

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
    /// Set in an eval that has a source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<ModelFigures>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reuse: Option<ReuseReport>,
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
            let median = |time: fn(&Trial) -> u64| {
                let decided = trials().filter(|trial| trial.status != Status::Error);
                let mut times: Vec<_> = decided.map(time).collect();
                times.sort_unstable();
                times.get(times.len() / 2).copied().unwrap_or(0)
            };
            ModelReport {
                model: model.clone(),
                counts,
                pass_rate: counts.rate(),
                interval: counts.interval(),
                usage: sum(trials().map(|trial| trial.usage)),
                median_duration_ms: median(|trial| trial.duration_ms),
                original: trials().any(|trial| trial.reuse.is_some()).then(|| ModelFigures {
                    usage: sum(trials().map(|trial| trial.original().usage)),
                    median_duration_ms: median(|trial| trial.original().duration_ms),
                }),
                against_first: (position > 0)
                    .then(|| comparison::cases((&models[0], &of(&models[0])), (model, &own))),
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
            reuse: None,
            cases,
        }
    }

    /// Whether each model has passed at least this share of its trials.
    pub fn meets(&self, threshold: f64) -> bool {
        // Allow for rounding, since a share such as 7 in 100 has no exact binary form.
        self.models.iter().all(|model| model.pass_rate.is_some_and(|rate| rate >= threshold - 1e-9))
    }
}
