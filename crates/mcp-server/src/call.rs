//! The run that serves one tool call.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use llm_do_host::{
    HostError, RunHandle, RunSpec,
    project::{
        Outcome, Runtime, RuntimeEvent,
        events::{AgentEvent, CancelReason, EventKind, StepOrigin},
        runtime::new_run_id,
    },
};
use llm_do_ui_adapter::{describe_failure, subject_of};
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, mpsc},
    task::JoinHandle,
};

use crate::AgentTools;

/// How many progress lines are queued for a slow client. Further ones are dropped.
const PROGRESS_BACKLOG: usize = 256;
const MAX_LINE_CHARS: usize = 300;
/// How long a run waits for its client to come back with an answer.
const PARKED_FOR: Duration = Duration::from_secs(3600);

/// Dropping it cancels the run.
pub(crate) struct Call {
    pub(crate) agent: Runtime,
    pub(crate) run: RunHandle,
    pub(crate) progress: mpsc::Receiver<String>,
    /// Notified when a question has been opened or closed.
    pub(crate) questions: Arc<Notify>,
    pub(crate) end: JoinHandle<Outcome>,
}

impl Drop for Call {
    fn drop(&mut self) {
        self.run.cancel();
    }
}

/// With `may_redact`, the line has no output that the hooks have not passed, since the client may
/// show it to a model. The warning about a failed hook may quote such output too.
fn progress_line(event: &RuntimeEvent, may_redact: bool) -> Option<String> {
    let EventKind::Agent { scope, event } = &event.kind else { return None };
    let line = match event {
        AgentEvent::ModelRequested { model, .. } => format!("asking {model}"),
        AgentEvent::StepStarted { call, origin, .. } if *origin != StepOrigin::Entry => {
            format!("{} {}", call.name, subject_of(&call.args))
        }
        AgentEvent::ToolProgress { tool, .. } if may_redact => format!("{tool} is running"),
        AgentEvent::ToolProgress { tool, message, .. } => {
            format!("{tool}: {}", message.lines().next_back()?)
        }
        AgentEvent::StepFinished { result, .. } if let Some(failed) = result.failed_command() => {
            format!("{} has failed: {}", result.tool, describe_failure(&failed))
        }
        AgentEvent::Background(job) => {
            let mut failed = job.failure()?;
            if may_redact {
                failed.last_lines.clear();
            }
            format!("job {} has failed: {}", job.job, describe_failure(&failed))
        }
        AgentEvent::StepFinished { result, .. } => {
            format!("{} has {}", result.tool, if result.is_error { "failed" } else { "finished" })
        }
        AgentEvent::Retrying { attempt, reason, .. } => format!("retry {attempt}: {reason}"),
        AgentEvent::Warning(_) if may_redact => "warning: see the stored run".to_owned(),
        AgentEvent::Warning(message) => format!("warning: {message}"),
        _ => return None,
    };
    Some(format!("[{}] {:.MAX_LINE_CHARS$}", scope.agent, line.trim_end()))
}

impl Call {
    pub(crate) async fn start(
        tools: &AgentTools,
        agent: Runtime,
        spec: RunSpec,
        slot: OwnedSemaphorePermit,
    ) -> Result<Self, HostError> {
        let ((lines, progress), questions) =
            (mpsc::channel(PROGRESS_BACKLOG), Arc::new(Notify::new()));
        let changed = questions.clone();
        let may_redact = agent.may_redact();
        let read = move |event: &RuntimeEvent| match event.agent_event() {
            Some(AgentEvent::ApprovalRequested(_) | AgentEvent::ApprovalResolved { .. }) => {
                changed.notify_one();
            }
            _ => drop(progress_line(event, may_redact).map(|line| lines.try_send(line))),
        };
        let (run, running) = tools.host.start(spec, read).await?;
        let end = tokio::spawn(async move {
            let _slot = slot;
            running.await
        });
        Ok(Self { agent, run, progress, questions, end })
    }

    pub(crate) async fn outcome(end: &mut JoinHandle<Outcome>) -> Outcome {
        end.await.unwrap_or(Outcome::Cancelled(CancelReason::Terminated))
    }
}

/// In the current revision, a call ends at a question and is made again with the answer. Its run waits here meanwhile.
#[derive(Default)]
pub(crate) struct Parked(Mutex<HashMap<String, Call>>);

impl Parked {
    fn calls(&self) -> MutexGuard<'_, HashMap<String, Call>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Parks a call, and returns the unguessable `requestState` with which the client resumes it.
    pub(crate) fn park(self: &Arc<Self>, call: Call) -> String {
        let ticket = new_run_id().to_string();
        self.calls().insert(ticket.clone(), call);
        let (parked, own) = (Arc::downgrade(self), ticket.clone());
        tokio::spawn(async move {
            tokio::time::sleep(PARKED_FOR).await;
            parked.upgrade().map(|parked| parked.take(&own));
        });
        ticket
    }

    pub(crate) fn take(&self, ticket: &str) -> Option<Call> {
        self.calls().remove(ticket)
    }
}
