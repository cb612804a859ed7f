//! What a report says about reuse.

#![expect(missing_docs, reason = "the manual describes the fields")]

use std::{cmp::Reverse, collections::BTreeMap};

use llm_do_host::project::events::Usage;
use serde::{Deserialize, Serialize};

use crate::{case_report::CaseReport, report::sum, trial_report::Trial};

/// What a trial took, with its reused replies counted as when a model wrote them.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Figures {
    pub usage: Usage,
    pub duration_ms: u64,
}

impl std::ops::AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        self.usage += other.usage;
        self.duration_ms = self.duration_ms.saturating_add(other.duration_ms);
    }
}

/// The same for all trials of a model.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ModelFigures {
    pub usage: Usage,
    pub median_duration_ms: u64,
}

/// What a trial has taken from the source.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TrialReuse {
    pub saved: Usage,
    pub judge_saved: Usage,
    pub original: Figures,
    /// Why a model was first asked anew, if one was.
    pub why_anew: Option<String>,
}

impl TrialReuse {
    /// Adds that of the next turn.
    pub(crate) fn add(&mut self, next: Self) {
        self.saved += next.saved;
        self.judge_saved += next.judge_saved;
        self.original += next.original;
        self.why_anew = self.why_anew.take().or(next.why_anew);
    }

    /// Whether it has reused replies, and its agents have asked no model.
    pub fn is_whole(&self) -> bool {
        self.saved.requests > 0 && self.why_anew.is_none()
    }
}

/// What an eval has taken from its source.
#[derive(Serialize, Deserialize)]
pub struct ReuseReport {
    pub source: String,
    /// The counts of the trials.
    pub whole: usize,
    pub partly: usize,
    pub anew: usize,
    pub saved: Usage,
    pub judge_saved: Usage,
    /// The commonest comes first.
    pub reasons: Vec<Reason>,
}

/// Why some trials have asked a model.
#[derive(Serialize, Deserialize)]
pub struct Reason {
    pub reason: String,
    pub trials: usize,
}

impl ReuseReport {
    pub(crate) fn new(source: String, cases: &[CaseReport]) -> Self {
        let trials = || cases.iter().flat_map(|case| &case.trials);
        let reuses = || trials().filter_map(|trial| trial.reuse.as_ref());
        let whole = trials().filter(|trial| trial.is_wholly_reused()).count();
        let has_replies = |trial: &&Trial| {
            trial.is_wholly_reused() || trial.reuse.as_ref().is_some_and(|it| it.saved.requests > 0)
        };
        let with_replies = trials().filter(has_replies).count();
        let mut counts = BTreeMap::<_, usize>::new();
        for reason in reuses().filter_map(|reuse| reuse.why_anew.as_ref()) {
            *counts.entry(reason).or_default() += 1;
        }
        let reason = |(reason, trials): (&String, usize)| Reason { reason: reason.clone(), trials };
        let mut reasons: Vec<_> = counts.into_iter().map(reason).collect();
        reasons.sort_by_key(|reason| Reverse(reason.trials));
        Self {
            source,
            whole,
            partly: with_replies - whole,
            anew: trials().count() - with_replies,
            saved: sum(reuses().map(|reuse| reuse.saved)),
            judge_saved: sum(reuses().map(|reuse| reuse.judge_saved)),
            reasons,
        }
    }
}
