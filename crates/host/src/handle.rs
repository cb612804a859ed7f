//! A live run, and its open questions.

use std::{collections::BTreeMap, sync::Arc};

use llm_do_project::{
    CancelHandle, RuntimeEvent,
    events::{AgentEvent, Answerer, ApprovalRequest, CancelReason, RunId, StepId},
    runtime::{Approver, Decision, SteerHandle, async_trait},
};
use tokio::sync::watch;

use crate::{notifier::Notifier, spec::Approvals};

/// Answers, steers and cancels a run of this process. Clones are handles on the same run.
#[derive(Clone, Debug)]
pub struct RunHandle {
    id: RunId,
    cancel: CancelHandle,
    steering: SteerHandle,
    /// Whether the run can be found in the log, once that is known.
    is_stored: watch::Sender<Option<bool>>,
    questions: watch::Sender<BTreeMap<StepId, Question>>,
}

#[derive(Debug)]
struct Question {
    request: Arc<ApprovalRequest>,
    /// The first answer, from wherever it came.
    answer: Option<(Decision, Answerer)>,
}

impl RunHandle {
    pub(crate) fn new(id: RunId, cancel: CancelHandle, steering: SteerHandle) -> Self {
        Self {
            id,
            cancel,
            steering,
            is_stored: watch::Sender::default(),
            questions: watch::Sender::default(),
        }
    }

    /// The run's id.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// Notes whether the run has reached the log. Only the first word counts.
    pub(crate) fn settle(&self, is_stored: bool) {
        if self.is_stored.borrow().is_none() {
            self.is_stored.send_replace(Some(is_stored));
        }
    }

    /// Whether other processes can find the run by now.
    #[doc(hidden)]
    pub fn is_stored(&self) -> bool {
        *self.is_stored.borrow() == Some(true)
    }

    /// Waits until other processes can find the run. False if they never will.
    #[doc(hidden)]
    pub async fn until_stored(&self) -> bool {
        // It cannot fail while `self` holds the sender.
        let _ = self.is_stored.subscribe().wait_for(Option::is_some).await;
        self.is_stored()
    }

    /// Stops the run.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Sends the entry agent a message, which its model gets ahead of its next request. The tools that
    /// are running go on. False if the message is blank, or the run can no longer take it.
    #[must_use = "the message may have come too late"]
    pub fn steer(&self, content: impl Into<String>) -> bool {
        self.steering.steer(content, Vec::new())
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
        self.decide_as(step, decision, Answerer::default())
    }

    /// Like [`decide`](Self::decide), and records who has answered.
    #[must_use = "the answer may have come too late"]
    pub fn decide_as(&self, step: StepId, decision: Decision, answerer: Answerer) -> bool {
        self.questions.send_if_modified(|questions| match questions.get_mut(&step) {
            Some(Question { answer: answer @ None, .. }) => {
                *answer = Some((decision, answerer));
                true
            }
            _ => false,
        })
    }

    /// Sees each event before the log or any reader does, so that a request can be answered as soon
    /// as anyone sees it.
    pub(crate) fn observe(&self, event: &RuntimeEvent) {
        match event.agent_event() {
            Some(AgentEvent::ApprovalRequested(request)) => {
                self.questions.send_modify(|questions| {
                    questions.insert(
                        request.step_id,
                        Question { request: request.clone(), answer: None },
                    );
                });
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
        let mut questions = self.questions.subscribe();
        let mut answer = None;
        let answered = questions.wait_for(|questions| {
            answer = questions.get(&step).and_then(|question| question.answer.clone());
            answer.is_some()
        });
        // It cannot fail while `self` holds the sender.
        let _ = answered.await.map(drop);
        answer.map_or(Decision::Unavailable, |(decision, _)| decision)
    }
}

/// The approver of one run. It takes the first answer: the project's approver's, or one through the handle.
pub(crate) struct HostApprover {
    pub(crate) handle: RunHandle,
    pub(crate) approvals: Approvals,
    pub(crate) of_project: Option<Arc<dyn Approver>>,
    pub(crate) notifier: Option<Notifier>,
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

    fn takes_forms(&self) -> bool {
        match self.approvals {
            Approvals::Ask => self.available().is_some_and(|approver| approver.takes_forms()),
            Approvals::Wait => true,
            // The tool that asks is running, and cannot wait for a later run.
            Approvals::Defer => false,
        }
    }

    fn answerer(&self, request: &ApprovalRequest) -> Answerer {
        let questions = self.handle.questions.borrow();
        let answer = questions.get(&request.step_id).and_then(|question| question.answer.as_ref());
        answer.map(|(_, answerer)| answerer.clone()).unwrap_or_default()
    }

    async fn decide(&self, request: &ApprovalRequest) -> Decision {
        let ask = async {
            let (decision, answerer) = match self
                .available()
                .filter(|approver| request.form.is_none() || approver.takes_forms())
            {
                _ if self.approvals == Approvals::Defer => (Decision::Later, Answerer::default()),
                Some(approver) => (approver.decide(request).await, approver.answerer(request)),
                None => (Decision::Unavailable, Answerer::default()),
            };
            if decision != Decision::Unavailable || self.approvals != Approvals::Wait {
                // If another answer has come first, that one stands.
                let _ = self.handle.decide_as(request.step_id, decision, answerer);
            }
            std::future::pending().await
        };
        // A run that defers the question can be answered only once it has ended, and notifies then.
        let notifier = self.notifier.as_ref().filter(|_| self.approvals != Approvals::Defer);
        let question = notifier.map(|notifier| notifier.ask(self.handle.id(), request));
        let answer = tokio::select! {
            biased;
            answer = self.handle.answer_for(request.step_id) => answer,
            never = ask => never,
        };
        if let (Decision::Unavailable | Decision::Later, Some(question)) = (&answer, question) {
            question.leave_unanswered();
        }
        answer
    }
}
