//! The status of a stored run.

use std::fmt;

use llm_do_runtime_events::Outcome;
use serde::{Deserialize, Serialize};

/// The status of a stored run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Its process is still running it.
    Running,
    /// Its process died.
    Interrupted,
    /// It answered.
    Completed,
    /// It failed, reached a limit or lacked an approval.
    Error,
    /// It was stopped from outside.
    Cancelled,
    /// It waits for its caller.
    Paused,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl From<&Outcome> for Status {
    #[allow(
        clippy::match_wildcard_for_single_variants,
        reason = "without the feature `exhaustive`, the match needs a wildcard"
    )]
    fn from(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Completed(_) => Self::Completed,
            Outcome::Cancelled(_) => Self::Cancelled,
            Outcome::Paused => Self::Paused,
            _ => Self::Error,
        }
    }
}
