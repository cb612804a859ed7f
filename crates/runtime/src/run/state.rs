//! The state of one run.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    call::approver::Approver,
    events::{
        CancelReason, Limit, Outcome, Rule, RunError, RunId, RunOptions, RunSettings, StepId, Usage,
    },
    history::checkpoint::Checkpoint,
    run::{
        attachments::AttachmentSource, cancel::CancelHandle, queue::EventQueue, secrets::Secrets,
        session::Session,
    },
};

/// What a runtime gives each of its runs.
#[derive(Clone, Default)]
pub(crate) struct Config {
    pub(crate) settings: RunSettings,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) attachments: Option<Arc<dyn AttachmentSource>>,
    pub(crate) secrets: Secrets,
}

pub(crate) struct Run {
    pub(crate) config: Config,
    /// An entry function does not count towards `max_depth`.
    pub(crate) begins_with_code: bool,
    pub(crate) options: Arc<RunOptions>,
    pub(crate) queue: EventQueue,
    pub(crate) cancel: CancelHandle,
    /// Cancelled when the run must end, for a cause inside it or outside.
    pub(crate) stop: CancellationToken,
    /// The settings' allow rules, and those that approvals have added.
    pub(crate) allow: watch::Sender<Vec<Rule>>,
    /// Counts requests rather than agents, so that a parent that waits holds no place.
    pub(crate) request_slots: Semaphore,
    pub(crate) session: Session,
    /// What tools noted in the runs before.
    pub(crate) notes: Vec<(String, Value)>,
    failure: OnceLock<RunError>,
    waiting_steps: OnceLock<Vec<StepId>>,
    usage: Mutex<Usage>,
}

/// Why an agent call has no answer.
pub(crate) enum Interrupt {
    /// This call failed.
    Failed(RunError),
    /// It was stopped: nearly always with the whole run, and then [`Run::stopped`] says why.
    Stopped,
    /// One of its steps waits for the run's caller, and the others have ended.
    Paused,
}

impl Run {
    pub(crate) fn new(
        run_id: RunId,
        config: Config,
        begins_with_code: bool,
        cancel: &CancelHandle,
        checkpoint: &Checkpoint,
        session: Session,
    ) -> Self {
        Self {
            allow: watch::Sender::new(
                [&config.settings.allow[..], &checkpoint.remembered].concat(),
            ),
            request_slots: Semaphore::new(
                (config.settings.limits.max_concurrency as usize).clamp(1, Semaphore::MAX_PERMITS),
            ),
            session,
            notes: checkpoint.notes.clone(),
            options: checkpoint
                .input
                .as_ref()
                .and_then(|input| input.options.clone())
                .unwrap_or_default(),
            begins_with_code,
            waiting_steps: OnceLock::new(),
            config,
            queue: EventQueue::new(run_id),
            stop: cancel.token.child_token(),
            cancel: cancel.clone(),
            failure: OnceLock::new(),
            usage: Mutex::default(),
        }
    }

    /// Ends the whole run with `error`, unless it is ending already.
    pub(crate) fn halt(&self, error: RunError) -> Interrupt {
        if !self.stop.is_cancelled() {
            self.failure.get_or_init(|| error);
            self.stop.cancel();
        }
        Interrupt::Stopped
    }

    /// Ends the run for want of an approval that the steps `waiting` were waiting for further down.
    pub(crate) fn halt_for_approval(&self, error: RunError, waiting: Vec<StepId>) {
        self.waiting_steps.get_or_init(|| waiting);
        self.halt(error);
    }

    pub(crate) fn was_waiting_for_approval(&self, step_id: StepId) -> bool {
        self.waiting_steps.get().is_some_and(|steps| steps.contains(&step_id))
    }

    /// How the run ends, once it has been stopped.
    pub(crate) fn stopped(&self) -> Outcome {
        match self.failure.get() {
            Some(error) => Outcome::Failed(error.clone()),
            None => Outcome::Cancelled(self.cancel.reason().unwrap_or(CancelReason::Requested)),
        }
    }

    /// Ends the run if it has used all the tokens or money that it may.
    pub(crate) fn check_budget(&self) -> Result<(), Interrupt> {
        let (limits, used) = (&self.config.settings.limits, self.usage());
        let error = match (limits.max_tokens, limits.max_cost_usd, used.cost_usd) {
            (Some(most), ..) if used.total_tokens() >= most => {
                RunError::Limit(Limit::MaxTokens(most))
            }
            (_, Some(most), Some(cost)) if cost >= most => RunError::Limit(Limit::MaxCost(most)),
            (_, Some(_), None) if used.requests > 0 => RunError::Model(
                "a reply came without its usage, so max_cost_usd cannot be kept to".into(),
            ),
            _ => return Ok(()),
        };
        Err(self.halt(error))
    }

    pub(crate) fn spend(&self, usage: Usage) {
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner) += usage;
    }

    pub(crate) fn usage(&self) -> Usage {
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
