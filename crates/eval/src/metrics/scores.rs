//! The mean of a score. Each case counts once, with the mean of its trials.

use serde::{Deserialize, Serialize};

use super::{Taken, cases_in};
use crate::{measure::Measure, statistics};

#[derive(Serialize, Deserialize)]
pub struct ScoreMetrics {
    pub name: String,
    pub lower_is_better: bool,
    /// The cases that have a score.
    pub cases: usize,
    /// How often a trial gave none, for an error or for want of an answer.
    pub missing: usize,
    pub mean: Option<f64>,
    pub case_interval: Option<[f64; 2]>,
}

impl ScoreMetrics {
    pub(super) fn of(name: &str, lower_is_better: bool, taken: &[Taken<'_>]) -> Self {
        let scores: Vec<_> = cases_in(taken).filter_map(|case| case.score(name)).collect();
        let is_missing = |it: &&Taken<'_>| matches!(it.measure, Measure::Score { value: None, .. });
        Self {
            name: name.into(),
            lower_is_better,
            cases: scores.len(),
            missing: taken.iter().filter(is_missing).count(),
            mean: statistics::mean(&scores),
            case_interval: statistics::mean_interval(&scores),
        }
    }
}
