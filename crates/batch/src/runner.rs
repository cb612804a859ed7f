//! Finishes one item: by starting a run, by resuming its earlier run, or by collecting the result
//! of a run that has ended meanwhile.

use std::time::Duration;

use llm_do_host::{
    Approvals, Host, HostError, Overrides, RunSpec,
    project::{
        CancelHandle, Outcome, RuntimeEvent,
        events::{
            AgentEvent, ApprovalMode, CancelReason, EventKind, Limit, RunError, RunId, Usage,
        },
        journal::{JournalError, RunInfo, Status},
        runtime::{Budget, BudgetLimits, new_run_id},
    },
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Error, Ledger, Monitor};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How many consecutive items must be blocked before the work stops. One is not enough, since an
/// error such as a 403 can be caused by a single row's content.
const MAX_BLOCKED_IN_A_ROW: usize = 3;
const MAX_FAILURES_IN_A_ROW: usize = 25;

/// What the items of a batch or an eval share.
pub struct Runner<'a, T> {
    /// The state of the items.
    pub ledger: &'a Ledger<T>,
    budget: Budget,
    cancel: CancelHandle,
    monitor: &'a dyn Monitor,
}

/// What to do about the run that an item has already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Earlier {
    /// Resume the run if it was interrupted, and otherwise take its result.
    Continue,
    /// It has failed, and the item is to have another try.
    Retry,
}

/// Why the work stopped before all items had ended.
#[derive(Clone, Debug)]
pub enum Stop {
    /// From outside.
    Cancelled(CancelReason),
    /// The tokens or the money are used up.
    Budget,
    /// The last items all failed with this error, and the others would too.
    Fault(String),
}

/// How an item's run has ended. The figures include the runs that it resumed.
pub struct Ended {
    /// The newest run.
    pub run_id: RunId,
    /// How that ended.
    pub outcome: Outcome,
    /// What the runs have used.
    pub usage: Usage,
    /// How long they took.
    pub duration_ms: u64,
    /// A call waits for an approval that can still be given.
    pub is_waiting: bool,
    /// Why a model could not be used at all, by any of the agents.
    pub blocked_by: Option<String>,
    /// What may be wrong with its answer, such as that it was cut off.
    pub warnings: Vec<String>,
}

/// What a run's events add up to.
#[derive(Default)]
struct Tally {
    outcome: Option<Outcome>,
    usage: Usage,
    duration_ms: u64,
    last_event_ms: u64,
    has_effects: bool,
    blocked_by: Option<String>,
    /// Whether an agent has started. Earlier warnings are about the project, not about this item.
    has_agent: bool,
    warnings: Vec<String>,
}

impl Tally {
    /// Returns what the event has used.
    fn apply(&mut self, event: &RuntimeEvent) -> Option<Usage> {
        let before = std::mem::replace(&mut self.last_event_ms, event.timestamp_ms);
        if let EventKind::RunStarted { .. } = event.kind {
            (self.outcome, self.blocked_by, self.has_agent) = (None, None, false);
            return None;
        }
        self.duration_ms += event.timestamp_ms.saturating_sub(before);
        if let EventKind::RunFinished { outcome, .. } = &event.kind {
            self.outcome = Some(outcome.clone());
        }
        match event.agent_event()? {
            &(AgentEvent::ModelReplied { usage, .. } | AgentEvent::Spent { usage, .. }) => {
                self.usage += usage;
                return Some(usage);
            }
            AgentEvent::ToolExecuting { read_only: false, .. } => self.has_effects = true,
            AgentEvent::ModelUnusable { reason, .. } => self.blocked_by = Some(reason.clone()),
            AgentEvent::Started { .. } => self.has_agent = true,
            AgentEvent::Warning(message) if self.has_agent => self.warn(message.clone()),
            AgentEvent::StepFinished { result, .. } if result.has_unknown_outcome() => {
                self.warn(format!(
                    "a call of `{}` was interrupted, and may or may not have taken effect",
                    result.tool
                ));
            }
            _ => {}
        }
        None
    }

    fn warn(&mut self, message: String) {
        const MAX_WARNINGS: usize = 5;
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&message) {
            self.warnings.push(message);
        }
    }

    fn into_ended(self, run_id: RunId, outcome: Outcome, is_waiting: bool) -> Ended {
        let blocked_by = match &outcome {
            Outcome::Failed(error @ (RunError::Toolset(_) | RunError::InvalidProject(_))) => {
                Some(error.to_string())
            }
            _ => self.blocked_by,
        };
        Ended {
            run_id,
            outcome,
            usage: self.usage,
            duration_ms: self.duration_ms,
            is_waiting,
            blocked_by,
            warnings: self.warnings,
        }
    }
}

fn is_out_of_budget(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Failed(RunError::Limit(Limit::MaxTokens(_) | Limit::MaxCost(_))))
}

/// What is to be done with a stored run.
enum Plan {
    Collect(Outcome),
    Resume,
    Afresh,
}

fn plan(
    info: &RunInfo,
    tally: &Tally,
    earlier: Earlier,
    host: &Host,
    spec: &RunSpec,
) -> Result<Plan, HostError> {
    let mut flags = Overrides::default();
    flags.inherit(&info.header, true)?;
    let may_pass_now = flags != spec.overrides
        || spec.approvals == Approvals::Wait
        || !host.project().changes_since(&info.header.origin).is_empty();
    Ok(match &tally.outcome {
        Some(outcome @ Outcome::Completed(_)) => Plan::Collect(outcome.clone()),
        _ if info.successor.is_some() => Plan::Afresh,
        Some(outcome) if info.waits_for_approval() && !may_pass_now => {
            Plan::Collect(outcome.clone())
        }
        _ if info.waits_for_approval() => Plan::Resume,
        // Retry with a new run, which is more likely to succeed, unless that would repeat side
        // effects.
        Some(Outcome::Failed(_)) if earlier == Earlier::Retry && !tally.has_effects => Plan::Afresh,
        Some(outcome @ Outcome::Failed(error))
            if earlier == Earlier::Continue
                && tally.blocked_by.is_none()
                && !is_out_of_budget(outcome)
                && !matches!(
                    error,
                    RunError::Toolset(_) | RunError::InvalidProject(_) | RunError::Callback(_)
                ) =>
        {
            Plan::Collect(outcome.clone())
        }
        _ => Plan::Resume,
    })
}

impl<'a, T: Serialize + DeserializeOwned> Runner<'a, T> {
    /// A runner whose runs share the limits `max_tokens` and `max_cost_usd`. What `ledger` has
    /// already spent counts towards them.
    pub fn new(
        ledger: &'a Ledger<T>,
        (max_tokens, max_cost_usd): (Option<u64>, Option<f64>),
        cancel: CancelHandle,
        monitor: &'a dyn Monitor,
    ) -> Self {
        Self {
            ledger,
            budget: Budget::new(BudgetLimits { max_tokens, max_cost_usd }, ledger.spent()),
            cancel,
            monitor,
        }
    }

    /// Why no further item may begin, if that is so.
    pub fn stop(&self) -> Option<Stop> {
        let of_budget = |refusal: RunError| match refusal {
            RunError::Limit(_) => Stop::Budget,
            other => Stop::Fault(other.to_string()),
        };
        self.cancel.reason().map(Stop::Cancelled).or_else(|| self.budget.refusal().map(of_budget))
    }

    /// Does `work`, unless all is cancelled first.
    pub async fn unless_cancelled<V>(&self, work: impl Future<Output = V>) -> Option<V> {
        tokio::select! {
            value = work => Some(value),
            _ = self.cancel.cancelled() => None,
        }
    }

    /// The newest run of `item`, once it is not running. `None` if it has none that is stored.
    ///
    /// # Errors
    ///
    /// The ledger or the store cannot be read.
    pub async fn newest_run(&self, host: &Host, item: usize) -> Result<Option<RunInfo>, Error> {
        let Some((runs, first)) = host.runs().zip(self.ledger.first_run(item)?) else {
            return Ok(None);
        };
        loop {
            match runs.latest(&first, |_| true).await {
                // The process that answered the run's approval is running it, so wait.
                Ok(info) if info.status == Status::Running && self.cancel.reason().is_none() => {
                    let short = &info.header.run_id.as_str()
                        [..info.header.run_id.as_str().floor_char_boundary(8)];
                    self.monitor.on_warning(&format!(
                        "waiting for the run {short}, which another process has resumed"
                    ));
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                Ok(info) => return Ok(Some(info)),
                Err(
                    error @ HostError::Log(JournalError::Io { .. } | JournalError::Newer { .. }),
                ) => return Err(error.into()),
                // The process died before the journal had its first line, or the run has been removed.
                Err(_) => return Ok(None),
            }
        }
    }

    /// Finishes `item`, using `spec` if it needs a new run. `observe` gets all its events,
    /// including those of the runs that are resumed. With no `item`, the run is not recorded in the
    /// ledger.
    ///
    /// `None` if it was stopped with the rest of the work, and is unfinished.
    ///
    /// # Errors
    ///
    /// The ledger or the store has failed.
    pub async fn run(
        &self,
        host: &Host,
        mut spec: RunSpec,
        item: Option<(usize, Earlier)>,
        mut observe: impl FnMut(&RuntimeEvent) + Send,
    ) -> Result<Option<Ended>, Error> {
        if let Some((item, _)) = item
            && !self.wait_for_fleet(host, &spec, item).await?
        {
            return Ok(None);
        }
        let mut tally = Tally::default();
        if let Some((item, earlier)) = item
            && let Some(info) = self.newest_run(host, item).await?
        {
            let events = match host.runs() {
                Some(runs) if info.status != Status::Running => {
                    runs.history(&info.header.run_id).await?
                }
                _ => return Ok(None),
            };
            for event in events.iter() {
                _ = tally.apply(event);
            }
            self.count_remote(host, Some(item), tally.usage)?;
            match plan(&info, &tally, earlier, host, &spec)? {
                Plan::Afresh => tally = Tally::default(),
                Plan::Collect(outcome) => {
                    events.iter().for_each(observe);
                    let is_waiting = info.waits_for_approval();
                    return Ok(Some(tally.into_ended(info.header.run_id, outcome, is_waiting)));
                }
                Plan::Resume => {
                    events.iter().for_each(&mut observe);
                    // The flags are those of this command, as they are for the other items.
                    (spec.input, spec.options, spec.reset_overrides) = (Value::Null, None, true);
                    spec.follows = Some(info.header.run_id);
                }
            }
        }
        self.run_live(host, spec, item.map(|(item, _)| item), tally, observe).await
    }

    /// Waits for what an earlier command has sent to the fleet for `item`. False if that is still unfinished.
    async fn wait_for_fleet(
        &self,
        host: &Host,
        spec: &RunSpec,
        item: usize,
    ) -> Result<bool, Error> {
        let Some((remote, first)) = host.remote().zip(self.ledger.first_run(item)?) else {
            return Ok(true);
        };
        if !remote.is_unfinished(&first).await? {
            return Ok(true);
        }
        let mut spec = spec.clone();
        (spec.attaches_to, spec.cancel) = (Some(first), Some(self.cancel.clone()));
        match host.start(spec, |event: &RuntimeEvent| self.monitor.on_event(event)).await?.1.await {
            Outcome::Failed(RunError::Callback(message)) => Err(Error::Storage(message)),
            _ => Ok(!remote.is_detached() && self.cancel.reason().is_none()),
        }
    }

    /// Counts the usage of a fleet's runs by their totals rather than event by event, since they
    /// also go on while no command is watching.
    fn count_remote(&self, host: &Host, item: Option<usize>, total: Usage) -> Result<(), Error> {
        if host.remote().is_some() {
            self.budget.spend(match item {
                Some(item) => self.ledger.count(item, total)?,
                None => self.ledger.spend(total).map(|()| total)?,
            });
        }
        Ok(())
    }

    async fn run_live(
        &self,
        host: &Host,
        mut spec: RunSpec,
        item: Option<usize>,
        mut tally: Tally,
        mut observe: impl FnMut(&RuntimeEvent) + Send,
    ) -> Result<Option<Ended>, Error> {
        // Give the run its own handle, so that `runs cancel` stops only this run.
        let cancel = spec.cancel.insert(CancelHandle::new()).clone();
        spec.budget = Some(self.budget.clone());
        let new_item = item.filter(|_| spec.follows.is_none());
        let can_be_answered = !spec.no_journal
            && host.project().runtime().settings().approval_mode != ApprovalMode::RejectAll;
        let mut newest = None;
        let reader = |event: &RuntimeEvent| {
            if let EventKind::RunStarted { .. } = event.kind {
                newest = Some(event.run_id.clone());
            }
            let had_effects = tally.has_effects;
            observe(event);
            self.monitor.on_event(event);
            match tally.apply(event) {
                _ if host.remote().is_some() => Ok(()),
                Some(usage) => self.ledger.spend(usage),
                // Sync the ledger before the first side effect, since a resume finds the journal
                // through it.
                None if tally.has_effects && !had_effects => self.ledger.sync(),
                None => Ok(()),
            }
        };
        let (handle, run) = match host.start(spec, reader).await {
            // Treat invalid input as this item's failure, as it would be on one machine.
            Err(HostError::BadInput(why)) => {
                return Ok(Some(Tally::default().into_ended(
                    new_run_id(),
                    Outcome::Failed(RunError::InvalidInput(why)),
                    false,
                )));
            }
            started => started?,
        };
        new_item.iter().try_for_each(|&item| self.ledger.start(item, handle.id()))?;
        if host.remote().is_some() {
            // Sync the ledger before the work is sent to the fleet, since a resume finds the work
            // through it.
            self.ledger.sync()?;
        }
        let pass_on_cancel = async {
            cancel.cancel_because(self.cancel.cancelled().await);
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = run => outcome,
            never = pass_on_cancel => never,
        };
        self.count_remote(host, item, tally.usage)?;
        if let (Outcome::Failed(error), Some(_)) = (&outcome, host.remote()) {
            self.budget.note(error);
        }
        match outcome {
            Outcome::Paused if host.remote().is_some_and(|remote| remote.is_detached()) => Ok(None),
            Outcome::Cancelled(_) if self.cancel.reason().is_some() => Ok(None),
            Outcome::Failed(ref error) if self.budget.refusal().as_ref() == Some(error) => Ok(None),
            _ if is_out_of_budget(&outcome) && self.budget.refusal().is_some() => Ok(None),
            Outcome::Failed(RunError::Callback(message)) => Err(Error::Storage(message)),
            _ => {
                let is_waiting = can_be_answered
                    && matches!(
                        outcome,
                        Outcome::Failed(RunError::NeedsApproval { .. }) | Outcome::Paused
                    );
                Ok(Some(tally.into_ended(
                    newest.unwrap_or_else(|| handle.id().clone()),
                    outcome,
                    is_waiting,
                )))
            }
        }
    }
}

impl Ended {
    /// Why it has no answer.
    pub fn error(&self) -> Option<String> {
        Some(match &self.outcome {
            Outcome::Completed(_) => return None,
            Outcome::Failed(error @ RunError::NeedsApproval { hook_reason: Some(_), .. }) => {
                let advice = if self.is_waiting {
                    format!("answer it with `llm-do runs approve {}`", self.run_id)
                } else {
                    "a person must be asked".to_owned()
                };
                format!("{error}; no allow rule covers that, so {advice}")
            }
            Outcome::Failed(error @ RunError::NeedsApproval { rule, .. }) => {
                let rule = rule.to_string().replace('\'', r"'\''");
                format!("{error}; to let it run, pass --allow '{rule}'")
            }
            Outcome::Failed(error) => error.to_string(),
            Outcome::Paused => "it waits for an approval".into(),
            Outcome::Cancelled(_) => RunError::Cancelled.to_string(),
        })
    }
}

/// A circuit breaker, which detects a fault that would affect every item.
#[derive(Default)]
pub struct Breaker {
    blocked: usize,
    failures: usize,
    fault: Option<String>,
}

impl Breaker {
    /// Takes the next item that has ended.
    pub fn note(&mut self, ended: &Ended) {
        let is_providers =
            matches!(ended.outcome, Outcome::Failed(RunError::Model(_) | RunError::Internal(_)));
        self.blocked = if ended.blocked_by.is_some() { self.blocked + 1 } else { 0 };
        self.failures = if is_providers { self.failures + 1 } else { 0 };
        if self.blocked == MAX_BLOCKED_IN_A_ROW || self.failures == MAX_FAILURES_IN_A_ROW {
            self.fault = self.fault.take().or(ended.blocked_by.clone()).or(ended.error());
        }
    }

    /// The fault, once it has been noticed.
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }
}
