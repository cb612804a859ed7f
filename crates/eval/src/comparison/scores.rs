//! Compares the scores of the cases that both sides have.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::standing::only_graders_can_differ;
use crate::{
    case_report::CaseReport,
    measure::Measure,
    metrics::ScoreMetrics,
    statistics::{self, SIGNIFICANT},
};

#[derive(Serialize, Deserialize)]
pub struct ScoreComparison {
    pub name: String,
    pub lower_is_better: bool,
    /// The cases that have this score on both sides.
    pub compared: usize,
    pub mean_before: f64,
    pub mean_after: f64,
    /// Of the mean after less the mean before.
    pub difference_interval: Option<[f64; 2]>,
    pub p_value: f64,
}

impl ScoreComparison {
    /// `None` if no case has `score` on both sides.
    pub(super) fn of(score: &ScoreMetrics, pairs: &[[&CaseReport; 2]]) -> Option<Self> {
        let scored = pairs.iter().filter_map(|&[old, new]| {
            let (before, after) = (old.score(&score.name)?, new.score(&score.name)?);
            // A mean of more repeats, or a number read back from JSON, differs in its last bits.
            if (after - before).abs() <= before.abs() * 1e-12 {
                return Some((before, before));
            }
            (!only_graders_can_differ(old, new)).then_some((before, after))
        });
        let (before, after): (Vec<_>, Vec<_>) = scored.unzip();
        let differences: Vec<_> = after.iter().zip(&before).map(|(new, old)| new - old).collect();
        Some(Self {
            name: score.name.clone(),
            lower_is_better: score.lower_is_better,
            compared: differences.len(),
            mean_before: statistics::mean(&before)?,
            mean_after: statistics::mean(&after)?,
            difference_interval: statistics::mean_interval(&differences),
            p_value: statistics::paired_p_value(&differences),
        })
    }

    pub(crate) fn has_dropped(&self) -> bool {
        (self.mean_after < self.mean_before) != self.lower_is_better
    }

    /// Whether it shows a drop that is unlikely to be chance.
    pub fn is_worse(&self) -> bool {
        self.p_value < SIGNIFICANT && self.has_dropped()
    }
}

fn names(case: &CaseReport) -> impl Iterator<Item = &str> {
    let measures = case.trials.iter().flat_map(|trial| &trial.measures);
    measures.filter(|measure| matches!(measure, Measure::Score { .. })).map(Measure::name)
}

/// The scores of the later side that are not among those `compared`.
pub(super) fn uncompared(
    pairs: &[[&CaseReport; 2]],
    compared: &[ScoreComparison],
) -> BTreeSet<String> {
    let later = pairs.iter().flat_map(|[_, new]| names(new));
    later.filter(|name| compared.iter().all(|it| it.name != *name)).map(String::from).collect()
}

/// The scores that a case has only on the earlier side.
pub(super) fn lost(pairs: &[[&CaseReport; 2]]) -> BTreeSet<String> {
    let of_pairs = pairs
        .iter()
        .flat_map(|&[old, new]| names(old).filter(move |name| names(new).all(|it| it != *name)));
    of_pairs.map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Measure, Trial, metrics::Metrics};

    #[test]
    fn rounding_is_no_change() {
        let [old, new] = [0.1 + 0.2, 0.3].map(|value| {
            let score =
                Measure::Score { name: "s".into(), value: Some(value), lower_is_better: false };
            CaseReport::of_trials(vec![Trial { measures: vec![score], ..Trial::default() }])
        });
        let found =
            ScoreComparison::of(&Metrics::of(&[&new]).scores[0], &[[&old, &new]; 20]).unwrap();
        assert_eq!((found.compared, found.p_value), (20, 1.0));
    }
}
