//! A run's limits, and the one way in which a project, a flag or an earlier run changes them.

use serde::{Deserialize, Serialize};

/// The bounds of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Limits {
    /// Model turns in one agent call.
    pub max_turns: u32,
    /// Retries of one model request after a temporary failure.
    pub max_retries: u32,
    /// How deep agents may be nested, counting the entry agent as 1. A deeper call gets an error
    /// result.
    pub max_depth: u32,
    /// How often an agent may repeat a call and get the same result, with nothing new in between; 0 is off.
    pub max_repeats: u32,
    /// Tokens read and written by all agents, in this run and in those that it resumes.
    pub max_tokens: Option<u64>,
    /// The price of all requests in US dollars, in this run and in those that it resumes.
    pub max_cost_usd: Option<f64>,
    /// The run's whole time, waits for approval included.
    pub timeout_ms: Option<u64>,
    /// Model requests under way at once.
    pub max_concurrency: u32,
    /// Called agents that are running at once, at any depth. Each takes memory, even while it
    /// waits.
    pub max_agents: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_turns: 100,
            max_retries: 4,
            max_depth: 5,
            max_repeats: 5,
            max_tokens: None,
            max_cost_usd: None,
            timeout_ms: None,
            max_concurrency: 32,
            max_agents: 10_000,
        }
    }
}

/// The limits that somebody has set. `None` leaves a limit as it is.
///
/// Build it with every field named, and without `..`. Then a new limit does not compile until each
/// source of limits has it.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LimitChanges {
    pub max_turns: Option<u32>,
    pub max_retries: Option<u32>,
    pub max_depth: Option<u32>,
    pub max_repeats: Option<u32>,
    pub max_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
    pub timeout_ms: Option<u64>,
    pub max_concurrency: Option<u32>,
    pub max_agents: Option<u32>,
}

impl LimitChanges {
    /// These changes, and those of `earlier` to the limits that these leave alone.
    #[must_use]
    pub fn or(self, earlier: Self) -> Self {
        Self {
            max_turns: self.max_turns.or(earlier.max_turns),
            max_retries: self.max_retries.or(earlier.max_retries),
            max_depth: self.max_depth.or(earlier.max_depth),
            max_repeats: self.max_repeats.or(earlier.max_repeats),
            max_tokens: self.max_tokens.or(earlier.max_tokens),
            max_cost_usd: self.max_cost_usd.or(earlier.max_cost_usd),
            timeout_ms: self.timeout_ms.or(earlier.timeout_ms),
            max_concurrency: self.max_concurrency.or(earlier.max_concurrency),
            max_agents: self.max_agents.or(earlier.max_agents),
        }
    }

    /// `limits` with these changes.
    pub fn applied_to(self, limits: &Limits) -> Limits {
        Limits {
            max_turns: self.max_turns.unwrap_or(limits.max_turns),
            max_retries: self.max_retries.unwrap_or(limits.max_retries),
            max_depth: self.max_depth.unwrap_or(limits.max_depth),
            max_repeats: self.max_repeats.unwrap_or(limits.max_repeats),
            max_tokens: self.max_tokens.or(limits.max_tokens),
            max_cost_usd: self.max_cost_usd.or(limits.max_cost_usd),
            timeout_ms: self.timeout_ms.or(limits.timeout_ms),
            max_concurrency: self.max_concurrency.unwrap_or(limits.max_concurrency),
            max_agents: self.max_agents.unwrap_or(limits.max_agents),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turns(most: u32) -> LimitChanges {
        LimitChanges { max_turns: Some(most), ..LimitChanges::default() }
    }

    #[test]
    fn a_limit_that_is_not_changed_stays() {
        let limits = Limits { max_tokens: Some(9), max_depth: 2, ..Limits::default() };
        assert_eq!(turns(3).applied_to(&limits), Limits { max_turns: 3, ..limits });
    }

    #[test]
    fn the_newer_change_wins() {
        let earlier = LimitChanges { max_tokens: Some(9), ..turns(5) };
        assert_eq!(turns(3).or(earlier), LimitChanges { max_turns: Some(3), ..earlier });
    }
}
