//! Compares the results of two models or two evals, case by case.

#![expect(missing_docs, reason = "the manual describes the fields")]

use std::{cmp::Ordering, collections::HashMap};

use llm_do_host::project::events::RunId;
use serde::{Deserialize, Serialize};

use crate::{case_report::CaseReport, statistics, strata::Strata, trial_report::Status};

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    pub id: String,
    /// One comparison for each model that has a counterpart in the baseline.
    pub comparisons: Vec<Comparison>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Comparison {
    pub model: String,
    pub baseline_model: String,
    /// The number of cases that are the same in both evals and have a verdict in both. The fields
    /// below cover only these.
    pub compared: usize,
    /// The cases that are new, gone or changed, or had only errors.
    pub left_out: usize,
    pub pass_rate_before: Option<f64>,
    pub pass_rate_after: Option<f64>,
    pub broke: Vec<Change>,
    pub mended: Vec<Change>,
    pub p_value: f64,
    /// The later trials with a verdict.
    #[serde(default)]
    pub trials: usize,
    /// Those of them that may have replies in common with an earlier one.
    #[serde(default)]
    pub paired: usize,
    /// Those of the paired ones that have its very replies.
    #[serde(default)]
    pub identical: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub name: String,
    pub file: String,
    /// The passed trials, and all the trials with a verdict.
    pub before: (usize, usize),
    pub after: (usize, usize),
    /// A run that shows the change, and one from before.
    pub run_id: Option<RunId>,
    pub baseline_run_id: Option<RunId>,
}

/// A model's name, and its cases.
type Side<'a> = (&'a str, &'a [&'a CaseReport]);

pub(crate) fn cases((baseline_model, earlier): Side<'_>, (model, later): Side<'_>) -> Comparison {
    let mut comparison = Comparison {
        model: model.into(),
        baseline_model: baseline_model.into(),
        ..Comparison::default()
    };
    let mut earlier: HashMap<_, _> =
        earlier.iter().map(|case| ((&case.file, &case.name), case)).collect();
    let (mut pairs, mut groups) = (Vec::new(), Vec::new());
    for new in later {
        let old = earlier.remove(&(&new.file, &new.name));
        let Some(old) = old.filter(|old| {
            old.digest == new.digest && old.counts.decided() > 0 && new.counts.decided() > 0
        }) else {
            comparison.left_out += 1;
            continue;
        };
        let [before, after] = [old, new].map(|case| (case.counts.passed, case.counts.decided()));
        pairs.push([before, after]);
        let strata = Strata::of(old, new);
        groups.extend(strata.groups);
        comparison.trials += after.1;
        comparison.paired += strata.paired;
        comparison.identical += strata.identical;
        let (list, was, is) = match (after.0 * before.1).cmp(&(before.0 * after.1)) {
            Ordering::Less => (&mut comparison.broke, Status::Passed, Status::Failed),
            Ordering::Greater => (&mut comparison.mended, Status::Failed, Status::Passed),
            Ordering::Equal => continue,
        };
        let run_of = |case: &CaseReport, status| {
            case.trials.iter().find(|trial| trial.status == status)?.run_id.clone()
        };
        let name = new.name.clone();
        let file = new.file.clone();
        list.push(Change {
            name,
            file,
            before,
            after,
            run_id: run_of(new, is),
            baseline_run_id: run_of(old, was),
        });
    }
    let rate = |side: usize| {
        let (passed, trials) =
            pairs.iter().fold((0, 0), |sum, pair| (sum.0 + pair[side].0, sum.1 + pair[side].1));
        (trials > 0).then(|| passed as f64 / trials as f64)
    };
    Comparison {
        compared: pairs.len(),
        left_out: comparison.left_out + earlier.len(),
        pass_rate_before: rate(0),
        pass_rate_after: rate(1),
        p_value: statistics::p_value(&groups),
        ..comparison
    }
}
