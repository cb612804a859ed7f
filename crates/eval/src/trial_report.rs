//! The result of one trial, as a report has it.

#![expect(missing_docs, reason = "the manual describes the fields")]

use std::collections::BTreeSet;

use llm_do_host::project::events::{RunId, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    measure::Measure,
    reuse::{Figures, TrialReuse},
};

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

/// What has decided a check, where that can change while the case stays as it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grader {
    /// The model that gave the verdict.
    Judge(String),
    /// A digest of the command's scripts.
    Command(String),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CheckResult {
    pub expected: String,
    pub status: Status,
    /// A judge's reason, a command's output, the calls that were made, or what was measured.
    pub detail: Option<String>,
    /// The turn that it is on, from 1. `None` for a check of the whole case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub graders: Vec<Grader>,
}

impl CheckResult {
    /// What it expected, and in which turn.
    pub(crate) fn placed(&self) -> String {
        match self.turn {
            Some(turn) => format!("in turn {turn}, {}", self.expected),
            None => self.expected.clone(),
        }
    }
}

/// One turn of a conversation.
#[derive(Clone, Serialize, Deserialize)]
pub struct TurnReport {
    pub input: Value,
    pub output: Option<String>,
    pub run_id: Option<RunId>,
    pub replies_digest: Option<String>,
    /// What it took, with its reused replies counted as when a model wrote them.
    pub original: Figures,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub measures: Vec<Measure>,
    /// The turns that were begun, if the case is a conversation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conversation: Vec<TurnReport>,
    /// What may be wrong with its answer, such as that it was cut off.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The model that wrote its answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered_by: Option<String>,
    /// The models that replied in place of one that was unavailable.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub fallback_models: BTreeSet<String>,
    /// Whether it may have changed anything. `None` in the trials of releases that did not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub has_effects: Option<bool>,
    /// Its case gives the answer, so the agent did not run.
    #[serde(rename = "given", skip_serializing_if = "std::ops::Not::not")]
    pub is_given: bool,
    pub usage: Usage,
    pub turns: u64,
    pub duration_ms: u64,
    pub judge_run_ids: Vec<RunId>,
    /// A digest of what each of those judges was asked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub judge_digests: Vec<String>,
    pub judge_usage: Usage,
    /// The models that judged in place of one that was unavailable.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub judge_fallback_models: BTreeSet<String>,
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
        self.status == Status::Error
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
        self.reuse.as_ref().is_some_and(|reuse| {
            let has_all_verdicts = reuse.judge_saved.requests > 0 && self.judge_usage.requests == 0;
            reuse.is_whole() || (self.is_given && has_all_verdicts)
        })
    }

    /// The run to open: its own or, if its answer was given, its judge's.
    pub fn shown_run(&self) -> Option<&RunId> {
        self.run_id.as_ref().or(self.judge_run_ids.first())
    }

    /// The checks that did not hold.
    pub fn faults(&self) -> impl Iterator<Item = &CheckResult> {
        self.checks.iter().filter(|check| check.status != Status::Passed)
    }

    /// The first thing that went wrong.
    pub fn first_fault(&self) -> Option<String> {
        let of_check = |check: &CheckResult| match (check.status, &check.detail) {
            (Status::Error, Some(detail)) => detail.clone(),
            _ => format!("expected: {}", check.placed()),
        };
        self.error
            .clone()
            .or_else(|| self.faults().find(|check| check.status == self.status).map(of_check))
    }
}
