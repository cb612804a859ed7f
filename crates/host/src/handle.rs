//! A live run, and its open questions.

use std::{collections::BTreeMap, sync::Arc};

use llm_do_project::{
    CancelHandle, RuntimeEvent,
    events::{AgentEvent, ApprovalRequest, CancelReason, RunId, StepId},
    runtime::{Approver, Decision, async_trait},
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::spec::Approvals;

/// Answers and cancels a run of this process. Clones are handles on the same run.
#[derive(Clone, Debug)]
pub struct RunHandle {
    id: RunId,
    cancel: CancelHandle,
    /// Fires once the run is in the log, or never will be.
    pub(crate) stored: CancellationToken,
    questions: watch::Sender<BTreeMap<StepId, Question>>,
}

#[derive(Debug)]
struct Question {
    request: Arc<ApprovalRequest>,
    /// The first answer, from wherever it came.
    answer: Option<Decision>,
}

impl RunHandle {
    pub(crate) fn new(id: RunId, cancel: CancelHandle) -> Self {
        Self { id, cancel, stored: CancellationToken::new(), questions: watch::Sender::default() }
    }

    /// The run's id.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// Stops the run.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    pub(crate) fn terminate(&self) {
        self.cancel.cancel_because(CancelReason::Terminated);
    }

    /// The requests for approval that nobody has answered yet.
    pub fn pending(&self) -> Vec<Arc<ApprovalRequest>> {
        let questions = self.questions.borrow();
        let open = questions.values().filter(|question| question.answer.is_none());
        open.map(|question| question.request.clone()).collect()
    }

    /// Answers the request of this step. False if it has none, or another answer has come first.
    #[must_use = "the answer may have come too late"]
    pub fn decide(&self, step: StepId, decision: Decision) -> bool {
        self.questions.send_if_modified(|questions| match questions.get_mut(&step) {
            Some(Question { answer: answer @ None, .. }) => {
                *answer = Some(decision);
                true
            }
            _ => false,
        })
    }

    /// Gets each event before the log or any reader does, so whoever sees a question can answer it at once.
    pub(crate) fn observe(&self, event: &RuntimeEvent) {
        match event.agent_event() {
            Some(AgentEvent::ApprovalRequested(request)) => {
                self.questions.send_modify(|questions| {
                    questions.insert(
                        request.step_id,
                        Question { request: request.clone(), answer: None },
                    );
                })
            }
            Some(
                AgentEvent::ApprovalResolved { step_id, .. }
                | AgentEvent::ApprovalDeferred { step_id, .. },
            ) => {
                self.questions.send_modify(|questions| drop(questions.remove(step_id)));
            }
            _ => {}
        }
    }

    async fn answer_for(&self, step: StepId) -> Decision {
        let (mut questions, mut answer) = (self.questions.subscribe(), None);
        let answered = questions.wait_for(|questions| {
            answer = questions.get(&step).and_then(|question| question.answer.clone());
            answer.is_some()
        });
        // It cannot fail while `self` holds the sender.
        let _ = answered.await.map(drop);
        answer.unwrap_or(Decision::Unavailable)
    }
}

/// The approver of one run. It takes the first answer: the project's approver's, or one through the handle.
pub(crate) struct HostApprover {
    pub(crate) handle: RunHandle,
    pub(crate) approvals: Approvals,
    pub(crate) of_project: Option<Arc<dyn Approver>>,
}

impl HostApprover {
    fn available(&self) -> Option<&Arc<dyn Approver>> {
        self.of_project.as_ref().filter(|approver| approver.is_available())
    }
}

#[async_trait]
impl Approver for HostApprover {
    fn is_available(&self) -> bool {
        self.approvals != Approvals::Ask || self.available().is_some()
    }

    async fn decide(&self, request: &ApprovalRequest) -> Decision {
        let ask = async {
            let decision = match self.available() {
                _ if self.approvals == Approvals::Defer => Decision::Later,
                Some(approver) => approver.decide(request).await,
                None => Decision::Unavailable,
            };
            if decision != Decision::Unavailable || self.approvals != Approvals::Wait {
                // If another answer has come first, that one stands.
                let _ = self.handle.decide(request.step_id, decision);
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            answer = self.handle.answer_for(request.step_id) => answer,
            never = ask => never,
        }
    }
}
