//! One call that code makes, from finding its record to handing the code its result.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::{
    agent::{
        code_state::{CodeState, Place, Withdrawal},
        tool::{Tool, ToolContext},
    },
    agent_loop::step::Step,
    call::{
        output::{ToolError, ToolOutput},
        review::Review,
        rules::Subject,
        spec::ToolSpec,
    },
    events::{APPROVE_TOOL, RunError, RunNote, StepHeading, ToolResult},
    history::{
        child::{ChildState, RecordedCalls},
        record::StepRecord,
        unclaimed::Doubt,
    },
};

/// How deep code may call code, which ends a tool that calls itself.
const MAX_NESTING: usize = 32;

/// A call that code wants made.
pub struct CodeCall {
    name: String,
    args: Value,
    /// `None` for the runtime's tool of that name.
    tool: Option<Arc<dyn Tool>>,
    heading: Option<Box<StepHeading>>,
    pub(super) is_from_script: bool,
}

impl CodeCall {
    /// A call of `tool`.
    pub fn new(tool: Arc<dyn Tool>, args: Value) -> Self {
        Self { tool: Some(tool.clone()), ..Self::by_name(tool.spec().name(), args) }
    }

    /// A call of the runtime's tool of this name.
    pub fn by_name(name: &str, args: Value) -> Self {
        Self { name: name.into(), args, tool: None, heading: None, is_from_script: false }
    }

    /// A question to a person, which is refused if they say no.
    pub fn approval(reason: &str) -> Self {
        let spec = ToolSpec::new(APPROVE_TOOL, "", json!({})).read_only();
        Self::new(Arc::new(Approve(Arc::new(spec))), json!({ "reason": reason }))
    }

    /// Gives its step a name and a phase.
    #[must_use]
    pub fn under(self, heading: StepHeading) -> Self {
        Self { heading: (heading != StepHeading::default()).then(|| Box::new(heading)), ..self }
    }
}

/// Does nothing. All that matters is whether its call passes the gate.
struct Approve(Arc<ToolSpec>);

#[async_trait]
impl Tool for Approve {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.0
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        let reason = args["reason"].as_str().unwrap_or_default();
        // The code wants a person, so neither a rule for all tools nor an earlier yes answers.
        let review = Review::new(true).only_by_name().under_rules_for("approve");
        Ok(review.with_subject(Subject::text(reason)).with_description(reason))
    }

    async fn call(&self, _: Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        Ok(ToolOutput::new(true))
    }
}

/// A call with its record, which is a new one unless an earlier run has made the same call.
pub(super) struct Claimed {
    pub(super) record: StepRecord,
    tool: Option<Arc<dyn Tool>>,
    heading: Option<Box<StepHeading>>,
    is_from_script: bool,
}

/// How a call has ended.
pub(super) enum Ended {
    /// With an error comes the call's place among those that run alone. The next of them begins when
    /// that is dropped, so the code can look at the error first.
    Result(Arc<ToolResult>, Option<Place>),
    /// It had begun in an earlier run and cannot go on now, so a later run tries again.
    Unmade(ToolError),
    Paused,
    Stopped,
}

impl ToolContext {
    pub(super) fn code(&self) -> &CodeState {
        self.code_state.get_or_init(|| {
            let mut child_state = self.child_state();
            let ChildState::Untouched(record) = &mut *child_state else {
                return CodeState::new(RecordedCalls::default());
            };
            let recorded = RecordedCalls::of(record);
            *child_state = ChildState::CodeCalls;
            CodeState::new(recorded)
        })
    }

    pub(super) fn claim(&self, call: CodeCall) -> Result<Claimed, ToolError> {
        let CodeCall { name, mut args, tool, mut heading, is_from_script } = call;
        if self.emitter.within.len() >= MAX_NESTING {
            return Err(ToolError::new(format!(
                "`{name}` was not called: calls from code are already nested {MAX_NESTING} deep"
            )));
        }
        if !args.is_object() {
            return Err(ToolError::new(format!("the arguments of `{name}` must be an object")));
        }
        let code = self.code();
        if matches!(*self.child_state(), ChildState::Agent) {
            return Err(ToolError::new("this step has run an agent already"));
        }
        self.emitter.secrets().mask_json(&mut args);
        if let Some(StepHeading { phase, label }) = heading.as_deref_mut() {
            for text in phase.iter_mut().chain(label) {
                self.emitter.secrets().mask(text);
            }
        }
        let record = code.calls().recorded.claim(&name, args);
        code.changed.notify_waiters();
        Ok(Claimed { record, tool, heading, is_from_script })
    }

    /// The effects of earlier runs that the call may repeat.
    pub(super) fn doubt_about(&self, record: &StepRecord) -> Option<Doubt> {
        let doubt = self.code().calls().recorded.effects.doubt_about(record.call());
        doubt.filter(|_| !self.emitter.run.config.repeats_effects)
    }

    /// For a step whose tool has ended: settles what its code, if it has any, has left open.
    pub(crate) async fn close_code(&self, has_succeeded: bool) {
        let Some(code) = self.code_state.get() else { return };
        self.emitter.run.forget_approvals_under(self.step_id);
        let tools = code.calls().recorded.effects.tools();
        for tool in tools.into_iter().filter(|_| has_succeeded) {
            let warning = format!(
                "`{tool}` has had an effect in an earlier run, in a call that the resumed code has not \
                 made; that effect stands"
            );
            self.emitter.warn(warning).await;
        }
    }

    /// The work of making a call, which `stop` ends. It has to run to its end in a task that this
    /// step waits for, or no event would close the call's step.
    pub(super) fn make(
        &self,
        call: Claimed,
        stop: CancellationToken,
        withdrawal: Option<Withdrawal>,
    ) -> impl Future<Output = Ended> + Send + use<> {
        let to_open = self.code().calls().to_open.join();
        let context = self.clone();
        Box::pin(async move { context.make_in_turn(call, to_open, stop, withdrawal).await })
    }

    async fn make_in_turn(
        &self,
        Claimed { mut record, tool, heading, is_from_script }: Claimed,
        mut to_open: Place,
        stop: CancellationToken,
        withdrawal: Option<Withdrawal>,
    ) -> Ended {
        let emitter = self.emitter.within(self.step_id, stop, self.doubt_about(&record));
        to_open.reach_front().await;
        let tool = match tool {
            Some(tool) => Ok(tool),
            None => {
                let run = self.run();
                match emitter.unless_stopped(self.agents.find(&record.call().name, &run)).await {
                    Ok(Err(error)) if record.was_executing => {
                        let message = emitter.secrets().masked(error.message);
                        return Ended::Unmade(ToolError::new(message));
                    }
                    Ok(found) => found,
                    Err(_) => return Ended::Stopped,
                }
            }
        };
        let mut runs_alone = emitter.run.options.one_call_at_a_time;
        if let Ok(tool) = &tool {
            record.rename(tool.spec().name());
            runs_alone |= tool.spec().ordered;
        }
        let mut alone = runs_alone.then(|| self.code().calls().to_run_alone.join());
        let mut to_open = Some(to_open);
        if let Some(alone) = &mut alone {
            // The calls behind this one need not wait with it.
            to_open = None;
            alone.reach_front().await;
        }
        if emitter.is_stopped() {
            return Ended::Stopped;
        }
        if runs_alone && self.code().calls().is_line_held {
            return Ended::Paused;
        }
        let step = Step::of_code(record, tool, is_from_script, heading, withdrawal);
        let running = step.start(&emitter, &self.agents, None).await;
        drop(to_open);
        match running.await {
            _ if emitter.is_stopped() => Ended::Stopped,
            Ok(Some(result)) if result.is_error => Ended::Result(result, alone),
            Ok(Some(result)) => Ended::Result(result, None),
            Ok(None) => {
                self.code().calls().is_line_held |= runs_alone;
                Ended::Paused
            }
            Err(error) => {
                emitter.run.halt(RunError::Internal(error.to_string()));
                Ended::Stopped
            }
        }
    }

    /// Records that the code is about to be handed `result`. Returns the tokens that the task has used.
    pub(super) async fn note_taken(&self, result: &ToolResult) -> u64 {
        let (within, tokens) = (self.step_id, self.emitter.run.task_tokens());
        let note = RunNote::ResultTaken { within, call_id: result.call_id.clone(), tokens };
        self.emitter.emit_unless(&self.ended, note.into()).await;
        tokens
    }
}
