//! How an item has ended, and the breaker that watches those endings.

use llm_do_host::{
    Facts, Loss,
    project::{
        Outcome, Project,
        events::{RunError, RunId, Saving, Usage},
    },
};

/// How many consecutive items must be blocked before the work stops. One is not enough, since an
/// error such as a 403 can be caused by a single row's content.
const MAX_BLOCKED_IN_A_ROW: usize = 3;
const MAX_FAILURES_IN_A_ROW: usize = 25;

/// How an item's task has ended.
pub struct Ended {
    /// The newest run.
    pub run_id: RunId,
    /// How that ended.
    pub outcome: Outcome,
    /// What the runs have used.
    pub usage: Usage,
    /// What the replies that they have reused took when a model wrote them.
    pub saving: Saving,
    /// How long they took.
    pub duration_ms: u64,
    /// A call waits for an approval that can still be given.
    pub is_waiting: bool,
    /// Nobody can tell what it has done, so it has not been run again.
    pub is_lost: bool,
    /// Why a model could not be used at all, by any of the agents.
    pub blocked_by: Option<String>,
    /// What may be wrong with its answer, such as that it was cut off.
    pub warnings: Vec<String>,
    /// All that its events add up to, such as the model that answered.
    pub facts: Facts,
}

/// Whether doing the task anew could repeat a side effect, or forget a no.
pub(crate) fn has_effects(facts: &Facts, project: &Project) -> bool {
    facts.side_effects + facts.earlier_effects > 0
        || facts.has_refusal
        || (facts.has_run_entry_code && !project.runtime().entry_code_is_repeatable())
}

impl Ended {
    pub(crate) fn new(run_id: RunId, outcome: Outcome, is_waiting: bool, facts: &Facts) -> Self {
        let mut warnings = facts.warnings.clone();
        warnings.extend(facts.doubts());
        Self {
            run_id,
            blocked_by: facts.blocked_by().filter(|_| !matches!(outcome, Outcome::Cancelled(_))),
            outcome,
            usage: facts.usage,
            saving: facts.saving,
            duration_ms: facts.duration_ms,
            is_waiting,
            is_lost: false,
            facts: facts.clone(),
            warnings,
        }
    }

    /// An item that has failed without a run.
    pub(crate) fn refused(run_id: RunId, why: String) -> Self {
        Self::new(run_id, Outcome::Failed(RunError::InvalidInput(why)), false, &Facts::default())
    }

    pub(crate) fn lost(run_id: RunId, loss: &Loss, usage: Usage) -> Self {
        let why = format!(
            "it has begun before, and nobody can tell what it did: {loss}; to run it anew, which may repeat its side effects and forgets any no or cancel that it had, pass --repeat-effects"
        );
        Self { is_lost: true, usage, ..Self::refused(run_id, why) }
    }

    /// Why it has no answer.
    pub fn error(&self) -> Option<String> {
        Some(match &self.outcome {
            Outcome::Completed(_) => return None,
            Outcome::Failed(
                error @ (RunError::NeedsApproval { hook_reason: Some(_), .. }
                | RunError::NeedsApproval { rerun_reason: Some(_), .. }),
            ) => {
                let advice = if self.is_waiting {
                    format!("answer it with `llm-do runs approve {}`", self.run_id)
                } else {
                    "a person must be asked".to_owned()
                };
                format!("{error}; no allow rule covers that, so {advice}")
            }
            Outcome::Failed(error @ RunError::NeedsApproval { rule, .. }) => {
                let rule = rule.to_string().replace('\'', r"'\''");
                format!("{error}; to let it run, pass --allow '{rule}'")
            }
            Outcome::Failed(error) => error.to_string(),
            Outcome::Paused => "it waits for an approval".into(),
            Outcome::Cancelled(_) => RunError::Cancelled.to_string(),
        })
    }
}

/// A circuit breaker, which detects a fault that would affect every item.
#[derive(Default)]
pub struct Breaker {
    blocked: usize,
    failures: usize,
    fault: Option<String>,
}

impl Breaker {
    /// Takes the next item that has ended.
    pub fn note(&mut self, ended: &Ended) {
        if ended.is_lost {
            return;
        }
        let is_providers =
            matches!(ended.outcome, Outcome::Failed(RunError::Model(_) | RunError::Internal(_)));
        self.blocked = if ended.blocked_by.is_some() { self.blocked + 1 } else { 0 };
        self.failures = if is_providers { self.failures + 1 } else { 0 };
        if self.blocked == MAX_BLOCKED_IN_A_ROW || self.failures == MAX_FAILURES_IN_A_ROW {
            self.fault = self.fault.take().or(ended.blocked_by.clone()).or(ended.error());
        }
    }

    /// The fault, once it has been noticed.
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }
}
