use async_trait::async_trait;

use crate::events::ApprovalRequest;

/// Answers requests for approval, for the whole tree of agents.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Decides on one call; several may be waiting at once. The run's callback has seen the request
    /// by now. Dropping the future withdraws the question.
    async fn decide(&self, request: &ApprovalRequest) -> Decision;

    /// Whether anybody is there. If not, no request is made, and none shows in the events.
    fn is_available(&self) -> bool {
        true
    }
}

/// An [`Approver`]'s answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Run the call.
    Approve,
    /// Run it, and for the rest of the run all that the request's `rule` allows.
    ApproveForRun,
    /// Do not run it. The model is told, with this reason if there is one.
    Deny(Option<String>),
    /// The answer comes later, through [`Checkpoint::give_decision`](crate::Checkpoint::give_decision).
    /// The run pauses once the steps beside this one have ended.
    Later,
    /// Nobody is there to answer.
    Unavailable,
}
