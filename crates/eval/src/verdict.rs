//! Whether an eval has passed.

use crate::{comparison::Comparison, report::Report};

const NOTHING_TO_COMPARE: &str = "no case can be compared with the baseline; name a baseline that has the same cases, checks and judge";
const TOO_FEW_TO_COMPARE: &str = "most cases cannot be compared with the baseline, as when the data has changed under a --sample; name a baseline that has the same cases";
const REGRADED_WORSE: &str = "a case that is graded otherwise passes less than before; see whether its judge or its command is reliable";
const SCORE_LOST: &str =
    "the baseline has a score that this eval lacks; give the score its earlier `name`";

/// Why an eval has not passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// It is worse than its baseline.
    Worse,
    /// Some cases could not be decided.
    Errors,
    /// Too few trials have passed.
    BelowThreshold,
    /// It may be worse than its baseline. The text says why nobody can tell, and what to do.
    CannotTell(&'static str),
}

impl Report {
    /// `None` if it has passed.
    pub fn shortfall(&self, threshold: Option<f64>, fail_if_worse: bool) -> Option<Shortfall> {
        let baseline = self.baseline.iter().filter(|_| fail_if_worse);
        let guarded: Vec<_> = baseline.flat_map(|baseline| &baseline.comparisons).collect();
        // Some cases of a real data set always fail, and --fail-if-worse is for such an eval.
        let threshold = threshold.or((!fail_if_worse).then_some(1.0));
        if guarded.iter().any(|comparison| comparison.is_worse()) {
            Some(Shortfall::Worse)
        } else if self.counts.errors > 0 {
            Some(Shortfall::Errors)
        } else if threshold.is_some_and(|threshold| !self.meets(threshold)) {
            Some(Shortfall::BelowThreshold)
        } else {
            self.doubt(&guarded).filter(|_| fail_if_worse).map(Shortfall::CannotTell)
        }
    }

    /// Why comparisons that show no drop may hide one, and what to do.
    fn doubt(&self, comparisons: &[&Comparison]) -> Option<&'static str> {
        let cases = self.cases.len() / self.models.len().max(1);
        if comparisons.is_empty() || comparisons.iter().any(|it| it.compared == 0) {
            Some(NOTHING_TO_COMPARE)
        } else if comparisons.iter().any(|it| it.compared * 2 < cases) {
            Some(TOO_FEW_TO_COMPARE)
        } else if comparisons.iter().any(|it| it.regraded_worse > 0) {
            Some(REGRADED_WORSE)
        } else {
            comparisons.iter().any(|it| !it.lost_scores.is_empty()).then_some(SCORE_LOST)
        }
    }
}
