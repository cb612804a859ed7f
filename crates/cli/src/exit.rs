use llm_do_project::{
    Outcome,
    events::{CancelReason, RunError},
};

/// The exit codes. Scripts depend on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Failed = 1,
    Usage = 2,
    Limit = 3,
    NeedsApproval = 4,
    /// A case of an eval has failed, or the eval is worse than its baseline.
    CheckFailed = 5,
    Interrupted = 130,
    OutputClosed = 141,
    Terminated = 143,
}

impl From<CancelReason> for Exit {
    fn from(reason: CancelReason) -> Self {
        match reason {
            CancelReason::Terminated => Self::Terminated,
            CancelReason::ReaderGone => Self::OutputClosed,
            _ => Self::Interrupted,
        }
    }
}

impl From<&Outcome> for Exit {
    fn from(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Completed(_) => Self::Success,
            Outcome::Failed(RunError::InvalidProject(_) | RunError::InvalidInput(_)) => Self::Usage,
            Outcome::Failed(RunError::Limit(_)) => Self::Limit,
            Outcome::Failed(RunError::NeedsApproval { .. }) => Self::NeedsApproval,
            Outcome::Paused => Self::NeedsApproval,
            Outcome::Cancelled(reason) => (*reason).into(),
            Outcome::Failed(_) => Self::Failed,
        }
    }
}
