//! The results of an eval. This is also its JSON, which docs/evals.md describes field by field.

#![expect(missing_docs, reason = "the manual describes the fields")]

use llm_do_host::project::events::Usage;
use serde::{Deserialize, Serialize};

use crate::{
    case_report::{CaseReport, Counts},
    comparison::{Baseline, Comparison},
    model_report::ModelReport,
    reuse::ReuseReport,
    trial_report::{Grader, Trial},
};

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub id: String,
    /// The counts of `cases`.
    #[serde(flatten)]
    pub counts: Counts,
    pub project: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    pub repeat: usize,
    pub duration_ms: u64,
    pub judge_models: Vec<String>,
    pub judge_usage: Usage,
    pub models: Vec<ModelReport>,
    /// Set if there are several, and one has passed or scored anything.
    #[serde(default)]
    pub best_model: Option<String>,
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
        let mut report = Self {
            counts: Counts::of(cases.iter().map(|case| case.status)),
            repeat: cases.first().map_or(1, |case| case.trials.len()),
            cases,
            ..Self::default()
        };
        report.judge_usage = sum(report.trials().map(|trial| trial.judge_usage));
        report.sum_up(models);
        report
    }

    fn sum_up(&mut self, models: &[String]) {
        self.models = models.iter().map(|it| ModelReport::new(it, &self.cases_of(it))).collect();
        let best = self.models.iter().min_by(|a, b| a.rank(b)).filter(|best| {
            let has_score = best.metrics.scores.iter().any(|score| score.mean.is_some());
            models.len() > 1 && (best.counts.passed > 0 || has_score)
        });
        self.best_model = best.map(|best| best.model.clone());
        for position in 0..models.len() {
            let model = &self.models[position];
            let against = |other: Option<&String>| {
                let other = other.filter(|other| **other != model.model)?;
                Some(Comparison::of((self, other), (self, model)))
            };
            let (first, best) = (against(models.first()), against(self.best_model.as_ref()));
            self.models[position].against_first = first;
            self.models[position].against_best = best;
        }
    }

    /// Gives a report of an earlier release the figures that it lacks, and its checks their judge.
    pub(crate) fn brought_up_to_date(mut self) -> Self {
        if self.models.iter().all(|it| it.interval.is_some() == it.case_interval.is_some()) {
            return self;
        }
        if let [judge] = &self.judge_models[..] {
            let trials = self.cases.iter_mut().flat_map(|case| &mut case.trials);
            // Such a report tells the kind of a check only in its wording.
            for check in trials.flat_map(|trial| &mut trial.checks) {
                if check.expected.trim_start_matches("not: ").starts_with("judge: ") {
                    check.graders = vec![Grader::Judge(judge.clone())];
                }
            }
        }
        let models: Vec<_> = self.models.iter().map(|model| model.model.clone()).collect();
        self.sum_up(&models);
        self
    }

    pub(crate) fn cases_of(&self, model: &str) -> Vec<&CaseReport> {
        self.cases.iter().filter(|case| case.model == model).collect()
    }

    /// Each case once, with the first model.
    pub(crate) fn each_case(&self) -> impl Iterator<Item = &CaseReport> {
        self.cases.iter().step_by(self.models.len().max(1))
    }

    /// The trials of all cases and models.
    pub fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.cases.iter().flat_map(|case| &case.trials)
    }

    /// Whether each model has passed at least this share of its trials.
    pub fn meets(&self, threshold: f64) -> bool {
        // Allow for rounding, since a share such as 7 in 100 has no exact binary form.
        self.models.iter().all(|model| model.pass_rate.is_some_and(|rate| rate >= threshold - 1e-9))
    }
}
