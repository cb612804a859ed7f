//! A limit on tokens and money, of one run or of many together.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::events::{Limit, RunError, Usage};

/// Limits on tokens and cost, and the usage so far. Clones share the same count.
#[derive(Clone, Debug)]
pub struct Budget {
    pub(crate) max_tokens: Option<u64>,
    max_cost_usd: Option<f64>,
    used: Arc<Mutex<Used>>,
}

#[derive(Clone, Copy, Debug)]
struct Used {
    reported: Usage,
    /// The tokens of the requests whose provider did not count them.
    estimated_tokens: u64,
}

impl Budget {
    /// A budget of which `spent` has already been used.
    pub fn new(max_tokens: Option<u64>, max_cost_usd: Option<f64>, spent: Usage) -> Self {
        Self {
            max_tokens,
            max_cost_usd,
            used: Arc::new(Mutex::new(Used { reported: spent, estimated_tokens: 0 })),
        }
    }

    fn used(&self) -> MutexGuard<'_, Used> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The limits, in tokens and US dollars.
    pub fn limits(&self) -> (Option<u64>, Option<f64>) {
        (self.max_tokens, self.max_cost_usd)
    }

    /// What has been used.
    pub fn usage(&self) -> Usage {
        self.used().reported
    }

    /// Adds to what has been used.
    pub fn spend(&self, usage: Usage) {
        self.used().reported += usage;
    }

    /// Looks at the error of a run that used another copy of this budget, such as one on a worker.
    /// If that copy was used up, this one is marked as used up too.
    pub fn note(&self, error: &RunError) {
        let mut used = self.used();
        match *error {
            RunError::Limit(Limit::MaxTokens(most)) if self.max_tokens == Some(most) => {
                used.estimated_tokens = most;
            }
            RunError::Limit(Limit::MaxCost(most)) if self.max_cost_usd == Some(most) => {
                used.reported.cost_usd =
                    Some(used.reported.cost_usd.map_or(most, |spent| spent.max(most)));
            }
            _ => {}
        }
    }

    /// Adds estimated tokens. Returns true the first time, so that the caller can warn once.
    pub(crate) fn spend_estimate(&self, tokens: u64) -> bool {
        let mut used = self.used();
        let before = used.estimated_tokens;
        used.estimated_tokens = before.saturating_add(tokens.max(1));
        before == 0
    }

    pub(crate) fn check(&self) -> Result<(), RunError> {
        let Used { reported, estimated_tokens } = *self.used();
        let tokens = reported.total_tokens().saturating_add(estimated_tokens);
        Err(match (self.max_tokens, self.max_cost_usd, reported.cost_usd) {
            (Some(most), ..) if tokens >= most => RunError::Limit(Limit::MaxTokens(most)),
            (_, Some(most), Some(cost)) if cost >= most => RunError::Limit(Limit::MaxCost(most)),
            (_, Some(_), None) if reported.requests > 0 => RunError::Model(
                "a reply came without its usage, so max_cost_usd cannot be enforced".into(),
            ),
            _ => return Ok(()),
        })
    }

    /// The error to end with, if the budget is used up.
    pub fn refusal(&self) -> Option<RunError> {
        self.check().err()
    }
}
