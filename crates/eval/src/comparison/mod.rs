//! Compares the results of two models or two evals, case by case.
//!
//! `standing` says which cases can be compared, `strata` groups their trials for the test of the
//! pass rates, and `scores` compares their numbers.

#![expect(missing_docs, reason = "the manual describes the fields")]

mod scores;
mod standing;
mod strata;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use llm_do_host::project::events::RunId;
use serde::{Deserialize, Serialize};

use self::strata::Strata;
pub use self::{scores::ScoreComparison, standing::Standing};
use crate::{
    case_report::CaseReport,
    model_report::ModelReport,
    report::Report,
    statistics::{self, SIGNIFICANT},
    trial_report::Status,
};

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
    /// The other cases.
    pub left_out: usize,
    /// How many of those there are of each kind.
    #[serde(default)]
    pub left_out_as: BTreeMap<Standing, usize>,
    /// Those of the regraded ones that pass less than before.
    #[serde(default)]
    pub regraded_worse: usize,
    pub pass_rate_before: Option<f64>,
    pub pass_rate_after: Option<f64>,
    pub broke: Vec<Change>,
    pub mended: Vec<Change>,
    pub p_value: f64,
    #[serde(default)]
    pub scores: Vec<ScoreComparison>,
    /// The later side's other scores, which no case gives on both sides.
    #[serde(default)]
    pub uncompared_scores: BTreeSet<String>,
    /// The scores that a case has only on the earlier side.
    #[serde(default)]
    pub lost_scores: BTreeSet<String>,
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

/// A case on the two sides of a comparison.
pub struct CasePair<'a> {
    pub standing: Standing,
    pub earlier: Option<&'a CaseReport>,
    pub later: Option<&'a CaseReport>,
}

impl<'a> CasePair<'a> {
    fn new(earlier: Option<&'a CaseReport>, later: Option<&'a CaseReport>) -> Self {
        Self { standing: Standing::of(earlier, later), earlier, later }
    }
}

/// Pairs the cases of a model in one report with those of a model in another, by file and name.
pub fn pair_cases<'a>(earlier: (&'a Report, &str), later: (&'a Report, &str)) -> Vec<CasePair<'a>> {
    let key = |case: &'a CaseReport| (&case.file, &case.name);
    let of_earlier = earlier.0.cases_of(earlier.1);
    let mut unpaired: HashMap<_, _> = of_earlier.iter().map(|&case| (key(case), case)).collect();
    let of_later = later.0.cases_of(later.1).into_iter();
    let mut pairs: Vec<_> =
        of_later.map(|new| CasePair::new(unpaired.remove(&key(new)), Some(new))).collect();
    let gone = of_earlier.into_iter().filter(|old| unpaired.contains_key(&key(old)));
    pairs.extend(gone.map(|old| CasePair::new(Some(old), None)));
    standing::spread_regrading(&mut pairs);
    pairs
}

impl Baseline {
    /// Compares each model with itself in `earlier`, or else with that eval's first model.
    pub fn of(earlier: &Report, later: &Report) -> Self {
        let compare = |new: &ModelReport| {
            let same = earlier.models.iter().find(|old| old.model == new.model);
            let old = same.or(earlier.models.first())?;
            Some(Comparison::of((earlier, &old.model), (later, new)))
        };
        Self {
            id: earlier.id.clone(),
            comparisons: later.models.iter().filter_map(compare).collect(),
        }
    }
}

impl Comparison {
    pub(crate) fn of(earlier: (&Report, &str), (report, model): (&Report, &ModelReport)) -> Self {
        let mut comparison = Self {
            model: model.model.clone(),
            baseline_model: earlier.1.into(),
            ..Self::default()
        };
        let (mut compared, mut groups) = (Vec::new(), Vec::new());
        for CasePair { standing, earlier, later } in pair_cases(earlier, (report, &model.model)) {
            let Some((old, new)) = earlier.zip(later).filter(|_| standing.is_compared()) else {
                comparison.left_out += 1;
                *comparison.left_out_as.entry(standing).or_default() += 1;
                let is_worse = |(old, new)| standing::way(old, new).is_lt();
                if standing == Standing::Regraded && earlier.zip(later).is_some_and(is_worse) {
                    comparison.regraded_worse += 1;
                }
                continue;
            };
            compared.push([old, new]);
            let strata = Strata::of(old, new);
            groups.extend(strata.groups);
            comparison.trials += new.counts.decided();
            comparison.paired += strata.paired;
            comparison.identical += strata.identical;
            if standing == Standing::Broke {
                comparison.broke.push(Change::of((old, Status::Passed), (new, Status::Failed)));
            } else if standing == Standing::Mended {
                comparison.mended.push(Change::of((old, Status::Failed), (new, Status::Passed)));
            }
        }
        let rate = |side: usize| {
            let counts = || compared.iter().map(|pair| pair[side].counts);
            let passed: usize = counts().map(|counts| counts.passed).sum();
            let trials: usize = counts().map(|counts| counts.decided()).sum();
            (trials > 0).then(|| passed as f64 / trials as f64)
        };
        let scores = model.metrics.scores.iter();
        let scores: Vec<_> = scores.filter_map(|it| ScoreComparison::of(it, &compared)).collect();
        Self {
            compared: compared.len(),
            pass_rate_before: rate(0),
            pass_rate_after: rate(1),
            p_value: statistics::p_value(&groups),
            uncompared_scores: scores::uncompared(&compared, &scores),
            lost_scores: scores::lost(&compared),
            scores,
            ..comparison
        }
    }

    /// Whether the pass rate shows a rise that is unlikely to be chance.
    pub(crate) fn passes_more(&self) -> bool {
        self.p_value < SIGNIFICANT && self.pass_rate_after > self.pass_rate_before
    }

    /// Whether the pass rate or a score shows a drop that is unlikely to be chance.
    pub fn is_worse(&self) -> bool {
        let passes_less =
            self.p_value < SIGNIFICANT && self.pass_rate_after < self.pass_rate_before;
        passes_less || self.scores.iter().any(ScoreComparison::is_worse)
    }
}

impl Change {
    /// Each side comes with the status of the trial that shows the change.
    fn of((old, was): (&CaseReport, Status), (new, is): (&CaseReport, Status)) -> Self {
        let run_of = |case: &CaseReport, status| {
            case.trials.iter().find(|trial| trial.status == status)?.run_id.clone()
        };
        Self {
            name: new.name.clone(),
            file: new.file.clone(),
            before: (old.counts.passed, old.counts.decided()),
            after: (new.counts.passed, new.counts.decided()),
            run_id: run_of(new, is),
            baseline_run_id: run_of(old, was),
        }
    }
}
