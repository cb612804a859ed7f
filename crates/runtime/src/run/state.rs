//! The state of one run.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    call::{approver::Approver, hook::Hook},
    events::{
        ApprovalMode, CancelReason, Limit, Outcome, Rule, RunError, RunId, RunOptions, RunSettings,
        StepId, Usage,
    },
    history::{checkpoint::Checkpoint, denials::Denials},
    reuse::state::Reuse,
    run::{
        attachments::AttachmentSource,
        budget::{Budget, BudgetLimits, Reservation},
        cancel::CancelHandle,
        estimate::Asker,
        queue::EventQueue,
        secrets::Secrets,
        session::Session,
        steering::SteerHandle,
    },
};

/// The most steps of a run that may be open without having reached their tool or an approver.
const MAX_STARTING_STEPS: usize = 512;

/// What a runtime gives each of its runs.
#[derive(Default)]
pub(crate) struct Config {
    pub(crate) settings: RunSettings,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) attachments: Option<Arc<dyn AttachmentSource>>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) secrets: Secrets,
    /// A budget that the run shares with others, in addition to its own limits.
    pub(crate) shared_budget: Option<Budget>,
    /// Set in a rerun.
    pub(crate) reuse: Option<Arc<Reuse>>,
    /// The user accepts that code which is resumed may have its effects again.
    pub(crate) repeats_effects: bool,
    /// What the host offers to the run's tools.
    pub(crate) services: Vec<Arc<dyn std::any::Any + Send + Sync>>,
}

pub(crate) struct Run {
    pub(crate) id: RunId,
    pub(crate) conversation_id: RunId,
    pub(crate) config: Config,
    /// An entry function does not count towards `max_depth`.
    pub(crate) begins_with_code: bool,
    pub(crate) options: Arc<RunOptions>,
    pub(crate) queue: EventQueue,
    pub(crate) cancel: CancelHandle,
    pub(crate) steering: SteerHandle,
    /// Cancelled when the run must end, for a cause inside it or outside.
    pub(crate) stop: CancellationToken,
    /// Cancelled with `stop`, unless the cause is a limit that lets a side effect finish.
    pub(crate) stop_at_once: CancellationToken,
    /// The settings' allow rules, and those that approvals have added.
    pub(crate) allow: watch::Sender<Vec<Rule>>,
    /// Limits concurrent model requests rather than agents, so that a parent that waits for its
    /// children takes no slot.
    pub(crate) request_slots: Semaphore,
    pub(crate) session: Session,
    /// The notes that tools stored in earlier runs.
    pub(crate) notes: Vec<(String, Value)>,
    /// The run goes on with the input of an earlier one.
    pub(crate) is_resumed: bool,
    pub(crate) has_noted_masking: AtomicBool,
    /// The number of calls that count towards the option `max_tool_calls`.
    pub(crate) tool_calls: std::sync::atomic::AtomicU64,
    /// The run was started with answers to approvals.
    has_decisions: bool,
    /// The errors for missing approvals, each with the steps above its call. The first ends the run
    /// once the other calls have finished.
    unanswered: Mutex<Vec<(RunError, Vec<StepId>)>>,
    /// Enforces `max_agents`: each called agent holds a permit while it runs.
    agent_slots: Arc<Semaphore>,
    /// Enforces [`MAX_STARTING_STEPS`].
    starting_slots: Arc<Semaphore>,
    failure: OnceLock<RunError>,
    waiting_steps: OnceLock<Vec<StepId>>,
    /// The task's budget, of which the runs that this one resumes have used a part.
    budget: Budget,
    usage: Mutex<Usage>,
    has_estimated: AtomicBool,
    denials: Mutex<Denials>,
    /// The definitions of each agent's newest request, which its next one need not repeat.
    definitions: Mutex<HashMap<String, Arc<str>>>,
}

/// A step's place among those that are starting.
pub(crate) struct StartingSlot(Option<OwnedSemaphorePermit>);

impl StartingSlot {
    /// Lets another step start. A step must do this before it waits for a person or for other steps.
    pub(crate) fn release(&mut self) {
        self.0.take();
    }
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
        steering: SteerHandle,
        checkpoint: &Checkpoint,
        session: Session,
    ) -> Self {
        let limits = &config.settings.limits;
        let limits =
            BudgetLimits { max_tokens: limits.max_tokens, max_cost_usd: limits.max_cost_usd };
        // One request of unknown cost has ended its own run, and must not end every later one.
        let spent = checkpoint.task.usage.with_cost_usd(checkpoint.task.known_cost_usd);
        let budget = Budget::new(limits, spent);
        budget.spend_estimate(checkpoint.task.estimated_tokens);
        let stop_at_once = cancel.token.child_token();
        Self {
            conversation_id: checkpoint.first_run_id.clone().unwrap_or_else(|| run_id.clone()),
            allow: watch::Sender::new(
                [&config.settings.allow[..], &checkpoint.task.remembered].concat(),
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
            is_resumed: checkpoint.input.as_ref().is_some_and(|input| input.is_accepted),
            tool_calls: 0.into(),
            has_noted_masking: checkpoint.has_masked_a_key().into(),
            has_decisions: !checkpoint.decisions.is_empty(),
            unanswered: Mutex::default(),
            agent_slots: Arc::new(Semaphore::new(
                (config.settings.limits.max_agents as usize).min(Semaphore::MAX_PERMITS),
            )),
            starting_slots: Arc::new(Semaphore::new(MAX_STARTING_STEPS)),
            budget,
            usage: Mutex::default(),
            has_estimated: false.into(),
            denials: Mutex::new(checkpoint.task.denials.clone()),
            definitions: Mutex::default(),
            begins_with_code,
            waiting_steps: OnceLock::new(),
            config,
            queue: EventQueue::new(run_id.clone()),
            id: run_id,
            stop: stop_at_once.child_token(),
            stop_at_once,
            cancel: cancel.clone(),
            steering,
            failure: OnceLock::new(),
        }
    }

    /// Ends the whole run with `error`, unless it is ending already.
    pub(crate) fn halt(&self, error: RunError) -> Interrupt {
        let can_wait =
            matches!(&error, RunError::Limit(limit) if !matches!(limit, Limit::Timeout(_)));
        if !self.stop.is_cancelled() {
            self.failure.get_or_init(|| error);
        }
        if can_wait {
            self.stop.cancel();
        } else {
            self.stop_at_once.cancel();
        }
        Interrupt::Stopped
    }

    /// Ends the run because an approval is missing. `waiting` are the steps above the one that
    /// needs it, and `is_under_code` says that code has led to it.
    pub(crate) fn halt_for_approval(
        &self,
        error: RunError,
        waiting: Vec<StepId>,
        is_under_code: bool,
    ) {
        let can_be_answered = self.config.settings.approval_mode != ApprovalMode::RejectAll;
        if self.has_decisions || (is_under_code && can_be_answered) {
            // Stopping now would interrupt a call that has just been approved, or the other calls
            // of the code. Let those finish first, as in a pause.
            self.unanswered().push((error, waiting));
            return;
        }
        self.waiting_steps.get_or_init(|| waiting);
        self.halt(error);
    }

    /// How the run ends, once all its steps have ended or wait.
    pub(crate) fn paused(&self) -> Outcome {
        let first = self.unanswered().first().map(|(error, _)| error.clone());
        first.map_or(Outcome::Paused, Outcome::Failed)
    }

    /// For code that has ended: no call under it needs an approval any more.
    pub(crate) fn forget_approvals_under(&self, step_id: StepId) {
        self.unanswered().retain(|(_, above)| !above.contains(&step_id));
    }

    fn unanswered(&self) -> MutexGuard<'_, Vec<(RunError, Vec<StepId>)>> {
        self.unanswered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes a slot for a called agent, or ends the run if `max_agents` is reached.
    pub(crate) fn admit_agent(&self) -> Result<OwnedSemaphorePermit, Interrupt> {
        let limit = Limit::MaxAgents(self.config.settings.limits.max_agents);
        self.agent_slots.clone().try_acquire_owned().map_err(|_| self.halt(RunError::Limit(limit)))
    }

    /// Waits until another step may be opened. Tasks run roughly in the order of their spawning.
    /// Without this wait, thousands of agents would open all their steps before the first of those
    /// ran, and would fill the memory before any of them met `max_agents`.
    pub(crate) async fn admit_step(&self) -> StartingSlot {
        // The semaphore is never closed.
        StartingSlot(self.starting_slots.clone().acquire_owned().await.ok())
    }

    /// Counts estimated tokens towards `max_tokens`, for a provider that reports none. Returns true
    /// the first time, so that the caller can warn once.
    pub(crate) fn spend_estimate(&self, tokens: u64) -> bool {
        for budget in self.budgets() {
            budget.spend_estimate(tokens);
        }
        !self.has_estimated.swap(true, Ordering::Relaxed)
    }

    fn budgets(&self) -> impl Iterator<Item = &Budget> {
        [&self.budget].into_iter().chain(&self.config.shared_budget)
    }

    /// The tokens that the task has used, in this run and in those that it resumes.
    pub(crate) fn task_tokens(&self) -> u64 {
        self.budget.used_tokens()
    }

    pub(crate) fn counts_tokens(&self) -> bool {
        self.budgets().any(|budget| budget.limits().max_tokens.is_some())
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
        match self.budgets().find_map(Budget::refusal) {
            Some(error) => Err(self.halt(error)),
            None => Ok(()),
        }
    }

    /// Waits until each budget that has a limit has room for a request, or ends the run if one is
    /// used up. `describe` gives who asks, and the input tokens.
    pub(crate) async fn reserve(
        &self,
        describe: impl Fn() -> (Asker, u64),
    ) -> Result<Vec<Reservation>, Interrupt> {
        let mut reservations = Vec::new();
        for budget in self.budgets() {
            if !budget.limits().is_unlimited() {
                let (asker, input_tokens) = describe();
                let reserved = budget.reserve(asker, input_tokens).await;
                reservations.push(reserved.map_err(|error| self.halt(error))?);
            }
        }
        Ok(reservations)
    }

    pub(crate) fn spend(&self, usage: Usage) {
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner) += usage;
        for budget in self.budgets() {
            budget.spend(usage);
        }
    }

    /// What this run has used, without the runs that it resumes.
    pub(crate) fn usage(&self) -> Usage {
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the definitions of a request of `agent`, and says whether an event has to hold them.
    /// An agent's first ones go without saying if they `are_empty`.
    pub(crate) fn are_new_definitions(
        &self,
        agent: &str,
        json: &Arc<str>,
        are_empty: bool,
    ) -> bool {
        let mut all = self.definitions.lock().unwrap_or_else(PoisonError::into_inner);
        let are_new = all.get(agent).map_or(!are_empty, |known| known != json);
        if are_new {
            all.insert(agent.into(), json.clone());
        }
        are_new
    }

    /// Whether this is a dry run, which makes no request and executes nothing that has effects.
    pub(crate) fn is_dry(&self) -> bool {
        self.config.reuse.as_ref().is_some_and(|reuse| reuse.is_dry)
    }

    /// The calls that a person has denied, in this run and in those that it resumes.
    pub(crate) fn denials(&self) -> MutexGuard<'_, Denials> {
        self.denials.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
