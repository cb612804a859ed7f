//! Takes a call through its review and the gate, and executes its tool.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::Instant;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::definition::Step;
use crate::{
    agent::{
        tool::{AgentDirectory, Tool, ToolContext},
        toolset_context::ToolsetContext,
    },
    agent_loop::{gate::Gate, own_effects, permission::Permission, unchecked::UNKNOWN_OUTCOME},
    call::output::{ToolError, ToolOutput},
    events::{
        AgentEvent, EffectOutcome, Reason, ResultSource, RunNote, StepFailure, StepId, StepOrigin,
    },
    history::child::ChildState,
    reuse::calls::{CallPlan, Reach},
    run::{
        emitter::Emitter, panics::contain, shortage::Shortage, state::StartingSlot,
        step_error::StepError,
    },
};

/// Follows the refusal of code that was to be resumed.
const HAD_BEGUN: &str = "It had begun in an earlier run, and what it did there has taken effect.";

/// How long a side effect under code may go on once its code has given it up, or a limit has ended
/// the run. Cutting it off would leave code with an unknown outcome, which only a model can look into.
const TIME_TO_FINISH: Duration = Duration::from_secs(30);

/// What is known about the execution of a step's tool.
pub(super) struct Execution {
    pub(super) slot: StartingSlot,
    pub(super) time: Duration,
    pub(super) has_effects: bool,
    /// The call has side effects, and nobody knows whether they have happened.
    pub(super) is_outcome_unknown: bool,
}

impl Execution {
    pub(super) fn new(slot: StartingSlot) -> Self {
        Self { slot, time: Duration::ZERO, has_effects: false, is_outcome_unknown: false }
    }
}

impl Step {
    /// Applies the approval rules to the call, and then executes it.
    pub(super) async fn execute(
        &mut self,
        emitter: &Emitter,
        agents: Arc<dyn AgentDirectory>,
        step_id: StepId,
        tool: &dyn Tool,
        execution: &mut Execution,
    ) -> Result<ToolOutput, StepError> {
        let spec = tool.spec();
        if spec.is_watched {
            self.record.watch();
            emitter.emit(RunNote::Watched(step_id).into()).await;
        }
        let run = ToolsetContext { emitter: emitter.clone() };
        let mut review =
            guarded(emitter, step_id, || tool.review_in(&self.call().args, &run)).await?;
        if let Some(warning) = review.warning.take() {
            emitter.warn(warning).await;
        }
        let target = review.target.take();
        review.needs_approval &= self.is_from_model || !review.only_from_a_model;
        let permission = Permission::of(&review);
        review.needs_approval &= !self.record.was_executing;
        let read_only = spec.read_only || review.read_only || self.origin == StepOrigin::Entry;
        let reach = self.reach(emitter, spec, &review);
        let own_effect = self.record.own_effect.as_ref();
        let is_new_to_gate = !self.record.was_executing || own_effect.is_some();
        let mut rerun_reason =
            if !read_only && !self.record.was_executing && emitter.may_repeat(spec.name()) {
                Some(Reason::ChangedCall(spec.name().into()))
            } else {
                own_effects::doubt(own_effect, spec, emitter.run.config.repeats_effects)
            };
        match self.plan(emitter, step_id, spec, reach) {
            CallPlan::Execute => {}
            CallPlan::Ask(reason) => rerun_reason = Some(reason),
            CallPlan::Take(outcome) => {
                let taken = self.take_recorded(emitter, step_id, tool, &outcome, execution);
                return Box::pin(taken).await;
            }
        }
        if emitter.run.is_dry()
            && (reach != Reach::Nowhere
                || rerun_reason.is_some()
                || permission.needs_answer(&emitter.run, self.call(), self.verdict.decision))
        {
            let rehearsal = Box::pin(self.rehearsal(emitter, step_id, spec, rerun_reason)).await;
            let rehearsal = rehearsal.ok_or_else(StepError::paused)?;
            let passed = (emitter.clone(), None);
            return Box::pin(self.call_passed(passed, agents, step_id, &rehearsal, execution))
                .await;
        }
        let only_reads = read_only && !spec.is_unverified;
        if !only_reads {
            let from_model = self.is_from_model.then_some(&self.call().args);
            emitter
                .secrets()
                .check_write(review.edit.as_ref(), from_model)
                .map_err(ToolError::new)?;
        }
        let has_guards = emitter.run.config.hooks.iter().any(|hook| hook.follows_review());
        if has_guards && self.origin != StepOrigin::Entry && !self.record.was_executing {
            Box::pin(self.check_reviewed(emitter, step_id, tool, &permission, only_reads)).await?;
        }
        let gate = Gate::new(emitter, step_id, self.call(), review)
            .for_tool(spec)
            .in_rerun(rerun_reason.as_ref())
            .after_hooks(
                self.verdict.decision.filter(|_| !self.record.was_executing),
                &self.verdict.reason,
            )
            .after_denials(Some(self.record.call()).filter(|_| is_new_to_gate));
        // Box this large future. Otherwise each of a run's thousands of steps would hold its memory
        // until the step ends.
        let passed = Box::pin(gate.pass(self.record.decision.clone(), &mut execution.slot)).await;
        passed.map_err(|mut fault| {
            if fault.failure == StepFailure::Denied && self.record.own_effect.is_some() {
                fault.message = format!("{}\n{HAD_BEGUN}", fault.message);
            }
            fault
        })?;
        // A decision from an earlier run is a yes, or the gate would have refused the call. If the
        // tool had begun, it was only a yes to beginning again.
        let is_approved = (self.record.decision.is_some() && !self.record.was_executing)
            || permission.was_approved(&emitter.run, self.call(), self.verdict.decision);
        drop(permission);

        guarded(emitter, step_id, || tool.get_ready(&run)).await?;
        if let Some(path) = target.as_deref().and_then(|path| path.to_str()) {
            emitter.emit(AgentEvent::FileTargeted { step_id, path: path.into() }).await;
        }
        if let Some(withdrawal) = self.withdrawal.take() {
            withdrawal.rule_out();
        }
        let executing = AgentEvent::ToolExecuting {
            step_id,
            tool: self.call().name.clone(),
            kind: spec.kind,
            read_only,
            stays_in_folder: reach == Reach::Folder,
        };
        if emitter.emit_and_confirm(executing).await.is_err() {
            return Err(self.stopped_before_it_began(emitter, step_id).await);
        }

        execution.has_effects = !read_only;
        let approved_step = is_approved.then_some(step_id);
        let passed = (Emitter { approved_step, ..emitter.clone() }, target);
        self.call_passed(passed, agents, step_id, tool, execution).await
    }

    /// Ends the step with what came of an equal call in the earlier task.
    async fn take_recorded(
        &mut self,
        emitter: &Emitter,
        step_id: StepId,
        tool: &dyn Tool,
        outcome: &EffectOutcome,
        execution: &mut Execution,
    ) -> Result<ToolOutput, StepError> {
        self.pass_unexecuted(emitter, step_id, tool, &mut execution.slot).await?;
        let output = self.output_of(outcome).ok_or_else(|| ToolError::new(UNKNOWN_OUTCOME))?;
        execution.is_outcome_unknown = output.is_outcome_unknown;
        self.report_reuse(emitter, step_id, ResultSource::Recorded).await;
        Ok(output)
    }

    /// Calls a tool that may run, and waits for the agents that it calls. It comes with the file that
    /// its review has named.
    async fn call_passed(
        &mut self,
        (emitter, target): (Emitter, Option<PathBuf>),
        agents: Arc<dyn AgentDirectory>,
        step_id: StepId,
        tool: &dyn Tool,
        execution: &mut Execution,
    ) -> Result<ToolOutput, StepError> {
        execution.slot.release();
        let child = self.record.child.take().unwrap_or_default();
        let may_finish = execution.has_effects && !emitter.within.is_empty();
        let ended =
            if may_finish { &emitter.run.stop_at_once } else { &emitter.stop }.child_token();
        let children = TaskTracker::new();
        let paused = CancellationToken::new();
        let context = ToolContext {
            emitter,
            agents,
            step_id,
            spec: tool.spec().clone(),
            ended: ended.clone(),
            children: children.clone(),
            origin: self.origin,
            is_from_model: self.is_from_model,
            paused: paused.clone(),
            child_state: Arc::new(Mutex::new(ChildState::Untouched(child))),
            code_state: Arc::default(),
            target,
        };
        let started = Instant::now();
        let call = self.call_tool(tool, &context, execution);
        let output = paused.run_until_cancelled(call).await;
        ended.cancel();
        children.close();
        children.wait().await;
        execution.time = started.elapsed();
        let output = output.filter(|_| !paused.is_cancelled()).ok_or_else(StepError::paused)?;
        context.close_code(output.is_ok()).await;
        output
    }

    /// Calls the tool, and again if it could not begin for lack of resources.
    async fn call_tool(
        &self,
        tool: &dyn Tool,
        context: &ToolContext,
        execution: &mut Execution,
    ) -> Result<ToolOutput, StepError> {
        let emitter = &context.emitter;
        let stopped = || StepError::stopped(&emitter.run, context.step_id);
        let mut shortage = Shortage::default();
        while !emitter.is_stopped() {
            let call = tool.call(self.call().args.clone(), context.clone());
            let ended = tokio::select! {
                biased;
                ended = contain(call) => Some(ended),
                () = must_end(context) => None,
            };
            let error = match ended {
                Some(Ok(Ok(output))) => {
                    execution.is_outcome_unknown =
                        output.is_outcome_unknown && execution.has_effects;
                    return Ok(output);
                }
                Some(Ok(Err(error))) => error,
                Some(Err(panic)) => ToolError::unknown_outcome(panicked(&panic)),
                None => ToolError::unknown_outcome("the run was stopped"),
            };
            // A tool that has called an agent has begun, whatever it says.
            let has_begun = has_children(context);
            let has_finished =
                !has_begun && !context.ended.is_cancelled() && !error.has_unknown_outcome();
            if error.is_out_of_resources() && !has_begun {
                if shortage.wait(emitter, &error).await.is_err() {
                    break;
                }
            } else if emitter.is_stopped() && !has_finished {
                // An error that a tool returns because the run was stopped is not its own failure.
                let fault = stopped();
                execution.is_outcome_unknown =
                    execution.has_effects && fault.failure != StepFailure::NeedsApproval;
                return Err(fault);
            } else if error.has_unknown_outcome() && execution.has_effects {
                execution.is_outcome_unknown = true;
                return Err(ToolError::new(format!("{error}\n{UNKNOWN_OUTCOME}")).into());
            } else {
                return Err(error.into());
            }
        }
        Err(self.stopped_before_it_began(emitter, context.step_id).await)
    }

    /// Takes back the step's `ToolExecuting`, so that a later run may make the call.
    async fn stopped_before_it_began(&self, emitter: &Emitter, step_id: StepId) -> StepError {
        // A tool that is entered again may have had its effects in an earlier run.
        if !self.record.has_had_effects() {
            emitter.emit(RunNote::NotExecuted(step_id).into()).await;
        }
        StepError::stopped(&emitter.run, step_id)
    }
}

fn has_children(context: &ToolContext) -> bool {
    !matches!(*context.child_state(), ChildState::Untouched(_))
}

/// Waits until the tool's call has to be dropped.
async fn must_end(context: &ToolContext) {
    context.emitter.stop.cancelled().await;
    if !has_children(context) {
        let _ = tokio::time::timeout(TIME_TO_FINISH, context.ended.cancelled()).await;
    }
}

fn panicked(panic: &str) -> String {
    format!("the tool panicked: {panic}")
}

/// Runs work that has no side effect until it ends or the run stops, and again if it lacked
/// resources. A panic becomes an error.
pub(super) async fn guarded<T, F: Future<Output = Result<T, ToolError>>>(
    emitter: &Emitter,
    step_id: StepId,
    work: impl Fn() -> F,
) -> Result<T, StepError> {
    let stopped = || StepError::stopped(&emitter.run, step_id);
    let mut shortage = Shortage::default();
    loop {
        let error = match emitter.unless_stopped(contain(work())).await.map_err(|_| stopped())? {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error,
            Err(panic) => return Err(ToolError::new(panicked(&panic)).into()),
        };
        if emitter.is_stopped() {
            return Err(stopped());
        }
        if !error.is_out_of_resources() {
            return Err(error.into());
        }
        shortage.wait(emitter, &error).await.map_err(|_| stopped())?;
    }
}
