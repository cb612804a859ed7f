//! How well a judge agrees with true verdicts. Where it gave none, it does not agree.

use llm_do_host::project::events::RunId;
use serde::{Deserialize, Serialize};

use super::{Taken, cases_in, share};
use crate::{measure::Measure, statistics};

#[derive(Serialize, Deserialize)]
pub struct Agreement {
    pub name: String,
    pub total: usize,
    pub agreed: usize,
    /// How often it passed an answer that should fail.
    pub false_passes: usize,
    /// How often it failed one that should pass.
    pub false_fails: usize,
    pub unanswered: usize,
    pub agreement: f64,
    pub case_interval: Option<[f64; 2]>,
    /// Cohen's. `None` if all verdicts on both sides are the same.
    pub kappa: Option<f64>,
    pub differs: Vec<Disagreement>,
}

#[derive(Serialize, Deserialize)]
pub struct Disagreement {
    pub name: String,
    pub file: String,
    pub truth: bool,
    pub reason: Option<String>,
    /// The trial's run or, if its answer was given, the judge's.
    pub run_id: Option<RunId>,
}

impl Agreement {
    pub(super) fn of(name: &str, taken: &[Taken<'_>]) -> Self {
        let (mut verdicts, mut differs) = (Vec::new(), Vec::new());
        for &Taken { case, trial, measure } in taken {
            let &Measure::Verdict { truth, judged, ref reason, .. } = measure else { continue };
            verdicts.push((truth, judged));
            if judged == Some(!truth) {
                differs.push(Disagreement {
                    name: case.name.clone(),
                    file: case.file.clone(),
                    truth,
                    reason: reason.clone(),
                    run_id: trial.shown_run().cloned(),
                });
            }
        }
        let total = verdicts.len();
        let count = |truth, judged| verdicts.iter().filter(|&&it| it == (truth, judged)).count();
        let agreed = count(true, Some(true)) + count(false, Some(false));
        let agreement = share(agreed, total);
        let both_say = |verdict: bool| {
            let truths = verdicts.iter().filter(|(truth, _)| *truth == verdict).count();
            let judged = verdicts.iter().filter(|(_, judged)| *judged == Some(verdict)).count();
            share(truths, total) * share(judged, total)
        };
        let by_chance = both_say(true) + both_say(false);
        Self {
            name: name.into(),
            total,
            agreed,
            false_passes: count(false, Some(true)),
            false_fails: count(true, Some(false)),
            unanswered: count(true, None) + count(false, None),
            agreement,
            case_interval: statistics::interval_over_cases(agreement, cases_in(taken).count()),
            kappa: (by_chance < 1.0).then(|| (agreement - by_chance) / (1.0 - by_chance)),
            differs,
        }
    }
}
