//! The result of one trial, as a report has it.

#![expect(missing_docs, reason = "the manual describes the fields")]

use llm_do_host::project::events::{RunId, Usage};
use serde::{Deserialize, Serialize};

use crate::reuse::{Figures, TrialReuse};

/// The variants go from best to worst, so the status of a group is the maximum of its members'.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Passed,
    Failed,
    /// It could not be decided.
    Error,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CheckResult {
    pub expected: String,
    pub status: Status,
    /// A judge's reason, a command's output, the calls that were made, or what was measured.
    pub detail: Option<String>,
}

/// One run of one case.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trial {
    pub status: Status,
    /// It is undecided because its run stopped for an approval.
    #[serde(rename = "waiting", skip_serializing_if = "std::ops::Not::not")]
    pub is_waiting: bool,
    pub run_id: Option<RunId>,
    pub output: Option<String>,
    pub error: Option<String>,
    pub checks: Vec<CheckResult>,
    pub usage: Usage,
    pub turns: u64,
    pub duration_ms: u64,
    pub judge_run_ids: Vec<RunId>,
    /// A digest of what each of those judges was asked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub judge_digests: Vec<String>,
    pub judge_usage: Usage,
    /// `None` if it had no run, or is from a release that did not record requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replies_digest: Option<String>,
    /// The first run of the trials that have reused one another down to this one, unless that is `run_id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin_run_id: Option<RunId>,
    /// Set in an eval that has a source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reuse: Option<TrialReuse>,
    /// The case's own folder, if it has been kept.
    pub folder: Option<String>,
    /// Its runs could not be read, so the eval can still be resumed for it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_lost: bool,
}

impl Trial {
    pub(crate) fn error(why: String) -> Self {
        Self { status: Status::Error, error: Some(why), ..Self::default() }
    }

    /// Whether resuming its eval could still decide it.
    pub(crate) fn is_open(&self) -> bool {
        self.is_waiting || self.is_lost
    }

    /// What it would have taken without reuse. Checks and comparisons of models go by this.
    pub fn original(&self) -> Figures {
        let own = Figures { usage: self.usage, duration_ms: self.duration_ms };
        self.reuse.as_ref().map_or(own, |reuse| reuse.original)
    }

    /// The first run of the trials that have reused one another, down to this one. Trials with
    /// different origins have no reply in common.
    pub(crate) fn origin(&self) -> Option<&RunId> {
        self.origin_run_id.as_ref().or(self.run_id.as_ref())
    }

    /// Whether a reply or a verdict is from an earlier trial.
    pub(crate) fn has_reused(&self) -> bool {
        self.reuse.as_ref().is_some_and(|it| it.saved.requests > 0 || it.judge_saved.requests > 0)
    }

    pub(crate) fn is_wholly_reused(&self) -> bool {
        self.reuse.as_ref().is_some_and(TrialReuse::is_whole)
    }

    /// The checks that did not hold.
    pub fn faults(&self) -> impl Iterator<Item = &CheckResult> {
        self.checks.iter().filter(|check| check.status != Status::Passed)
    }

    /// The first thing that went wrong.
    pub fn first_fault(&self) -> Option<String> {
        let of_check = |check: &CheckResult| match (check.status, &check.detail) {
            (Status::Error, Some(detail)) => detail.clone(),
            _ => format!("expected: {}", check.expected),
        };
        self.error
            .clone()
            .or_else(|| self.faults().find(|check| check.status == self.status).map(of_check))
    }
}
