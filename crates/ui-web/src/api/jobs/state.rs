//! Where a whole job stands, and what its user can do next.

use std::collections::BTreeMap;

use llm_do_batch::Stop;

use super::{
    Kind,
    row::{INTERRUPTED, QUEUED, RUNNING, UNCOLLECTED, WAITING},
};
use crate::api::line;

pub(super) struct Standing<'a> {
    pub(super) kind: Kind,
    /// How many rows have each status.
    pub(super) counts: &'a BTreeMap<&'a str, usize>,
    /// Some rows have not begun.
    pub(super) has_unbegun: bool,
    /// A process is at work on the job.
    pub(super) has_command: bool,
    /// Why the last one ended early, if it could say.
    pub(super) stop: Option<&'a Stop>,
}

impl Standing<'_> {
    /// The job's status, and a few sentences on why and what to do.
    pub(super) fn describe(&self) -> (&'static str, Option<String>) {
        let has = |status| self.counts.contains_key(status);
        let again = match self.kind {
            Kind::Batches => "run the batch's command again",
            Kind::Evals => "run the eval's command again with --resume",
        };
        let (status, advice) = match self.stop {
            _ if self.has_command && has(WAITING) => {
                let status = if has(RUNNING) || has(QUEUED) { RUNNING } else { WAITING };
                (status, "Some rows wait for an approval. Answer them under Approvals.".into())
            }
            _ if self.has_command => return (RUNNING, None),
            Some(Stop::Budget) => (
                "out of budget",
                format!(
                    "Its budget is used up. To go on, {again} and with a higher --max-cost or --max-tokens, which count all that was spent before."
                ),
            ),
            Some(Stop::Fault(fault)) => (
                "stopped",
                format!(
                    "It stopped early, since the rest would fail in the same way: {}. Mend that, and {again}.",
                    line(fault)
                ),
            ),
            _ if has(RUNNING) || has(QUEUED) => {
                (RUNNING, format!("Its rows go on without its command. To collect them, {again}."))
            }
            Some(Stop::Cancelled(_) | Stop::Declined) => {
                (INTERRUPTED, format!("It was told to stop, as by Ctrl-C. To go on, {again}."))
            }
            None if self.has_unbegun || has(INTERRUPTED) => (
                INTERRUPTED,
                format!(
                    "Its process ended before its rows had, as after a kill. To go on, {again}."
                ),
            ),
            None if has(WAITING) => (
                WAITING,
                format!(
                    "Some rows wait for an approval. Answer them under Approvals, and then {again}."
                ),
            ),
            None if has(UNCOLLECTED) => (
                UNCOLLECTED,
                format!(
                    "Some rows have gone on since its command ended. To collect them, {again}."
                ),
            ),
            None if has("error") => {
                let flag = if self.kind == Kind::Batches { " with --retry-failed" } else { "" };
                ("finished", format!("To try only the rows with errors once more, {again}{flag}."))
            }
            None => return ("finished", None),
        };
        (status, Some(advice))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(rows: &[&str], has_command: bool, stop: Option<&Stop>) -> &'static str {
        let counts = rows.iter().map(|&status| (status, 1)).collect();
        Standing { kind: Kind::Batches, counts: &counts, has_unbegun: false, has_command, stop }
            .describe()
            .0
    }

    #[test]
    fn a_job_waits_once_nothing_else_runs() {
        assert_eq!(status(&[WAITING, RUNNING], true, None), RUNNING);
        assert_eq!(status(&[WAITING, "completed"], true, None), WAITING);
        assert_eq!(status(&[WAITING, "completed"], false, None), WAITING);
    }

    #[test]
    fn an_update_that_ran_out_of_budget_has_not_finished_though_every_row_has_an_answer() {
        assert_eq!(status(&["completed"], false, Some(&Stop::Budget)), "out of budget");
    }
}
