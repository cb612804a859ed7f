//! Runs the project's `Notification` hooks when a task begins to wait for a person.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use llm_do_project::{
    Notice, Outcome, Project,
    events::{ApprovalRequest, RunError, RunId},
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
    warn: Warn,
    /// How many questions have had no answer.
    unanswered: Arc<AtomicUsize>,
    hooks: TaskTracker,
}

/// A question that a person has been asked. It counts as settled once this is dropped.
pub(crate) struct OpenQuestion(Option<Arc<AtomicUsize>>);

impl OpenQuestion {
    /// Nobody has answered, so the run will stop and go on waiting. They have been told of that wait.
    pub(crate) fn leave_unanswered(mut self) {
        self.0 = None;
    }
}

impl Drop for OpenQuestion {
    fn drop(&mut self) {
        if let Some(unanswered) = &self.0 {
            unanswered.fetch_sub(1, SeqCst);
        }
    }
}

impl Notifier {
    /// `None` if the project has no such hook.
    pub(crate) fn new(
        project: &Arc<Project>,
        log: Option<Arc<dyn RunLog>>,
        group: Option<Group>,
        warn: &Warn,
    ) -> Option<Self> {
        project.notifies().then(|| Self {
            project: project.clone(),
            log,
            group,
            warn: warn.clone(),
            unanswered: Arc::default(),
            hooks: TaskTracker::new(),
        })
    }

    /// The run is asking a person, and waits for the answer.
    pub(crate) fn ask(&self, run: &RunId, request: &ApprovalRequest) -> OpenQuestion {
        // A second question while the first is open is the same wait.
        if self.unanswered.fetch_add(1, SeqCst) == 0 {
            let notifier = self.clone();
            let run = run.clone();
            let request = request.clone();
            self.hooks.spawn(async move { notifier.notify(run, request).await });
        }
        OpenQuestion(Some(self.unanswered.clone()))
    }

    /// Notifies if the run has stopped to wait, and waits for all its hooks.
    pub(crate) async fn finish(self, run: &RunId, outcome: &Outcome) {
        let may_wait =
            matches!(outcome, Outcome::Paused | Outcome::Failed(RunError::NeedsApproval { .. }));
        let has_notified = self.unanswered.load(SeqCst) > 0;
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
