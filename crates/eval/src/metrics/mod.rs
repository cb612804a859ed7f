//! Sums up the measures of one model's trials: its `labels`, its `scores`, and the `agreement` of
//! its judges with true verdicts.

#![expect(missing_docs, reason = "the manual describes the fields")]

mod agreement;
mod labels;
mod scores;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

pub use self::{
    agreement::{Agreement, Disagreement},
    labels::{Class, ConfusedPair, Confusion, LabelMetrics},
    scores::ScoreMetrics,
};
use crate::{case_report::CaseReport, measure::Measure, trial_report::Trial};

#[derive(Default, Serialize, Deserialize)]
pub struct Metrics {
    /// That of the first of `labels`.
    pub accuracy: Option<f64>,
    /// That of the first of `labels`.
    pub macro_f1: Option<f64>,
    pub labels: Vec<LabelMetrics>,
    pub scores: Vec<ScoreMetrics>,
    pub judges: Vec<Agreement>,
}

/// A measure, and where it was taken.
#[derive(Clone, Copy)]
struct Taken<'a> {
    case: &'a CaseReport,
    trial: &'a Trial,
    measure: &'a Measure,
}

/// The cases of `taken`, which comes case by case.
fn cases_in<'a>(taken: &[Taken<'a>]) -> impl Iterator<Item = &'a CaseReport> {
    taken.chunk_by(|a, b| std::ptr::eq(a.case, b.case)).map(|of_case| of_case[0].case)
}

/// Zero where there is nothing to divide by, as in scikit-learn.
fn share(part: usize, whole: usize) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

impl Metrics {
    pub(crate) fn of(cases: &[&CaseReport]) -> Self {
        let mut groups: Vec<Vec<Taken<'_>>> = Vec::new();
        let mut positions = HashMap::new();
        for &case in cases {
            for trial in &case.trials {
                for measure in &trial.measures {
                    let position = *positions.entry(measure.key()).or_insert(groups.len());
                    if position == groups.len() {
                        groups.push(Vec::new());
                    }
                    groups[position].push(Taken { case, trial, measure });
                }
            }
        }
        let mut metrics = Self::default();
        for taken in &groups {
            match *taken[0].measure {
                Measure::Label { ref name, .. } => {
                    metrics.labels.push(LabelMetrics::of(name, taken));
                }
                Measure::Score { ref name, lower_is_better, .. } => {
                    metrics.scores.push(ScoreMetrics::of(name, lower_is_better, taken));
                }
                Measure::Verdict { ref name, .. } => {
                    metrics.judges.push(Agreement::of(name, taken));
                }
            }
        }
        metrics.accuracy = metrics.labels.first().map(|first| first.accuracy);
        metrics.macro_f1 = metrics.labels.first().map(|first| first.macro_f1);
        metrics
    }
}
