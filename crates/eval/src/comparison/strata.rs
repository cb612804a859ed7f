//! Splits the trials of a case in two evals into the groups that the test of a comparison takes.
//!
//! That test supposes that, if nothing had changed, any trial of a group could as well have fallen in
//! the other eval. Two trials with replies in common are more alike than the others, so that holds
//! only between the two. They make a group of their own, which counts for nothing if they agree.

use std::collections::HashMap;

use super::standing::decided;
use crate::{case_report::CaseReport, statistics::Pair, trial_report::Status};

pub(crate) struct Strata {
    pub(crate) groups: Vec<Pair>,
    /// How many of the later trials may have replies in common with an earlier one.
    pub(crate) paired: usize,
    /// How many of those have its very replies.
    pub(crate) identical: usize,
}

impl Strata {
    pub(crate) fn of(earlier: &CaseReport, later: &CaseReport) -> Self {
        let mut rest: Pair = [earlier, later].map(|it| (it.counts.passed, it.counts.decided()));
        let mut strata = Self { groups: Vec::new(), paired: 0, identical: 0 };
        let mut by_origin: HashMap<_, _> =
            decided(earlier).filter_map(|trial| Some((trial.origin()?, trial))).collect();
        for new in decided(later) {
            let Some(old) = new.origin().and_then(|origin| by_origin.remove(origin)) else {
                continue;
            };
            if !old.has_reused() && !new.has_reused() {
                continue;
            }
            let pair = [old, new].map(|trial| (usize::from(trial.status == Status::Passed), 1));
            for (rest, (passed, trials)) in rest.iter_mut().zip(pair) {
                *rest = (rest.0.saturating_sub(passed), rest.1.saturating_sub(trials));
            }
            strata.groups.push(pair);
            strata.paired += 1;
            let is_copy = old.is_wholly_reused() || new.is_wholly_reused();
            strata.identical += usize::from(is_copy && old.replies_digest == new.replies_digest);
        }
        strata.groups.push(rest);
        strata
    }
}
