//! What a resume keeps of the checks of a turn. They saw the folder as it was then, and have been
//! paid for.

use std::mem::take;

use crate::{
    checks::{Check, Finding},
    trial_report::{CheckResult, Status, Trial},
};

impl Trial {
    /// Takes the results of `checks` out of a turn. One that is to be applied again gives `None`.
    pub(super) fn take_settled(&mut self, checks: &[Check], is_last: bool) -> Vec<Option<Finding>> {
        self.status = Status::Passed;
        let mut measures = take(&mut self.measures).into_iter();
        let settle = |(check, result): (&Check, CheckResult)| {
            let CheckResult { status, detail, graders, .. } = result;
            let measure = check.blank_measure().and_then(|_| measures.next());
            // Later turns may have changed what a command looks at.
            let is_settled = status != Status::Error || (check.runs_a_command() && !is_last);
            is_settled.then_some(Finding { status, detail, graders, measure })
        };
        checks.iter().zip(take(&mut self.checks)).map(settle).collect()
    }

    /// Drops the run that gave no verdict on `question`, so that `--reuse` finds the one that has.
    pub(super) fn forget_judge(&mut self, question: &str) {
        if let Some(position) = self.judge_digests.iter().position(|asked| asked == question) {
            self.judge_digests.remove(position);
            self.judge_run_ids.remove(position);
        }
    }
}
