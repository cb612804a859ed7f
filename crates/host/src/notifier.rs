//! Runs the project's `Notification` hooks when a task begins to wait for a person.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use llm_do_project::{
    Notice, Outcome, Project, RuntimeEvent,
    events::{AgentEvent, ApprovalRequest, RunError, RunId, StepId},
};
use tokio_util::task::TaskTracker;

use crate::{
    error::{HostError, short},
    group::Group,
    log::RunLog,
};

/// Tells the user of something that no event can carry.
pub type Warn = Arc<dyn Fn(&str) + Send + Sync>;

/// Watches one run.
#[derive(Clone)]
pub(crate) struct Notifier {
    project: Arc<Project>,
    /// `None` for a run that is not stored, which can be answered only where it is shown.
    log: Option<Arc<dyn RunLog>>,
    group: Option<Group>,
    /// The run pauses at a question, so nobody can answer until it has ended.
    defers: bool,
    warn: Warn,
    /// The steps that have asked, and have had no answer.
    unanswered: Arc<Mutex<HashSet<StepId>>>,
    hooks: TaskTracker,
}

impl Notifier {
    /// `None` if the project has no such hook.
    pub(crate) fn new(
        project: &Arc<Project>,
        log: Option<Arc<dyn RunLog>>,
        group: Option<Group>,
        defers: bool,
        warn: &Warn,
    ) -> Option<Self> {
        project.notifies().then(|| Self {
            project: project.clone(),
            log,
            group,
            defers,
            warn: warn.clone(),
            unanswered: Arc::default(),
            hooks: TaskTracker::new(),
        })
    }

    fn unanswered(&self) -> MutexGuard<'_, HashSet<StepId>> {
        self.unanswered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn observe(&self, event: &RuntimeEvent) {
        match event.agent_event() {
            Some(AgentEvent::ApprovalRequested(request)) if !self.defers => {
                let mut unanswered = self.unanswered();
                // A second question while the first is open is the same wait.
                if unanswered.is_empty() {
                    let notifier = self.clone();
                    let run = event.run_id.clone();
                    let request = ApprovalRequest::clone(request);
                    self.hooks.spawn(async move { notifier.notify(run, request).await });
                }
                unanswered.insert(request.step_id);
            }
            Some(AgentEvent::ApprovalResolved { step_id, answered_by: Some(_), .. }) => {
                self.unanswered().remove(step_id);
            }
            _ => {}
        }
    }

    /// Notifies if the run has stopped to wait, and waits for all its hooks.
    pub(crate) async fn finish(self, run: &RunId, outcome: &Outcome) {
        let may_wait =
            matches!(outcome, Outcome::Paused | Outcome::Failed(RunError::NeedsApproval { .. }));
        let has_notified = !self.unanswered().is_empty();
        if let Some(log) = self.log.as_ref().filter(|_| may_wait && !has_notified) {
            match log.info(run).await {
                Ok(info) => {
                    if let Some(call) = info.waiting.iter().find(|call| call.needs_approval) {
                        self.notify(run.clone(), call.to_request()).await;
                    }
                }
                Err(error) => self.report(&HostError::from(error)),
            }
        }
        self.hooks.close();
        self.hooks.wait().await;
    }

    async fn notify(&self, run_id: RunId, request: ApprovalRequest) {
        if let Some(group) = &self.group {
            // If the log cannot say whether another has notified, once too often is the smaller harm.
            if !group.claim_notification().await.unwrap_or(true) {
                return;
            }
        }
        let command = match (&self.log, &request.form) {
            (None, _) => String::new(),
            (Some(_), None) => {
                format!("llm-do runs approve {} {}", short(&run_id), request.step_id)
            }
            (Some(_), Some(_)) => {
                format!("llm-do runs approve {} {} --answer JSON", short(&run_id), request.step_id)
            }
        };
        let notice = Notice { run_id, request, command, is_batch: self.group.is_some() };
        if let Err(error) = self.project.notify(&notice).await {
            self.report(&error);
        }
    }

    fn report(&self, error: &dyn std::fmt::Display) {
        (self.warn)(&format!("nobody may have been told that a run waits: {error}"));
    }
}
