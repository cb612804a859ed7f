//! Carries out the plan for an item of a batch or an eval, up to the point where its caller has a
//! result to take or a run to start.

use std::time::Duration;

use llm_do_project::{
    CancelHandle, Outcome, RuntimeEvent,
    events::{CancelReason, RunError, RunId},
    journal::RunInfo,
};
use serde_json::Value;

use super::{setup::Host, start::Beginning};
use crate::{
    error::{HostError, Loss},
    remote::Following,
    rerun::{Rerun, RerunOf},
    spec::{Approvals, RunSpec},
    task::{
        Aim, Facts, Task, TaskState, flags,
        plan::{self, ItemContext, ItemPlan},
        reruns::Reruns,
    },
};

const POLL_EVERY: Duration = Duration::from_millis(200);

/// An item that a ledger has given a run.
#[derive(Clone, Debug)]
pub struct Begun {
    /// Its first run.
    pub run: RunId,
    /// That run is known to have been stored, or to have had side effects.
    pub is_certain: bool,
    /// A run of it that is known to have ended.
    pub ended_run: Option<RunId>,
    /// What is wanted of it now.
    pub aim: Aim,
    /// The user accepts that it starts anew if nobody can tell what it has done, and that its code
    /// repeats its own effects.
    pub may_repeat_effects: bool,
}

/// A task up to now.
pub struct SoFar {
    /// Its events.
    pub events: Vec<RuntimeEvent>,
    /// What they add up to.
    pub facts: Facts,
}

/// What the caller is to do for an item.
pub enum NextStep {
    /// Start its spec, as a new task.
    Start,
    /// Start this spec, which reruns the task. The item must never count as new after that.
    Rerun(Box<RunSpec>),
    /// Start this spec, which resumes the task.
    Resume(Box<RunSpec>, SoFar),
    /// Take the result that the task has.
    Collect {
        /// Its newest run.
        run: RunId,
        /// How it has ended.
        outcome: Outcome,
        /// Whether a call waits for an approval.
        is_waiting: bool,
        /// The task.
        so_far: SoFar,
    },
    /// Nothing: nobody can tell what it has done.
    Lost(Loss),
    /// Nothing: it goes on elsewhere, and this command does not wait for it.
    Leave,
}

impl Host {
    /// Finds out what `begun` needs, and waits meanwhile for any other process that is at work on it.
    /// `spec` is what a new run of the item would have. `on_event` gets what the fleet does during
    /// the wait, and `on_wait` the run of another process that is waited for.
    ///
    /// # Errors
    ///
    /// The log or the fleet cannot be asked.
    #[doc(hidden)]
    pub async fn next_step(
        &self,
        begun: &Begun,
        spec: &RunSpec,
        cancel: &CancelHandle,
        on_event: impl Fn(&RuntimeEvent) + Send + Sync,
        on_wait: impl Fn(&RunId),
    ) -> Result<NextStep, HostError> {
        let Some(runs) = self.runs() else {
            return Ok(if begun.is_certain && !begun.may_repeat_effects {
                NextStep::Lost(Loss::Missing(begun.run.clone()))
            } else {
                NextStep::Start
            });
        };
        let mut was_given_up = false;
        while cancel.reason().is_none() {
            let task = runs.task(&begun.run).await?;
            let (mut state, so_far) = read(&task, was_given_up).await?;
            let newest = task.newest_id();
            if state == TaskState::Stopped
                && so_far.facts.outcome.is_none()
                && begun.ended_run.as_ref() == Some(newest)
            {
                // By itself, a journal that has lost its last lines looks like that of a crash.
                state = TaskState::Unknown(Loss::Damaged(format!(
                    "the journal of the run {newest} has been cut short"
                )));
            }
            let reruns = match state {
                TaskState::Replaced => task.reruns(None).await?,
                _ => Reruns::default(),
            };
            if let Some(rerun) = reruns.stored.iter().find(|task| task.state().is_at_work()) {
                if self.following == Some(Following::Detach) {
                    break;
                }
                on_wait(rerun.newest_id());
                tokio::time::sleep(POLL_EVERY).await;
                continue;
            }
            let context = self.item_context(&task, &reruns, begun, spec)?;
            match plan::for_item(&state, &so_far.facts, context) {
                ItemPlan::Wait if !task.is_on_fleet() => {
                    on_wait(task.newest_id());
                    tokio::time::sleep(POLL_EVERY).await;
                }
                ItemPlan::Wait => {
                    let outcome = self.attach(&task, spec, cancel, &on_event).await?;
                    if self.following == Some(Following::Detach) {
                        break;
                    }
                    was_given_up = matches!(outcome, Outcome::Failed(_));
                    // If the workers have refused it, it is sent anew, with the project as it is now.
                    if was_given_up {
                        let task = task.reread().await?;
                        if task.newest().is_none() && *task.state() == TaskState::Queued {
                            task.replace().await?;
                        }
                    }
                }
                ItemPlan::Replace => task.replace().await?,
                ItemPlan::Start => return Ok(NextStep::Start),
                ItemPlan::Rerun => {
                    let mut rerun = Rerun::of(reruns.stored.last().unwrap_or(&task).newest_id());
                    rerun.kind = RerunOf::Row { may_be_gone: false };
                    rerun.repeat_effects = begun.may_repeat_effects;
                    let mut rerunning = spec.clone();
                    rerunning.rerun = Some(rerun);
                    return Ok(NextStep::Rerun(Box::new(rerunning)));
                }
                ItemPlan::Lost(loss) => return Ok(NextStep::Lost(loss)),
                ItemPlan::Collect => return Ok(collected(&task, so_far)),
                ItemPlan::Resume => {
                    let mut resuming = spec.clone().following(task.newest_id());
                    resuming.input = Value::Null;
                    resuming.options = None;
                    resuming.rerun = None;
                    resuming.overrides.repeat_effects = begun.may_repeat_effects;
                    return Ok(NextStep::Resume(Box::new(resuming), so_far));
                }
            }
        }
        Ok(NextStep::Leave)
    }

    fn item_context(
        &self,
        task: &Task,
        reruns: &Reruns,
        begun: &Begun,
        spec: &RunSpec,
    ) -> Result<ItemContext, HostError> {
        let may_pass_now = match task.newest() {
            Some(run) if *task.state() == TaskState::Waiting => {
                let asks_to_repeat = run.waiting.iter().any(|call| call.rerun_reason.is_some());
                (asks_to_repeat && begun.may_repeat_effects) || self.may_pass_now(run, spec)?
            }
            _ => false,
        };
        Ok(ItemContext {
            aim: begun.aim,
            may_pass_now,
            is_known_to_have_begun: begun.is_certain,
            may_repeat_effects: begun.may_repeat_effects,
            has_new_answer: task.newest().is_some_and(|run| run.decisions.has_answers()),
            has_rerun: reruns.has_unknown || !reruns.stored.is_empty(),
        })
    }

    /// Whether a call that waits in `run` could get further under `spec`.
    pub(crate) fn may_pass_now(&self, run: &RunInfo, spec: &RunSpec) -> Result<bool, HostError> {
        let mut now = spec.clone();
        self.add_kept_rules(&mut now);
        Ok(flags::of(&run.header)? != now.overrides
            || spec.approvals == Approvals::Wait
            || self.approver_for.is_some()
            || !self.project.changes_since(&run.header.origin).is_empty())
    }

    /// Follows a task on the fleet until it stops.
    async fn attach(
        &self,
        task: &Task,
        spec: &RunSpec,
        cancel: &CancelHandle,
        on_event: &(impl Fn(&RuntimeEvent) + Send + Sync),
    ) -> Result<Outcome, HostError> {
        let mut watching = RunSpec::default().with_approvals(spec.approvals);
        watching.cancel = Some(cancel.clone());
        let beginning =
            Beginning { attaches_to: Some(task.newest_id().clone()), ..Beginning::default() };
        let (_, run) =
            self.begin(watching, beginning, |event: &RuntimeEvent| on_event(event)).await?;
        match run.await {
            Outcome::Failed(RunError::Callback(why)) => Err(HostError::Remote(why.into())),
            outcome => Ok(outcome),
        }
    }
}

/// The task's events, and its state in the light of them. `was_given_up` says that the fleet has
/// just failed it.
async fn read(task: &Task, was_given_up: bool) -> Result<(TaskState, SoFar), HostError> {
    let nothing = || SoFar { events: Vec::new(), facts: Facts::default() };
    let state = match task.state() {
        TaskState::Queued if was_given_up && task.newest().is_some() => TaskState::Stopped,
        state => state.clone(),
    };
    if matches!(state, TaskState::Queued | TaskState::Running | TaskState::Unknown(_)) {
        return Ok((state, nothing()));
    }
    match task.events().await {
        Ok(events) => Ok((state, SoFar { facts: task.fold(&events), events })),
        // What a cancelled task did before makes no difference to what it gets now.
        Err(_) if state == TaskState::Cancelled => Ok((state, nothing())),
        Err(error) => Ok((TaskState::Unknown(Loss::of(task.newest_id(), error)?), nothing())),
    }
}

fn collected(task: &Task, so_far: SoFar) -> NextStep {
    let outcome = match (task.state(), &so_far.facts.outcome) {
        (TaskState::Cancelled, _) | (_, None) => Outcome::Cancelled(CancelReason::Requested),
        (_, Some(outcome)) => outcome.clone(),
    };
    let is_waiting = *task.state() == TaskState::Waiting;
    NextStep::Collect { run: task.newest_id().clone(), outcome, is_waiting, so_far }
}

#[cfg(test)]
mod tests {
    use llm_do_project::{Runtime, journal::Origin};

    use super::*;
    use crate::{log::MemoryLog, runs::Runs};

    #[tokio::test]
    async fn a_task_that_somebody_is_resuming_is_not_given_up() {
        let runs = Runs::new(MemoryLog::new());
        let events = Runtime::unstarted_run(Outcome::Failed(RunError::Model("down".into())));
        let mut writer = runs.log.create(&events[0], Origin::default()).await.unwrap();
        writer.append(&events[1]).unwrap();
        drop(writer);
        let task = runs.task(&events[0].run_id).await.unwrap();

        let resuming = runs.log.claim(task.newest_id()).await.unwrap();
        task.replace().await.unwrap();
        assert_eq!(*task.reread().await.unwrap().state(), TaskState::Stopped);

        drop(resuming);
        task.replace().await.unwrap();
        assert_eq!(*task.reread().await.unwrap().state(), TaskState::Replaced);
    }
}
