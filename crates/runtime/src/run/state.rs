//! The state of one run.

use std::sync::{
    Arc, Mutex, OnceLock, PoisonError,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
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
#[derive(Default)]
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
    pub(crate) has_noted_masking: AtomicBool,
    /// The run was started with answers to approvals.
    has_decisions: bool,
    /// The approval that it lacks, if it is letting the approved calls finish first.
    unanswered: OnceLock<RunError>,
    /// One for each called agent that may yet be at work.
    agent_slots: Arc<Semaphore>,
    /// The tokens of the requests whose provider did not count them.
    estimated_tokens: AtomicU64,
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
            has_noted_masking: checkpoint.has_masked_a_key().into(),
            has_decisions: !checkpoint.decisions.is_empty(),
            unanswered: OnceLock::new(),
            agent_slots: Arc::new(Semaphore::new(
                (config.settings.limits.max_agents as usize).min(Semaphore::MAX_PERMITS),
            )),
            estimated_tokens: AtomicU64::new(0),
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
        if self.has_decisions {
            // Stopping now would cut off a call that has just been approved. The run ends as a pause does.
            self.unanswered.get_or_init(|| error);
            return;
        }
        self.waiting_steps.get_or_init(|| waiting);
        self.halt(error);
    }

    /// How the run ends, once all its steps have ended or wait.
    pub(crate) fn paused(&self) -> Outcome {
        self.unanswered.get().cloned().map_or(Outcome::Paused, Outcome::Failed)
    }

    /// Counts a called agent for as long as the result lives, or ends the run if there are too many.
    pub(crate) fn admit_agent(&self) -> Result<OwnedSemaphorePermit, Interrupt> {
        let limit = Limit::MaxAgents(self.config.settings.limits.max_agents);
        self.agent_slots.clone().try_acquire_owned().map_err(|_| self.halt(RunError::Limit(limit)))
    }

    /// Counts tokens towards `max_tokens` that no provider has reported. True the first time.
    pub(crate) fn spend_estimate(&self, tokens: u64) -> bool {
        self.estimated_tokens.fetch_add(tokens.max(1), Ordering::Relaxed) == 0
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
        let tokens =
            used.total_tokens().saturating_add(self.estimated_tokens.load(Ordering::Relaxed));
        let error = match (limits.max_tokens, limits.max_cost_usd, used.cost_usd) {
            (Some(most), ..) if tokens >= most => RunError::Limit(Limit::MaxTokens(most)),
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
