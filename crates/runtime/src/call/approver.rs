use async_trait::async_trait;
use serde_json::{Map, Value};

use crate::events::{Answerer, ApprovalRequest};

/// Answers requests for approval, for the whole tree of agents.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Decides on one call; several may be waiting at once. The run's callback has seen the request
    /// by now. Dropping the future withdraws the question.
    async fn decide(&self, request: &ApprovalRequest) -> Decision;

    /// Who gave the answer that [`decide`](Self::decide) has just returned for `request`, for the
    /// run's record. By default it is the embedding program, and no user is named.
    fn answerer(&self, request: &ApprovalRequest) -> Answerer {
        let _ = request;
        Answerer::default()
    }

    /// Whether anyone can answer. If not, no request is made, and none shows in the events.
    fn is_available(&self) -> bool {
        true
    }

    /// Whether the approver can show a [`form`](ApprovalRequest::form), which is a running tool's
    /// question. If not, it is sent none.
    fn takes_forms(&self) -> bool {
        false
    }
}

/// An [`Approver`]'s answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Run the call.
    Approve,
    /// Run the call, and allow everything that matches the request's `rule` for the rest of the
    /// run.
    ApproveForRun,
    /// Do not run it. The model is told, with this reason if there is one.
    Deny(Option<String>),
    /// The answer comes later, through
    /// [`Checkpoint::give_decision_as`](crate::Checkpoint::give_decision_as). The run pauses once
    /// its other running steps have ended.
    Later,
    /// Nobody is there to answer.
    Unavailable,
    /// Yes, with these values for the request's form. A field that is left out has its default.
    Fill(Map<String, Value>),
}

impl Decision {
    pub(crate) fn is_yes(&self) -> bool {
        matches!(self, Self::Approve | Self::ApproveForRun | Self::Fill(_))
    }
}

/// A decision for a step that waited in an earlier run.
#[derive(Clone, Debug)]
pub(crate) struct GivenDecision {
    pub(crate) decision: Decision,
    /// `None` if it comes from a journal that does not say.
    pub(crate) answered_by: Option<Answerer>,
}
