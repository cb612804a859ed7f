//! Whether two results of a case can be compared. A comparison is about the agent, so it leaves out
//! a case whose result may have changed for another reason.

use std::{cmp::Ordering, collections::BTreeSet};

use serde::{Deserialize, Serialize};

use super::CasePair;
use crate::{
    case_report::CaseReport,
    trial_report::{CheckResult, Grader, Status, Trial},
};

/// What has become of a case, with the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// Fewer of its trials pass.
    Broke,
    /// More of them do.
    Mended,
    /// It has another judge or script, or the same answers have got other verdicts.
    Regraded,
    /// A fallback model has answered on one side.
    Fallback,
    /// One side has only errors.
    Undecided,
    /// Its input or its checks are different.
    Edited,
    /// Only the later side has it.
    New,
    /// Only the earlier side has it.
    Gone,
    /// As many of its trials pass.
    Same,
}

impl Standing {
    pub(super) fn of(earlier: Option<&CaseReport>, later: Option<&CaseReport>) -> Self {
        let (old, new) = match (earlier, later) {
            (None, _) => return Self::New,
            (_, None) => return Self::Gone,
            (Some(old), Some(new)) => (old, new),
        };
        if old.digest != new.digest {
            return Self::Edited;
        }
        if old.counts.decided() == 0 || new.counts.decided() == 0 {
            return Self::Undecided;
        }
        if fallbacks(old) != fallbacks(new) {
            return Self::Fallback;
        }
        match way(old, new) {
            _ if has_other_graders(old, new) => Self::Regraded,
            Ordering::Equal => Self::Same,
            _ if only_graders_can_differ(old, new) => Self::Regraded,
            Ordering::Less => Self::Broke,
            Ordering::Greater => Self::Mended,
        }
    }

    /// Whether the case counts in the comparison's figures.
    pub fn is_compared(self) -> bool {
        matches!(self, Self::Broke | Self::Mended | Self::Same)
    }
}

/// How the pass rate of `new` stands to that of `old`.
pub(super) fn way(old: &CaseReport, new: &CaseReport) -> Ordering {
    (new.counts.passed * old.counts.decided()).cmp(&(old.counts.passed * new.counts.decided()))
}

/// A command that gives the same answer another verdict in one case has changed for all of them,
/// unless it still gives the old verdict to another unchanged answer, and so is only flaky. This
/// marks the cases whose answers differ too, where only such commands have come out otherwise.
pub(super) fn spread_regrading(pairs: &mut [CasePair<'_>]) {
    let with_same_answers = |standing| {
        pairs.iter().filter(move |pair| {
            let mut sides = pair.earlier.zip(pair.later).into_iter();
            pair.standing == standing && sides.any(|(old, new)| only_graders_can_differ(old, new))
        })
    };
    let unchanged = with_same_answers(Standing::Same).filter(|it| changed_checks(it).is_empty());
    let held: BTreeSet<_> = unchanged
        .flat_map(|pair| pair.later.into_iter().flat_map(checks))
        .map(|check| (&check.expected, check.status == Status::Passed))
        .collect();
    let commands: BTreeSet<_> = with_same_answers(Standing::Regraded)
        .flat_map(changed_checks)
        .filter(|check| check.graders.iter().any(is_command))
        .filter(|check| !held.contains(&(&check.expected, check.status != Status::Passed)))
        .map(|check| &check.expected)
        .collect();
    for pair in
        pairs.iter_mut().filter(|pair| matches!(pair.standing, Standing::Broke | Standing::Mended))
    {
        let changed = changed_checks(pair);
        if !changed.is_empty() && changed.iter().all(|check| commands.contains(&check.expected)) {
            pair.standing = Standing::Regraded;
        }
    }
}

/// The later checks that have come out as they never did in the earlier trials.
fn changed_checks<'a>(pair: &CasePair<'a>) -> Vec<&'a CheckResult> {
    let outcome = |check: &'a CheckResult| (&check.expected, check.turn, check.status);
    let earlier: BTreeSet<_> = pair.earlier.into_iter().flat_map(checks).map(outcome).collect();
    pair.later.into_iter().flat_map(checks).filter(|it| !earlier.contains(&outcome(it))).collect()
}

pub(super) fn decided(case: &CaseReport) -> impl Iterator<Item = &Trial> {
    case.trials.iter().filter(|trial| trial.status != Status::Error)
}

fn checks(case: &CaseReport) -> impl Iterator<Item = &CheckResult> {
    decided(case).flat_map(|trial| &trial.checks)
}

fn fallbacks(case: &CaseReport) -> BTreeSet<&String> {
    decided(case).flat_map(|trial| &trial.fallback_models).collect()
}

fn is_command(grader: &Grader) -> bool {
    matches!(grader, Grader::Command(_))
}

/// A side has no grader of a kind if it had no answer, or is from a release that did not record it.
fn has_other_graders(old: &CaseReport, new: &CaseReport) -> bool {
    [true, false].into_iter().any(|of_commands| {
        let [old, new] = [old, new].map(|case| -> BTreeSet<_> {
            let graders = checks(case).flat_map(|check| &check.graders);
            graders.filter(|grader| is_command(grader) == of_commands).collect()
        });
        !old.is_empty() && !new.is_empty() && old != new
    })
}

/// Whether the judges and the commands were given the same on both sides, and every other check
/// came out alike.
pub(super) fn only_graders_can_differ(old: &CaseReport, new: &CaseReport) -> bool {
    let all_checks = || checks(old).chain(checks(new));
    let graded: BTreeSet<_> =
        all_checks().filter(|check| !check.graders.is_empty()).map(CheckResult::placed).collect();
    // A command can also look at what the trial has left behind.
    let may_have_acted = |trial: &Trial| trial.has_effects.unwrap_or(trial.turns != 1);
    let sees_more = all_checks().flat_map(|check| &check.graders).any(is_command)
        && decided(old).chain(decided(new)).any(may_have_acted);
    let [old, new] = [old, new].map(|case| {
        let outline = |trial: &Trial| {
            let earlier = trial.conversation.iter().map(|turn| turn.output.clone());
            let answers: Vec<_> = earlier.chain([trial.output.clone()]).collect();
            let others = trial.checks.iter().filter(|check| !graded.contains(&check.placed()));
            (answers, others.map(|check| check.status).collect::<Vec<_>>())
        };
        let mut outlines: Vec<_> = decided(case).map(outline).collect();
        outlines.sort();
        // One answer is the same answer however often it came. Of several, each one's share matters.
        if outlines.first() == outlines.last() {
            outlines.truncate(1);
        }
        outlines
    });
    !graded.is_empty() && !sees_more && old == new
}

#[cfg(test)]
mod tests {
    use super::*;
    use Status::{Failed, Passed};

    fn trial(answer: &str, status: Status, grader: Option<Grader>) -> Trial {
        let check =
            CheckResult { status, graders: Vec::from_iter(grader), ..CheckResult::default() };
        let output = Some(answer.into());
        Trial { status, output, checks: vec![check], has_effects: Some(false), ..Trial::default() }
    }

    fn judged(answer: &str, status: Status, model: &str) -> Trial {
        trial(answer, status, Some(Grader::Judge(model.into())))
    }

    fn commanded(answer: &str, status: Status, script: &str) -> Trial {
        trial(answer, status, Some(Grader::Command(script.into())))
    }

    fn standing(old: Trial, new: Trial) -> Standing {
        let [old, new] = [old, new].map(|trial| CaseReport::of_trials(vec![trial]));
        Standing::of(Some(&old), Some(&new))
    }

    #[test]
    fn another_answer_that_the_same_judge_fails_has_broken() {
        assert_eq!(standing(judged("a", Passed, "j"), judged("b", Failed, "j")), Standing::Broke);
    }

    #[test]
    fn another_judge_or_script_is_another_measure() {
        assert_eq!(
            standing(judged("a", Passed, "j"), judged("b", Failed, "k")),
            Standing::Regraded
        );
        let other_script = standing(commanded("a", Passed, "1"), commanded("b", Failed, "2"));
        assert_eq!(other_script, Standing::Regraded);
    }

    #[test]
    fn another_verdict_on_the_same_answer_is_the_graders() {
        let crashed = standing(commanded("a", Passed, "1"), commanded("a", Failed, "1"));
        assert_eq!(crashed, Standing::Regraded);
    }

    #[test]
    fn a_command_that_has_changed_for_one_case_has_changed_for_all() {
        let refused = Trial { output: None, ..trial("", Failed, None) };
        let mut later = [commanded("a", Failed, "1"), commanded("b", Failed, "1"), refused];
        later[2].checks[0].expected = "an answer".into();
        let later = later.map(|trial| CaseReport::of_trials(vec![trial]));
        let old = CaseReport::of_trials(vec![commanded("a", Passed, "1")]);
        let mut pairs = later.each_ref().map(|new| CasePair::new(Some(&old), Some(new)));
        spread_regrading(&mut pairs);
        let standings = pairs.map(|pair| pair.standing);
        assert_eq!(standings, [Standing::Regraded, Standing::Regraded, Standing::Broke]);
    }

    #[test]
    fn a_command_that_still_passes_another_unchanged_answer_is_only_flaky() {
        let case = |answer, status| CaseReport::of_trials(vec![commanded(answer, status, "1")]);
        let (old, flaked, other) = (case("a", Passed), case("a", Failed), case("b", Failed));
        // A command that fails everything also fails what it has failed before.
        for (steady, expected) in [(&old, Standing::Broke), (&flaked, Standing::Regraded)] {
            let sides = [(&old, &other), (&old, &flaked), (steady, steady)];
            let mut pairs = sides.map(|(old, new)| CasePair::new(Some(old), Some(new)));
            spread_regrading(&mut pairs);
            assert_eq!(pairs[0].standing, expected);
        }
    }

    #[test]
    fn a_command_may_have_found_other_files_behind_the_same_answer() {
        let wrote = Trial { has_effects: Some(true), ..commanded("Done", Passed, "1") };
        assert_eq!(standing(wrote, commanded("Done", Failed, "1")), Standing::Broke);
    }

    #[test]
    fn a_check_on_the_run_can_break_behind_the_same_answer() {
        let mut old = judged("a", Passed, "j");
        let mut new = Trial { status: Failed, ..old.clone() };
        for (trial, status) in [(&mut old, Passed), (&mut new, Failed)] {
            trial.checks.push(CheckResult {
                expected: "calls".into(),
                status,
                ..Default::default()
            });
        }
        assert_eq!(standing(old, new), Standing::Broke);
    }

    #[test]
    fn a_lost_answer_has_broken_though_no_judge_saw_it() {
        let refused = Trial { output: None, ..trial("", Failed, None) };
        assert_eq!(standing(judged("a", Passed, "j"), refused), Standing::Broke);
    }

    #[test]
    fn a_fallbacks_failure_is_not_the_models() {
        let other = Trial { fallback_models: ["b".into()].into(), ..trial("b", Failed, None) };
        assert_eq!(standing(trial("a", Passed, None), other), Standing::Fallback);
    }
}
