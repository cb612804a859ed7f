//! What a number from a judge or a command means.

use std::fmt;

use super::finding::{Finding, holds_if, undecided};
use crate::{format::CheckSpec, measure::Measure};

const SCALE_OF_JUDGE: [f64; 2] = [1.0, 5.0];

pub(super) struct Scoring {
    name: String,
    /// The rubric as it is written, if the check has no name of its own. A command is its own name.
    rubric: Option<String>,
    pub(super) scale: Option<[f64; 2]>,
    at_least: Option<f64>,
    at_most: Option<f64>,
    pub(super) lower_is_better: bool,
}

/// What scores must have in common for their mean to say anything.
pub(crate) struct Meaning {
    rubric: Option<String>,
    scale: Option<[f64; 2]>,
    lower_is_better: bool,
}

impl Meaning {
    /// What `other` has another of, if anything.
    pub(crate) fn difference(&self, other: &Self) -> Option<&'static str> {
        let differences = [
            (self.lower_is_better != other.lower_is_better, "`lower_is_better`"),
            (self.scale != other.scale, "`scale`"),
            (self.rubric != other.rubric, "rubric"),
        ];
        differences.into_iter().find_map(|(differs, what)| differs.then_some(what))
    }
}

impl Scoring {
    pub(super) fn new(name: String, spec: &CheckSpec) -> Result<Self, String> {
        let &CheckSpec { scale, at_least, at_most, lower_is_better, .. } = spec;
        let rubric = spec.judge.clone().filter(|_| spec.name.is_none());
        Self { name, rubric, scale, at_least, at_most, lower_is_better }.checked()
    }

    pub(super) fn meaning(&self) -> (&str, Meaning) {
        let &Self { scale, lower_is_better, .. } = self;
        (&self.name, Meaning { rubric: self.rubric.clone(), scale, lower_is_better })
    }

    pub(super) fn scale_of_judge(spec: &CheckSpec) -> [f64; 2] {
        spec.scale.unwrap_or(SCALE_OF_JUDGE)
    }

    /// A judge has no exit code to fail with, so its score always has a bound.
    pub(super) fn for_judge(name: String, spec: &CheckSpec) -> Result<Self, String> {
        let [low, high] = Self::scale_of_judge(spec);
        let mut scoring = Self { scale: Some([low, high]), ..Self::new(name, spec)? };
        if scoring.at_least.is_none() && scoring.at_most.is_none() {
            let bound =
                if scoring.lower_is_better { &mut scoring.at_most } else { &mut scoring.at_least };
            *bound = Some(low.midpoint(high));
        }
        if scoring.passes(low) && scoring.passes(high) {
            return Err(format!("every score from {low} to {high} would pass; tighten the bound"));
        }
        scoring.checked()
    }

    fn checked(self) -> Result<Self, String> {
        let [low, high] = self.scale.unwrap_or([f64::MIN, f64::MAX]);
        if low >= high {
            Err("`scale` takes the lowest score and then the highest, as in [1, 5]".into())
        } else if self.at_least.unwrap_or(low).max(low) > self.at_most.unwrap_or(high).min(high) {
            Err(format!("there is no {self}; correct `at_least`, `at_most` or `scale`"))
        } else {
            Ok(self)
        }
    }

    fn passes(&self, score: f64) -> bool {
        self.at_least.is_none_or(|least| score >= least)
            && self.at_most.is_none_or(|most| score <= most)
    }

    fn measure(&self, value: Option<f64>) -> Measure {
        Measure::Score { name: self.name.clone(), value, lower_is_better: self.lower_is_better }
    }

    pub(super) fn blank_measure(&self) -> Measure {
        self.measure(None)
    }

    /// `said` is the judge's reason, or the command's output.
    pub(super) fn grade(&self, score: f64, said: &str) -> Finding {
        let [low, high] = self.scale.unwrap_or([f64::MIN, f64::MAX]);
        if !(low..=high).contains(&score) {
            return undecided(format!("{score} is not on the scale\n{said}").trim().into());
        }
        let detail = if said.parse() == Ok(score) { "" } else { said };
        let detail = format!("score {score}\n{detail}").trim().into();
        Finding {
            measure: Some(self.measure(Some(score))),
            ..holds_if(self.passes(score), Some(detail))
        }
    }
}

impl fmt::Display for Scoring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.scale.map(|[low, high]| format!("from {low} to {high}")),
            self.at_least.map(|least| format!("at least {least}")),
            self.at_most.map(|most| format!("at most {most}")),
            self.lower_is_better.then(|| "lower is better".into()),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        f.write_str(format!("score {}", parts.join(", ")).trim_end())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trial_report::Status;

    fn statuses(spec: &CheckSpec, scores: [f64; 3]) -> [Status; 3] {
        let scoring = Scoring::for_judge(String::new(), spec).unwrap();
        scores.map(|score| scoring.grade(score, "").status)
    }

    #[test]
    fn a_judge_passes_the_better_half_of_its_scale() {
        use Status::{Error, Failed, Passed};
        assert_eq!(statuses(&CheckSpec::default(), [2.5, 3.0, 6.0]), [Failed, Passed, Error]);
        let lower = CheckSpec { lower_is_better: true, ..CheckSpec::default() };
        assert_eq!(statuses(&lower, [2.5, 3.0, 4.0]), [Passed, Passed, Failed]);
    }

    #[test]
    fn a_bound_that_all_scores_or_none_meet_is_refused() {
        for at_least in [1.0, 7.0] {
            let spec = CheckSpec { at_least: Some(at_least), ..CheckSpec::default() };
            assert!(Scoring::for_judge(String::new(), &spec).is_err());
        }
    }
}
