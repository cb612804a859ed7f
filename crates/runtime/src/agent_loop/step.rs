//! The life of a tool call, from `StepStarted` to `StepFinished`.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::{Either, ready};
use tokio::{task::JoinError, time::Instant};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use crate::{
    agent::tool::{AgentDirectory, Tool, ToolContext},
    agent_loop::gate::Gate,
    call::output::{ToolError, ToolOutput},
    events::{
        AgentEvent, ArgumentDefect, RunError, StepFailure, StepId, StepOrigin, ToolKind, ToolResult,
    },
    history::{call_ids::NAMELESS, child::ChildState, record::StepRecord, size::Allowance},
    run::{emitter::Emitter, state::Interrupt, step_error::StepError},
    support::{contain, millis},
};

pub(crate) struct Step {
    /// The call, and how far it had come in the runs before.
    record: StepRecord,
    tool: Result<Arc<dyn Tool>, ToolError>,
    origin: StepOrigin,
}

#[derive(Default)]
struct Execution {
    time: Duration,
    has_effects: bool,
}

/// Runs the steps of one turn and returns their results in the same order. They run side by side,
/// except that an ordered one runs alone. Every step is opened and closed, even if the run stops;
/// but once one has paused, no more are begun.
pub(crate) async fn run_all(
    emitter: &Emitter,
    agents: &Arc<dyn AgentDirectory>,
    steps: Vec<Step>,
    allowance: Option<Arc<Allowance>>,
) -> Result<Vec<Arc<ToolResult>>, Interrupt> {
    let mut results = Vec::with_capacity(steps.len());
    let (mut steps, mut is_paused) = (steps.into_iter().peekable(), false);
    while let Some(first) = steps.next_if(|_| !is_paused || emitter.is_stopped()) {
        let alone = first.is_ordered() || emitter.run.options.one_call_at_a_time;
        let mut running = vec![first.start(emitter, agents, allowance.clone()).await];
        while let Some(step) = steps.next_if(|step| !alone && !step.is_ordered()) {
            running.push(step.start(emitter, agents, allowance.clone()).await);
        }
        for task in running {
            match task.await {
                Ok(Some(result)) => results.push(result),
                Ok(None) => is_paused = true,
                Err(error) => drop(emitter.run.halt(RunError::Internal(error.to_string()))),
            }
        }
    }
    match (emitter.is_stopped(), is_paused) {
        (true, _) => Err(Interrupt::Stopped),
        (_, true) => Err(Interrupt::Paused),
        _ => Ok(results),
    }
}

impl Step {
    pub(crate) fn new(record: StepRecord, tools: &[Arc<dyn Tool>], origin: StepOrigin) -> Self {
        let call = record.call();
        let tool = tools.iter().find(|tool| tool.spec().name() == call.name).cloned();
        let tool = tool.ok_or_else(|| {
            if let (NAMELESS, Some(ArgumentDefect::Malformed(fault))) = (&*call.name, &call.defect)
            {
                return ToolError(format!("your tool call could not be read: {fault}"));
            }
            let names: Vec<_> = tools.iter().map(|tool| tool.spec().name()).collect();
            let offer = if names.is_empty() { "none".into() } else { names.join(", ") };
            ToolError(format!("there is no tool named `{}`; the tools are: {offer}", call.name))
        });
        Self { record, tool, origin }
    }

    fn is_ordered(&self) -> bool {
        self.tool.as_ref().is_ok_and(|tool| tool.spec().ordered)
    }

    fn kind(&self) -> ToolKind {
        self.tool.as_ref().map_or(ToolKind::Function, |tool| tool.spec().kind)
    }

    /// Opens the step here, so that steps are numbered in the model's order, and leaves the rest
    /// to a task. One that finished in a run before has its result, and is not opened again.
    async fn start(
        self,
        emitter: &Emitter,
        agents: &Arc<dyn AgentDirectory>,
        allowance: Option<Arc<Allowance>>,
    ) -> impl Future<Output = Result<Option<Arc<ToolResult>>, JoinError>> + use<> {
        if let Some(result) = self.record.result {
            return Either::Left(ready(Ok(Some(result))));
        }
        let step_id = emitter
            .emit_with(|tail| emitter.open_step(tail, self.record.call(), self.kind(), self.origin))
            .await;
        let span = tracing::info_span!("tool", name = self.record.call().name, %step_id);
        Either::Right(tokio::spawn(
            self.run(emitter.clone(), agents.clone(), step_id, allowance).instrument(span),
        ))
    }

    /// `None` if it waits for an answer.
    async fn run(
        mut self,
        emitter: Emitter,
        agents: Arc<dyn AgentDirectory>,
        step_id: StepId,
        allowance: Option<Arc<Allowance>>,
    ) -> Option<Arc<ToolResult>> {
        let mut execution = Execution::default();
        let (mut result, failure) =
            match self.attempt(&emitter, agents, step_id, &mut execution).await {
                Ok(ToolOutput { content, prose, attachments, is_error }) => {
                    let mut result = ToolResult::new(self.record.call(), content, is_error);
                    result.prose = prose.map(|prose| emitter.secrets().masked(prose));
                    result.attachments = attachments;
                    emitter.secrets().mask_files(&mut result.attachments);
                    (result, is_error.then_some(StepFailure::Failed))
                }
                Err(fault) => (
                    ToolResult::new(self.record.call(), fault.message.into(), true),
                    Some(fault.failure),
                ),
            };
        emitter.secrets().mask_json(&mut result.content);
        if let Some(allowance) = allowance {
            allowance.fit(&mut result);
        }
        emitter.note_masking().await;
        tracing::debug!(?failure, "step finished");
        let result = Arc::new(result);
        let (kind, duration_ms) = (self.kind(), millis(execution.time));
        let finished = AgentEvent::StepFinished {
            step_id,
            kind,
            result: result.clone(),
            failure,
            duration_ms,
        };
        if execution.has_effects {
            // The call must not be made twice, so the journal gets its result before the run goes on.
            let _ = emitter.emit_and_confirm(finished).await;
        } else {
            emitter.emit(finished).await;
        }
        (!matches!(failure, Some(StepFailure::Paused | StepFailure::NeedsApproval)))
            .then_some(result)
    }

    async fn attempt(
        &mut self,
        emitter: &Emitter,
        agents: Arc<dyn AgentDirectory>,
        step_id: StepId,
        execution: &mut Execution,
    ) -> Result<ToolOutput, StepError> {
        if let Some(output) = self.record.output.take() {
            return Ok(output);
        }
        if let Some(why) = self.record.reason_not_to_repeat() {
            return Err(ToolError::new(why).into());
        }
        let child = self.record.child.take().unwrap_or_default();
        let tool = self.tool.clone()?;
        guarded(emitter, step_id, self.check_arguments(&*tool)).await?;
        let spec = tool.spec();
        let mut review = guarded(emitter, step_id, tool.review(&self.record.call().args)).await?;
        review.needs_approval &= self.origin == StepOrigin::Model || !review.only_from_a_model;
        review.needs_approval &= !self.record.was_executing;
        let read_only = spec.read_only || review.read_only || self.origin == StepOrigin::Entry;
        if !read_only {
            let from_model = (self.origin == StepOrigin::Model).then_some(&self.record.call().args);
            emitter
                .secrets()
                .check_write(review.edit.as_ref(), from_model)
                .map_err(ToolError::new)?;
        }
        Gate::new(emitter, step_id, self.record.call(), review)
            .pass(self.record.decision.clone())
            .await?;

        let executing = AgentEvent::ToolExecuting {
            step_id,
            tool: self.record.call().name.clone(),
            kind: spec.kind,
            read_only,
        };
        emitter
            .emit_and_confirm(executing)
            .await
            .map_err(|_| StepError::stopped(&emitter.run, step_id))?;

        execution.has_effects = !read_only;

        let (ended, children) = (emitter.stop.child_token(), TaskTracker::new());
        let paused = CancellationToken::new();
        let context = ToolContext {
            emitter: emitter.clone(),
            agents,
            step_id,
            spec: spec.clone(),
            ended: ended.clone(),
            children: children.clone(),
            origin: self.origin,
            paused: paused.clone(),
            child_state: Arc::new(Mutex::new(ChildState::Untouched(child))),
        };
        let started = Instant::now();
        let call = guarded(emitter, step_id, tool.call(self.record.call().args.clone(), context));
        let output = paused.run_until_cancelled(call).await;
        ended.cancel();
        children.close();
        children.wait().await;
        execution.time = started.elapsed();
        output.filter(|_| !paused.is_cancelled()).unwrap_or_else(|| Err(StepError::paused()))
    }

    async fn check_arguments(&self, tool: &dyn Tool) -> Result<(), ToolError> {
        let fault = match &self.record.call().defect {
            Some(ArgumentDefect::CutOff) => {
                let advice = "the reply was cut off by the output limit, so this call was not run; \
                              send it again, shorter or in several parts";
                return Err(ToolError::new(advice));
            }
            Some(ArgumentDefect::Malformed(fault)) => Some(fault.clone()),
            None if tool.spec().checks_own_arguments => None,
            None => tool.spec().parameters.check(&self.record.call().args).await.err(),
        };
        match fault {
            Some(fault) => Err(ToolError(format!(
                "invalid arguments for `{}`: {fault}",
                self.record.call().name
            ))),
            None => Ok(()),
        }
    }
}

/// Runs a tool's code until the run stops, and takes its panic as its failure.
async fn guarded<T>(
    emitter: &Emitter,
    step_id: StepId,
    work: impl Future<Output = Result<T, ToolError>>,
) -> Result<T, StepError> {
    match emitter.unless_stopped(contain(work)).await {
        Ok(Ok(Ok(value))) => Ok(value),
        // A tool that gives up because it saw the stop has not failed.
        Ok(Ok(Err(error))) if !emitter.is_stopped() => Err(error.into()),
        Ok(Err(panic)) => Err(ToolError(format!("the tool panicked: {panic}")).into()),
        Ok(Ok(Err(_))) | Err(_) => Err(StepError::stopped(&emitter.run, step_id)),
    }
}
