//! Finishes one item. The host says whether its task is to be started, resumed or collected, and
//! this keeps the ledger in step with that.

use std::path::PathBuf;

use futures_util::{StreamExt, TryStreamExt, stream};
use llm_do_host::{
    Aim, Begun, Facts, Group, Host, HostError, NextStep, RunSpec, Terms,
    project::{
        CancelHandle, Outcome, ProjectBuilder, RuntimeEvent,
        events::{CancelReason, RunError, RunId},
        runtime::new_run_id,
    },
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    ended::Ended,
    error::Error,
    ledger::{Ledger, ResultOutline, Stage},
    progress::Monitor,
};

const TASKS_READ_AT_ONCE: usize = 16;
/// How often an item is looked at again, after another process has got to its task first.
const MAX_RACES: usize = 100;

/// What holds for all the items of one command.
#[derive(Clone, Debug, Default)]
pub struct Shared {
    /// Their budget, and the id of the command.
    pub terms: Terms,
    /// Start an item anew if nobody can tell what it has done.
    pub may_repeat_effects: bool,
    /// The command is to collect work that was sent before, and must not begin it afresh.
    pub only_collects: bool,
    /// An item takes replies only from the task that its spec names, and from no rerun of its own.
    pub takes_no_other_replies: bool,
}

impl Shared {
    /// Sets the budget as each run's limit too. No run can reach it before the budget does, but it
    /// makes the load refuse a model of unknown price.
    pub fn checking(&self, builder: ProjectBuilder) -> ProjectBuilder {
        let budget = self.terms.limits.max_cost_usd;
        builder.settings(move |settings| {
            settings.limits.max_cost_usd = settings.limits.max_cost_usd.or(budget);
        })
    }
}

/// Runs the items of a batch or an eval.
pub struct Runner<'a, T> {
    /// The state of the items.
    pub ledger: &'a Ledger<T>,
    group: Group,
    shared: Shared,
    cancel: CancelHandle,
    monitor: &'a dyn Monitor,
}

/// Why the work stopped before all items had ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// From outside.
    Cancelled(CancelReason),
    /// The tokens or the money are used up.
    Budget,
    /// The last items all failed with this error, and the others would too.
    Fault(String),
    /// The user has said no to the plan.
    Declined,
}

/// What a run is to the ledger.
#[derive(Clone, Copy)]
enum Entry {
    /// It belongs to no item.
    None,
    /// It begins or resumes the task of this item.
    Of(usize),
    /// It takes the place of a task of this item that only its own journal will tell of. If a crash
    /// keeps that from being stored, the item is lost, and not new.
    Succeeds(usize),
}

/// How an attempt to run an item has turned out.
enum Attempt {
    Ended(Box<Ended>),
    /// It was stopped with the rest of the work.
    Unfinished,
    /// Another process has got to its task first.
    Overtaken(HostError),
}

impl<'a, T: Serialize + DeserializeOwned> Runner<'a, T> {
    /// A runner whose runs, which are like `spec`, share one budget. All that the items have spent
    /// before counts towards it, including what the tasks of `unfinished` have spent elsewhere.
    ///
    /// # Errors
    ///
    /// The ledger or the store has failed.
    pub async fn open(
        ledger: &'a Ledger<T>,
        (host, spec): (&Host, &RunSpec),
        shared: &Shared,
        unfinished: &[usize],
        cancel: CancelHandle,
        monitor: &'a dyn Monitor,
    ) -> Result<Self, Error> {
        if let Some(runs) = host.runs().filter(|_| !shared.terms.limits.is_unlimited()) {
            let counts = stream::iter(unfinished).map(async |&item| match ledger.begun(item)? {
                Some((run, _)) => ledger.count(item, runs.task(&run).await?.usage()),
                None => Ok(()),
            });
            counts.buffer_unordered(TASKS_READ_AT_ONCE).try_collect::<()>().await?;
        }
        let group =
            host.open_group(&ledger.group(), shared.terms.clone(), ledger.spent(), spec).await?;
        Ok(Self { ledger, group, shared: shared.clone(), cancel, monitor })
    }

    /// Says that every item has its result in the ledger, so that a prune need not keep their runs.
    ///
    /// # Errors
    ///
    /// The store has failed.
    pub async fn finish(&self) -> Result<(), Error> {
        Ok(self.group.note_collected().await.map_err(HostError::from)?)
    }

    /// Why no further run may begin, if that is so.
    pub fn stop(&self) -> Option<Stop> {
        let of_budget = |refusal: RunError| match refusal {
            RunError::Limit(_) => Stop::Budget,
            other => Stop::Fault(other.to_string()),
        };
        self.cancel
            .reason()
            .map(Stop::Cancelled)
            .or_else(|| self.group.budget().refusal().map(of_budget))
    }

    /// Whether `item` is worth a look now. One that has begun may have a result to collect, even if
    /// the budget is used up.
    pub fn may_take(&self, item: usize) -> bool {
        match self.stop() {
            None => true,
            Some(Stop::Cancelled(_) | Stop::Declined) => false,
            Some(Stop::Budget | Stop::Fault(_)) => self.ledger.has_begun(item),
        }
    }

    /// Does `work`, unless all is cancelled first.
    pub async fn unless_cancelled<V>(&self, work: impl Future<Output = V>) -> Option<V> {
        tokio::select! {
            value = work => Some(value),
            _ = self.cancel.cancelled() => None,
        }
    }

    /// The working folder of the task of `item`, if it has one that is stored.
    ///
    /// # Errors
    ///
    /// The ledger or the store cannot be read.
    pub async fn folder_of(&self, host: &Host, item: usize) -> Result<Option<PathBuf>, Error> {
        let Some((runs, (run, _))) = host.runs().zip(self.ledger.begun(item)?) else {
            return Ok(None);
        };
        Ok(runs.task(&run).await?.newest().map(|run| run.header.origin.folder.clone().into()))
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
        spec: RunSpec,
        item: Option<(usize, Aim)>,
        mut observe: impl FnMut(&RuntimeEvent) + Send,
    ) -> Result<Option<Ended>, Error> {
        let host = host.clone().for_many_runs().in_group(self.group.clone());
        let mut races = 0;
        loop {
            let attempt = match item {
                Some((item, aim)) => self.go_on(&host, &spec, item, aim, &mut observe).await?,
                None => {
                    self.run_live(&host, spec.clone(), Entry::None, Vec::new(), &mut observe)
                        .await?
                }
            };
            match attempt {
                Attempt::Ended(ended) => return Ok(Some(*ended)),
                Attempt::Unfinished => return Ok(None),
                Attempt::Overtaken(error) if races == MAX_RACES => return Err(error.into()),
                Attempt::Overtaken(_) => races += 1,
            }
            // The other process holds its claim while it prepares its run.
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    }

    /// Gives `item` a new task of `spec`, in place of the one that it has. `None` if it was stopped with
    /// the rest of the work, or another process has taken up the old task meanwhile.
    pub(crate) async fn redo(
        &self,
        host: &Host,
        spec: RunSpec,
        item: usize,
        mut observe: impl FnMut(&RuntimeEvent) + Send,
    ) -> Result<Option<Ended>, Error> {
        let host = host.clone().for_many_runs().in_group(self.group.clone());
        Ok(match self.run_live(&host, spec, Entry::Of(item), Vec::new(), &mut observe).await? {
            Attempt::Ended(ended) => Some(*ended),
            Attempt::Unfinished | Attempt::Overtaken(_) => None,
        })
    }

    async fn go_on(
        &self,
        host: &Host,
        spec: &RunSpec,
        item: usize,
        aim: Aim,
        observe: &mut (impl FnMut(&RuntimeEvent) + Send),
    ) -> Result<Attempt, Error> {
        let Some((run, stage)) = self.ledger.begun(item)? else {
            return self.run_live(host, spec.clone(), Entry::Of(item), Vec::new(), observe).await;
        };
        let is_certain = stage != Stage::Named;
        let result = self.ledger.outline(item)?;
        let was_cancelled = result.as_ref().is_some_and(ResultOutline::is_cancelled);
        let ended_run = result.and_then(|result| result.run_id);
        let begun = Begun {
            run,
            is_certain,
            ended_run,
            aim,
            may_repeat_effects: self.shared.may_repeat_effects && !was_cancelled,
        };
        let monitor = self.monitor;
        let on_wait = |run: &RunId| {
            let message = format!(
                "waiting for the run {:.8}, which another process has resumed",
                run.as_str()
            );
            monitor.on_warning(&message);
        };
        let next =
            host.next_step(&begun, spec, &self.cancel, |event| monitor.on_event(event), on_wait);
        match next.await? {
            NextStep::Leave => Ok(Attempt::Unfinished),
            NextStep::Start => {
                self.run_live(host, spec.clone(), Entry::Of(item), Vec::new(), observe).await
            }
            NextStep::Rerun(mut spec) => {
                if let Some(rerun) = &mut spec.rerun {
                    rerun.fresh = self.shared.takes_no_other_replies;
                }
                self.run_live(host, *spec, Entry::Succeeds(item), Vec::new(), observe).await
            }
            // Only the ledger still knows of the cancel.
            NextStep::Lost(_) if was_cancelled => {
                let mut facts = Facts::default();
                facts.usage = self.ledger.counted(item)?;
                let outcome = Outcome::Cancelled(CancelReason::Requested);
                Ok(Attempt::Ended(Ended::new(begun.run, outcome, false, &facts).into()))
            }
            NextStep::Lost(loss) => {
                let ended = Ended::lost(begun.run, &loss, self.ledger.counted(item)?);
                Ok(Attempt::Ended(ended.into()))
            }
            NextStep::Resume(spec, so_far) => {
                self.ledger.count(item, so_far.facts.usage)?;
                self.ledger.confirm(item)?;
                self.run_live(host, *spec, Entry::Of(item), so_far.events, observe).await
            }
            NextStep::Collect { run, outcome, is_waiting, so_far } => {
                self.ledger.count(item, so_far.facts.usage)?;
                self.ledger.confirm(item)?;
                so_far.events.iter().for_each(observe);
                Ok(Attempt::Ended(Ended::new(run, outcome, is_waiting, &so_far.facts).into()))
            }
        }
    }

    /// Runs `spec`, which resumes the task of the events `earlier` if it follows a run.
    async fn run_live(
        &self,
        host: &Host,
        mut spec: RunSpec,
        entry: Entry,
        earlier: Vec<RuntimeEvent>,
        observe: &mut (impl FnMut(&RuntimeEvent) + Send),
    ) -> Result<Attempt, Error> {
        // Others may have spent the rest of the budget since this process last paid for a reply.
        self.group.refresh().await.map_err(HostError::from)?;
        if self.stop().is_some() {
            return Ok(Attempt::Unfinished);
        }
        // Give the run its own handle, so that `runs cancel` stops only this run.
        let cancel = spec.cancel.insert(CancelHandle::new()).clone();
        let item = match entry {
            Entry::None => None,
            Entry::Of(item) | Entry::Succeeds(item) => Some(item),
        };
        // With an input, a run that follows another begins the next task of a conversation.
        let new_item = item.filter(|_| spec.follows.is_none() || !spec.input.is_null());
        let can_be_answered = !spec.no_journal;
        let mut facts = Facts::default();
        let mut earlier = Some(earlier);
        let reader = |event: &RuntimeEvent| {
            // Only now is it certain that this process is the one to go on with the task.
            for event in earlier.take().into_iter().flatten() {
                observe(&event);
                facts.apply(&event);
            }
            observe(event);
            self.monitor.on_event(event);
            self.note(event, item, &mut facts)
        };
        let (handle, run) = match host.start(spec, reader).await {
            // Treat invalid input as this item's failure, as it would be on one machine.
            Err(HostError::BadInput(why)) => {
                return Ok(Attempt::Ended(Ended::refused(new_run_id(), why).into()));
            }
            Err(error @ HostError::StillRunning(_)) => return Ok(Attempt::Overtaken(error)),
            Err(error) if error.is_race() => return Ok(Attempt::Overtaken(error)),
            started => started?,
        };
        if let Some(item) = new_item {
            let is_certain = handle.is_stored() || matches!(entry, Entry::Succeeds(_));
            self.ledger.start(item, handle.id(), is_certain)?;
        }
        let confirm = async {
            if let Some(item) = new_item
                && handle.until_stored().await
            {
                // A failure is met again before the first side effect, and stops the run then.
                let _ = self.ledger.confirm(item);
            }
            std::future::pending().await
        };
        let pass_on_cancel = async {
            cancel.cancel_because(self.cancel.cancelled().await);
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = run => outcome,
            never = confirm => never,
            never = pass_on_cancel => never,
        };
        if let Some(item) = new_item.filter(|_| handle.is_stored()) {
            self.ledger.confirm(item)?;
        }
        self.judge(outcome, &facts, can_be_answered).await
    }

    /// Adds `event` to `facts`, and to the ledger whatever that must know of it.
    fn note(
        &self,
        event: &RuntimeEvent,
        item: Option<usize>,
        facts: &mut Facts,
    ) -> Result<(), Error> {
        let had_effects = facts.side_effects > 0;
        facts.apply(event);
        match (event.agent_event().and_then(|event| event.usage()), item) {
            (Some(_), Some(item)) => self.ledger.count(item, facts.usage),
            (Some(usage), None) => self.ledger.spend(usage),
            // Before the first side effect, the ledger must have the task safely on disk.
            (None, Some(item)) if facts.side_effects > 0 && !had_effects => {
                self.ledger.confirm(item)?;
                self.ledger.sync()
            }
            (None, _) => Ok(()),
        }
    }

    /// Tells an item's own ending from that of the whole work.
    async fn judge(
        &self,
        outcome: Outcome,
        facts: &Facts,
        can_be_answered: bool,
    ) -> Result<Attempt, Error> {
        // A run that is sent off without being watched has no events.
        let Some(run_id) = facts.run_id.clone() else { return Ok(Attempt::Unfinished) };
        let budget = self.group.budget();
        if let Outcome::Failed(error) = &outcome {
            self.group.refresh().await.map_err(HostError::from)?;
            budget.note(error);
        }
        let refusal = budget.refusal();
        let is_waiting = match &outcome {
            Outcome::Cancelled(_) if self.cancel.reason().is_some() => {
                return Ok(Attempt::Unfinished);
            }
            Outcome::Failed(error)
                if refusal
                    .as_ref()
                    .is_some_and(|refusal| refusal == error || facts.is_out_of_budget()) =>
            {
                return Ok(Attempt::Unfinished);
            }
            Outcome::Failed(RunError::Callback(message)) => {
                return Err(Error::Storage(message.clone()));
            }
            Outcome::Failed(RunError::NeedsApproval { is_rejected, .. }) => {
                can_be_answered && !is_rejected
            }
            Outcome::Paused => can_be_answered,
            _ => false,
        };
        Ok(Attempt::Ended(Ended::new(run_id, outcome, is_waiting, facts).into()))
    }
}
