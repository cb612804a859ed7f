//! The results of one model, as a report has them.

#![expect(missing_docs, reason = "the manual describes the fields")]

use std::{cmp::Ordering, collections::BTreeMap};

use llm_do_host::project::events::Usage;
use serde::{Deserialize, Serialize};

use crate::{
    case_report::{CaseReport, Counts},
    comparison::Comparison,
    metrics::Metrics,
    report::sum,
    reuse::ModelFigures,
    statistics,
    trial_report::{Status, Trial},
};

#[derive(Serialize, Deserialize)]
pub struct ModelReport {
    /// The model that was asked for.
    pub model: String,
    /// The models that replied in its place, each with its number of trials.
    #[serde(default)]
    pub fallbacks: BTreeMap<String, usize>,
    /// The trials whose answers it has written itself.
    #[serde(default)]
    pub own_trials: usize,
    /// The counts of the model's trials.
    #[serde(flatten)]
    pub counts: Counts,
    pub pass_rate: Option<f64>,
    /// Counts each trial, so it predicts only another eval on these same cases.
    pub interval: Option<[f64; 2]>,
    /// Counts each case once.
    #[serde(default)]
    pub case_interval: Option<[f64; 2]>,
    #[serde(default)]
    pub metrics: Metrics,
    pub usage: Usage,
    pub median_duration_ms: u64,
    /// Set in an eval that has a source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<ModelFigures>,
    pub against_first: Option<Comparison>,
    #[serde(default)]
    pub against_best: Option<Comparison>,
}

impl ModelReport {
    /// It is not yet compared with the other models.
    pub(crate) fn new(model: &str, cases: &[&CaseReport]) -> Self {
        let trials = || cases.iter().flat_map(|case| &case.trials);
        let counts = Counts::of(trials().map(|trial| trial.status));
        let median = |time: fn(&Trial) -> u64| {
            let decided = trials().filter(|trial| trial.status != Status::Error);
            let mut times: Vec<_> = decided.map(time).collect();
            times.sort_unstable();
            times.get(times.len() / 2).copied().unwrap_or(0)
        };
        let mut fallbacks = BTreeMap::new();
        for fallback in trials().flat_map(|trial| &trial.fallback_models) {
            *fallbacks.entry(fallback.clone()).or_default() += 1;
        }
        let is_own = |trial: &&Trial| {
            let by_fallback =
                trial.answered_by.as_ref().is_some_and(|it| trial.fallback_models.contains(it));
            trial.turns > 0 && !by_fallback
        };
        let decided = cases.iter().filter(|case| case.counts.decided() > 0).count();
        Self {
            model: model.into(),
            fallbacks,
            own_trials: trials().filter(is_own).count(),
            counts,
            pass_rate: counts.rate(),
            interval: counts.interval(),
            case_interval: counts
                .rate()
                .and_then(|it| statistics::interval_over_cases(it, decided)),
            metrics: Metrics::of(cases),
            usage: sum(trials().map(|trial| trial.usage)),
            median_duration_ms: median(|trial| trial.duration_ms),
            original: trials().any(|trial| trial.reuse.is_some()).then(|| ModelFigures {
                usage: sum(trials().map(|trial| trial.original().usage)),
                median_duration_ms: median(|trial| trial.original().duration_ms),
            }),
            against_first: None,
            against_best: None,
        }
    }

    /// What it would have taken without reuse.
    pub(crate) fn figures(&self) -> ModelFigures {
        let own = ModelFigures { usage: self.usage, median_duration_ms: self.median_duration_ms };
        self.original.unwrap_or(own)
    }

    /// The better model is the lesser. It has passed more trials, so that errors gain it nothing.
    /// Then the first score decides, and then the cost.
    pub(crate) fn rank(&self, other: &Self) -> Ordering {
        let score = |model: &Self| {
            let first = model.metrics.scores.first();
            let signed =
                first.and_then(|it| Some(if it.lower_is_better { -it.mean? } else { it.mean? }));
            signed.unwrap_or(f64::MIN)
        };
        let cost = |model: &Self| model.figures().usage.cost_usd.unwrap_or(f64::MAX);
        (other.counts.passed.cmp(&self.counts.passed))
            .then(score(other).total_cmp(&score(self)))
            .then(cost(self).total_cmp(&cost(other)))
    }
}
