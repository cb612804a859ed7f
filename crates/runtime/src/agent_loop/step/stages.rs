//! Takes the calls of a turn through their stages, from the start to the result.

use std::sync::Arc;

use futures_util::future::{Either, ready};
use tokio::task::JoinError;
use tracing::Instrument;

use super::{
    definition::Step,
    execution::{Execution, guarded},
    hooked::{Moment, blocked},
};
use crate::{
    agent::{
        code_state::Withdrawal,
        tool::{AgentDirectory, Tool},
        tool_search,
        toolset_context::ToolsetContext,
    },
    agent_loop::{
        gate::Gate,
        hooks::{self, Verdict},
        unchecked,
    },
    call::{
        output::{ToolError, ToolOutput},
        review::Review,
    },
    events::{
        AgentEvent, ArgumentDefect, AssistantTurn, CannedResult, HookPoint, ResultSource, RunError,
        StepFailure, StepHeading, StepId, StepOrigin, ToolCall, ToolKind, ToolResult,
    },
    history::{
        call_ids::NAMELESS,
        cut::{self, Allowance, Bounds, PAGER},
        record::{CallRecord, StepRecord},
    },
    json::is_subset,
    run::{
        emitter::Emitter,
        stamps::millis,
        state::{Interrupt, StartingSlot},
        step_error::StepError,
    },
};

/// Runs the steps of one turn and returns their results in the same order. They run concurrently,
/// except that a step whose tool is `ordered` runs alone. Every step is opened and closed, even if
/// the run stops. Once a step has paused, no more are started.
pub(crate) async fn run_all(
    emitter: &Emitter,
    agents: &Arc<dyn AgentDirectory>,
    steps: impl IntoIterator<Item = Step>,
    allowance: Option<Arc<Allowance>>,
) -> Result<Vec<Arc<ToolResult>>, Interrupt> {
    let mut results = Vec::new();
    let mut steps = steps.into_iter().peekable();
    let mut is_paused = false;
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

/// The steps of a model's turn. Each is made only when it is about to start, because a step is
/// several times the size of its call.
pub(crate) fn of_turn(
    turn: &AssistantTurn,
    record: &mut CallRecord,
    tools: &[Arc<dyn Tool>],
) -> impl Iterator<Item = Step> + Send {
    turn.tool_calls().map(|call| Step::new(record.take_step(call), tools, StepOrigin::Model))
}

impl Step {
    pub(crate) fn new(record: StepRecord, tools: &[Arc<dyn Tool>], origin: StepOrigin) -> Self {
        let call = record.call();
        let tool = tools.iter().find(|tool| tool.spec().name() == call.name).cloned();
        let tool = tool.ok_or_else(|| {
            if let (NAMELESS, Some(ArgumentDefect::Malformed(fault))) = (&*call.name, &call.defect)
            {
                return ToolError::new(format!("your tool call could not be read: {fault}"));
            }
            let names: Vec<_> = tools.iter().map(|tool| tool.spec().name()).collect();
            if names.contains(&tool_search::NAME) {
                return ToolError::new(format!(
                    "there is no tool named `{}`; find tools with `{}`",
                    call.name,
                    tool_search::NAME
                ));
            }
            let offer = if names.is_empty() { "none".into() } else { names.join(", ") };
            ToolError::new(format!(
                "there is no tool named `{}`; the tools are: {offer}",
                call.name
            ))
        });
        let is_from_model = origin == StepOrigin::Model;
        let verdict = Verdict::default();
        Self { record, tool, origin, is_from_model, heading: None, withdrawal: None, verdict }
    }

    /// A step for a call that code has made.
    pub(crate) fn of_code(
        record: StepRecord,
        tool: Result<Arc<dyn Tool>, ToolError>,
        is_from_script: bool,
        heading: Option<Box<StepHeading>>,
        withdrawal: Option<Withdrawal>,
    ) -> Self {
        let (origin, verdict) = (StepOrigin::Code, Verdict::default());
        Self { record, tool, origin, is_from_model: is_from_script, heading, withdrawal, verdict }
    }

    /// The call, with any changes that hooks have made.
    pub(super) fn call(&self) -> &ToolCall {
        self.verdict.call.as_ref().unwrap_or(self.record.call())
    }

    fn is_ordered(&self) -> bool {
        self.tool.as_ref().is_ok_and(|tool| tool.spec().ordered)
    }

    fn kind(&self) -> ToolKind {
        self.tool.as_ref().map_or(ToolKind::Function, |tool| tool.spec().kind)
    }

    /// Opens the step, and spawns a task for the rest. Opening it here numbers the steps in the
    /// model's order. A step that finished in an earlier run keeps its result, and is not opened
    /// again.
    pub(crate) async fn start(
        mut self,
        emitter: &Emitter,
        agents: &Arc<dyn AgentDirectory>,
        allowance: Option<Arc<Allowance>>,
    ) -> impl Future<Output = Result<Option<Arc<ToolResult>>, JoinError>> + use<> {
        if let Some(result) = self.record.result {
            return Either::Left(ready(Ok(Some(result))));
        }
        let slot = emitter.run.admit_step().await;
        let (heading, call) = (self.heading.take(), self.record.call());
        let step_id = emitter
            .emit_with(|tail| emitter.open_step(tail, call, self.kind(), self.origin, heading))
            .await;
        let span = tracing::info_span!("tool", name = self.record.call().name, %step_id);
        let run = self.run(emitter.clone(), agents.clone(), step_id, slot, allowance);
        // A task keeps its memory until it is awaited, but a boxed future is freed when it ends.
        Either::Right(tokio::spawn(Box::pin(run.instrument(span))))
    }

    /// Runs the step. Returns `None` if it has paused for an answer.
    async fn run(
        mut self,
        emitter: Emitter,
        agents: Arc<dyn AgentDirectory>,
        step_id: StepId,
        slot: StartingSlot,
        allowance: Option<Arc<Allowance>>,
    ) -> Option<Arc<ToolResult>> {
        let mut execution = Execution::new(slot);
        let (mut result, failure) =
            match self.attempt(&emitter, agents, step_id, &mut execution).await {
                Ok(result) => {
                    let failure = result.is_error.then_some(StepFailure::Failed);
                    (result, failure)
                }
                Err(fault) => (
                    ToolResult::new(
                        self.record.call(),
                        emitter.secrets().masked(fault.message).into(),
                        true,
                    ),
                    Some(fault.failure),
                ),
            };
        if execution.is_outcome_unknown {
            result = result.with_unknown_outcome();
        }
        let result = self.for_its_reader(&emitter, result, failure, allowance.as_deref());
        emitter.note_masking().await;
        tracing::debug!(?failure, "step finished");
        let kind = self.kind();
        let duration_ms = millis(execution.time);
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

    /// Adds what the hooks have said, and cuts a result that is too long for its model.
    fn for_its_reader(
        &self,
        emitter: &Emitter,
        mut result: ToolResult,
        failure: Option<StepFailure>,
        allowance: Option<&Allowance>,
    ) -> Arc<ToolResult> {
        let context = &self.verdict.context;
        let note = (!context.is_empty()).then(|| hooks::tagged(&context.join("\n")));
        if matches!(self.origin, StepOrigin::Code | StepOrigin::Entry) {
            // Code may parse the result, so that stays as it is.
            result.is_refused = failure == Some(StepFailure::Denied);
            result.hook_note = note.filter(|_| self.is_from_model).map(Into::into);
            return Arc::new(result);
        }
        let mut agent = emitter.agent.lock();
        let bounds = Bounds {
            allowance,
            most_shown: self.tool.as_ref().ok().and_then(|tool| tool.spec().most_shown),
            trailing_bytes: note.as_ref().map_or(0, String::len),
            readers: agent.readers,
        };
        bounds.fit(&mut result);
        if let Some(note) = note {
            result.prose = Some(format!("{}\n\n{note}", result.text()));
        }
        if result.kept.is_some() && agent.kept.is_empty() && agent.readers.has_pager {
            result.found_tools.push(PAGER.into());
        }
        let result = Arc::new(result);
        agent.kept.add(&result);
        result
    }

    async fn attempt(
        &mut self,
        emitter: &Emitter,
        agents: Arc<dyn AgentDirectory>,
        step_id: StepId,
        execution: &mut Execution,
    ) -> Result<ToolResult, StepError> {
        if let Some(output) = self.record.output.take() {
            let result = self.result_of(emitter, output);
            let Ok(tool) = self.tool.clone() else { return Ok(result) };
            return self.check_result(emitter, step_id, &*tool, result).await;
        }
        if self.record.must_not_repeat() {
            return Ok(ToolResult::interrupted(self.record.call()));
        }
        if let (Some(sealed), Err(_)) = (&self.record.returned, &self.tool) {
            // The tool is gone, so no hook can be matched to check its result.
            let mut result =
                ToolResult::new(self.record.call(), sealed.text().into(), sealed.is_error);
            result.exit_code = sealed.exit_code;
            if sealed.has_unknown_outcome() {
                result = result.with_unknown_outcome();
            }
            return Ok(result);
        }
        let tool = self.tool.clone()?;
        guarded(emitter, step_id, || self.check_arguments(&*tool)).await?;
        if self.origin == StepOrigin::Entry {
            let output = self.execute(emitter, agents, step_id, &*tool, execution).await?;
            return Ok(self.result_of(emitter, output));
        }
        self.count_call(emitter)?;
        self.verdict = self.run_hooks(emitter, step_id, &*tool, Moment::BeforeReview).await?;
        let returned = self.record.returned.take();
        if self.verdict.blocks() && returned.is_none() {
            return Err(blocked(&self.verdict));
        }
        if self.verdict.call.is_some() {
            let checked = guarded(emitter, step_id, || self.check_arguments(&*tool)).await;
            checked.map_err(|fault| StepError {
                message: format!("a hook has changed this call: {}", fault.message),
                ..fault
            })?;
        }
        let reuse = emitter.run.config.reuse.as_ref().filter(|_| !self.record.was_executing);
        let agent = &emitter.scope.agent;
        if let Some(text) = reuse.and_then(|it| it.given_result(agent, step_id, self.record.call()))
        {
            Box::pin(self.pass_unexecuted(emitter, step_id, &*tool, &mut execution.slot)).await?;
            self.report_reuse(emitter, step_id, ResultSource::Given).await;
            return Ok(self.result_of(emitter, ToolOutput::new(text)));
        }
        let canned =
            emitter.run.options.canned.iter().filter(|canned| canned.tool == tool.spec().name());
        if canned.clone().next().is_some() {
            let taken = self.take_canned(emitter, step_id, &*tool, canned, &mut execution.slot);
            let output = Box::pin(taken).await?;
            return Ok(self.result_of(emitter, output));
        }
        // Outcomes that are recorded for an earlier result say nothing about a new one. An agent
        // that failed may have been resumed since.
        if returned.is_none() || self.record.child.is_some() {
            self.record.hooks.forget(HookPoint::PostToolUse);
        }
        let result = match returned {
            Some(sealed) => unchecked::open(&sealed),
            None => {
                let output = match self.execute(emitter, agents, step_id, &*tool, execution).await {
                    Ok(output) => output,
                    // A tool's error may quote what a hook is there to redact.
                    Err(StepError { failure: StepFailure::Failed, message }) => {
                        ToolOutput::new(message).failed_if(true)
                    }
                    Err(fault) => return Err(fault),
                };
                let result = self.result_of(emitter, output);
                if execution.is_outcome_unknown { result.with_unknown_outcome() } else { result }
            }
        };
        self.check_result(emitter, step_id, &*tool, result).await
    }

    fn count_call(&self, emitter: &Emitter) -> Result<(), ToolError> {
        let options = &emitter.run.options;
        let is_counted = emitter.scope.depth == 0
            && self.is_from_model
            && options.caller_tools.iter().all(|tool| tool.name != self.call().name);
        match options.max_tool_calls.filter(|_| is_counted) {
            Some(most)
                if emitter.run.tool_calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
                    >= most =>
            {
                Err(ToolError::new(format!(
                    "you may make no more than {most} calls; answer with what you have"
                )))
            }
            _ => Ok(()),
        }
    }

    fn result_of(&self, emitter: &Emitter, output: ToolOutput) -> ToolResult {
        let ToolOutput { content, prose, attachments, is_error, is_lasting, found_tools, .. } =
            output;
        let mut result = ToolResult::new(self.record.call(), content, is_error);
        result.prose = prose.map(|prose| emitter.secrets().masked(prose));
        result.attachments = attachments;
        result.is_lasting = is_lasting;
        result.found_tools = found_tools;
        emitter.secrets().mask_files(&mut result.attachments);
        emitter.secrets().mask_json(&mut result.content);
        result.kept = output.kept;
        // A hook sees only the part that the tool has left in, and could not redact the rest.
        let may_redact = || emitter.run.config.hooks.iter().any(|hook| hook.may_redact());
        if let Some(whole) = output.whole_text.filter(|_| !may_redact()) {
            let readers = emitter.agent.lock().readers;
            cut::keep_beside(&mut result, emitter.secrets().masked(whole), readers);
        }
        result
    }

    /// Applies the deny rules to a call that will not execute, and so needs no approval.
    pub(super) async fn pass_unexecuted(
        &self,
        emitter: &Emitter,
        step_id: StepId,
        tool: &dyn Tool,
        slot: &mut StartingSlot,
    ) -> Result<(), StepError> {
        let call = self.call();
        let run = ToolsetContext { emitter: emitter.clone() };
        let review = guarded(emitter, step_id, || tool.review_in(&call.args, &run)).await;
        let review =
            Review { needs_approval: false, ..review.unwrap_or_else(|_| Review::new(false)) };
        Gate::new(emitter, step_id, call, review).pass(None, slot).await
    }

    async fn take_canned(
        &self,
        emitter: &Emitter,
        step_id: StepId,
        tool: &dyn Tool,
        mut results: impl Iterator<Item = &CannedResult>,
        slot: &mut StartingSlot,
    ) -> Result<ToolOutput, StepError> {
        self.pass_unexecuted(emitter, step_id, tool, slot).await?;
        let call = self.call();
        match results.find(|result| is_subset(&result.args.clone().into(), &call.args)) {
            Some(result) => Ok(ToolOutput::new(result.content.clone()).failed_if(result.is_error)),
            None => Err(ToolError::new(
                "no canned result fits these arguments, and the tool was not executed",
            )
            .into()),
        }
    }

    async fn check_arguments(&self, tool: &dyn Tool) -> Result<(), ToolError> {
        let fault = match &self.call().defect {
            Some(ArgumentDefect::CutOff) => {
                let advice = "the reply was cut off by the output limit, so this call was not run; \
                              send it again, shorter or in several parts";
                return Err(ToolError::new(advice));
            }
            Some(ArgumentDefect::Malformed(fault)) => Some(fault.clone()),
            None if tool.spec().checks_own_arguments => None,
            None => tool.spec().parameters.check(&self.call().args).await.err(),
        };
        match fault {
            Some(fault) => Err(ToolError::new(format!(
                "invalid arguments for `{}`: {fault}",
                self.call().name
            ))),
            None => Ok(()),
        }
    }
}
