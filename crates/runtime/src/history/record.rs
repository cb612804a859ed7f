//! The state of an unfinished agent call and its steps.
//!
//! The agent loop and the checkpoint update this state through the same methods, so the history
//! that a model is sent and the one that is rebuilt from events cannot differ.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    call::{
        approver::{Decision, GivenDecision},
        output::ToolOutput,
    },
    events::{
        AgentStatus, AssistantTurn, Message, Part, RunOptions, ToolCall, ToolResult, UserMessage,
    },
    history::{
        call_ids::code_number,
        denials::{Denials, denial_words},
        hooks::HookRecord,
        kept::KeptResults,
        size,
        transcript::Transcript,
    },
};

/// The id of the one call of an agent that is code.
pub(crate) const ENTRY_CALL_ID: &str = "entry";

#[derive(Clone, Debug, Default)]
pub(crate) struct CallRecord {
    pub(crate) instructions: Option<Arc<str>>,
    /// The instructions that the toolsets have added.
    pub(crate) added_instructions: Arc<str>,
    pub(crate) transcript: Transcript,
    /// An input that waits for its `before` steps, and is not yet in the transcript.
    pub(crate) prompt: Option<Arc<UserMessage>>,
    /// Messages that the caller has supplied to follow that input.
    pub(crate) later: Vec<Message>,
    /// The newest reply. It is added to the transcript together with its results.
    pub(crate) turn: Option<Arc<AssistantTurn>>,
    /// The steps of that input or that reply, by the id of their call.
    steps: HashMap<String, StepRecord>,
    /// Messages from the user that the model has not been sent yet.
    pub(crate) steering: Vec<Arc<UserMessage>>,
    /// Notices from llm-do that the model has not been sent yet.
    pub(crate) notices: Vec<String>,
    /// The text of a reply that was stopped. A new input may refer to it, while a resume asks again.
    pub(super) interrupted: Option<String>,
    /// The outcomes of the hooks that ran on the new input, or on the newest reply as an answer.
    pub(crate) hooks: HookRecord,
    /// A hook has refused an answer to this input.
    pub(crate) was_sent_back: bool,
    pub(crate) kept: KeptResults,
    /// For the calls of code: how many results it has been handed.
    results_taken: usize,
    has_failed: bool,
    /// A copy of this record in which the called agents that have just failed are still unfinished.
    /// It is kept until the model has replied to those failures. If it never does, for example
    /// because the provider is down, a resume continues those agents instead of losing their work.
    fallback: Option<Box<CallRecord>>,
}

#[derive(Clone, Debug)]
pub(crate) struct StepRecord {
    call: ToolCall,
    /// `None` while the step is unfinished.
    pub(crate) result: Option<Arc<ToolResult>>,
    /// Its tool has begun to execute, so it had any approval that it needs.
    pub(crate) was_executing: bool,
    pub(super) has_effects: bool,
    /// For a call that code has made: the tools that have had effects under it.
    effects_below: BTreeSet<String>,
    /// The first effect that its code has had by itself, since it last began to execute.
    pub(crate) own_effect: Option<OwnEffect>,
    was_watched: bool,
    /// It has been opened again after such an effect, and has not passed the gate since.
    is_held: bool,
    /// The step has asked for approval, and has not had an answer.
    pub(super) has_asked: bool,
    /// A person has said no to it.
    pub(super) was_denied: bool,
    /// The arguments that it needs an approval for, if hooks have changed them.
    changed_args: Option<Box<Value>>,
    /// The result that the caller has supplied since the step paused.
    pub(crate) output: Option<ToolOutput>,
    pub(crate) decision: Option<Box<GivenDecision>>,
    pub(crate) hooks: HookRecord,
    /// The tool's result, if the step was stopped while its `PostToolUse` hooks ran.
    pub(crate) returned: Option<Arc<ToolResult>>,
    /// The agent that runs under it, or a record that holds only the calls that its code has made.
    pub(crate) child: Option<Box<CallRecord>>,
    /// For a call that code has made: set once the code has been handed its result.
    pub(crate) taken: Option<Taken>,
}

/// What a step's code has done outside any step of its own.
#[derive(Clone, Debug)]
pub(crate) enum OwnEffect {
    Seen(Box<str>),
    /// The release that has run the code did not watch it.
    Unknown,
}

/// When code was handed a result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Taken {
    /// Its place among the results that the code has been handed.
    pub(crate) turn: usize,
    /// The tokens that the task had used by then.
    pub(crate) tokens: u64,
    /// How many of the code's calls had been opened by then.
    calls: usize,
}

impl CallRecord {
    pub(crate) fn has_begun(&self) -> bool {
        self.prompt.is_some() || !self.transcript.history().is_empty()
    }

    pub(crate) fn begin(&mut self, instructions: &Arc<str>) {
        self.has_failed = false;
        let earlier = self.instructions.replace(instructions.clone());
        if earlier.is_some_and(|earlier| earlier != *instructions) {
            self.rebase();
        }
    }

    /// Sets the instructions that the toolsets add. Returns whether they have changed.
    pub(crate) fn instruct(&mut self, added: &Arc<str>) -> bool {
        let has_changed = std::mem::replace(&mut self.added_instructions, added.clone()) != *added;
        if has_changed {
            self.rebase();
        }
        has_changed
    }

    fn rebase(&mut self) {
        self.transcript.rebase();
        self.turn.iter_mut().for_each(|turn| Arc::make_mut(turn).is_rebased = true);
    }

    /// Accepts a new input. Any calls that were under way stay unfinished, and the model is told
    /// so.
    pub(crate) fn accept_input(&mut self, message: Arc<UserMessage>, options: Option<&RunOptions>) {
        self.close_turn();
        self.steering.clear();
        self.was_sent_back = false;
        if let Some(text) = self.interrupted.take() {
            self.transcript.add_interrupted(&text);
        }
        if let Some(RunOptions { earlier, later, .. }) = options {
            for message in earlier.iter() {
                self.transcript.add(message.clone());
            }
            self.later.clone_from(later);
        }
        self.prompt = Some(message);
        self.fallback = None;
    }

    pub(super) fn queue_steering(&mut self, message: &Arc<UserMessage>) {
        self.fallback.iter_mut().for_each(|fallback| fallback.queue_steering(message));
        self.steering.push(message.clone());
    }

    pub(super) fn revise_steering(&mut self, position: usize, message: &Arc<UserMessage>) {
        self.fallback.iter_mut().for_each(|fallback| fallback.revise_steering(position, message));
        self.steering.get_mut(position).into_iter().for_each(|earlier| *earlier = message.clone());
    }

    pub(super) fn deliver_steering(&mut self) {
        self.request();
        self.steering.drain(..).for_each(|message| self.transcript.steer(message));
    }

    pub(super) fn queue_notice(&mut self, text: &str) {
        if let Some(fallback) = &mut self.fallback {
            fallback.queue_notice(text);
        }
        if self.notices.iter().all(|notice| notice != text) {
            self.notices.push(text.into());
        }
    }

    pub(super) fn deliver_notices(&mut self) {
        self.request();
        self.transcript.add_notices(&std::mem::take(&mut self.notices));
    }

    pub(super) fn request(&mut self) {
        self.interrupted = None;
        if self.steps.values().any(StepRecord::can_reopen) {
            let mut fallback = self.clone();
            fallback.reopen_failed_agents();
            self.fallback = Some(Box::new(fallback));
        }
        self.close_turn();
    }

    fn reopen_failed_agents(&mut self) {
        self.steps
            .values_mut()
            .filter(|step| step.can_reopen())
            .for_each(StepRecord::reopen_if_failed);
    }

    /// For code that has failed: the calls that have failed or were cut off, and that it has not gone
    /// on from. A call that never got to execute is among them in any case, unless it was refused.
    fn calls_it_failed_at(&mut self) -> impl Iterator<Item = &mut StepRecord> {
        let (turns, calls) = (self.results_taken, self.steps.len());
        let is_last = move |taken: Taken| taken.turn == turns || taken.calls == calls;
        self.steps.values_mut().filter(move |step| match &step.result {
            Some(result) if !result.is_error || result.is_refused => false,
            Some(_) => !step.was_executing || step.taken.is_none_or(is_last),
            None => step.must_not_repeat(),
        })
    }

    /// Notes, on each call of code that leads to the step at `path`, that this has an effect.
    pub(super) fn note_effect(&mut self, path: &[String], tool: &str) -> Option<()> {
        let (id, below) = path.split_first().filter(|(_, below)| !below.is_empty())?;
        let step = self.step(id)?;
        if code_number(&step.call).is_some() {
            step.effects_below.insert(tool.into());
        }
        step.child.as_mut()?.note_effect(below, tool)
    }

    /// Notes that code has been handed the result of its call.
    pub(super) fn take_result(&mut self, call_id: &str, tokens: u64) {
        self.results_taken += 1;
        let calls = self.steps.len();
        if let Some(step) = self.steps.get_mut(call_id) {
            step.taken = Some(Taken { turn: self.results_taken, tokens, calls });
        }
    }

    /// All the steps, in the order of their numbered ids.
    pub(crate) fn take_steps(&mut self) -> Vec<StepRecord> {
        let mut steps: Vec<_> = std::mem::take(&mut self.steps).into_values().collect();
        steps.sort_by_cached_key(|step| (step.call.id.len(), step.call.id.clone()));
        steps
    }

    /// The step that these calls lead to.
    pub(super) fn step_at(&mut self, path: &[String]) -> Option<&mut StepRecord> {
        let (own, above) = path.split_last()?;
        self.descend(above)?.step(own)
    }

    pub(super) fn reply(&mut self, turn: Arc<AssistantTurn>) {
        self.turn = Some(turn);
        self.fallback = None;
        self.hooks = HookRecord::default();
    }

    pub(super) fn end(&mut self, status: AgentStatus) {
        if let Some(fallback) = self.fallback.take().filter(|_| status != AgentStatus::Completed) {
            *self = Self { interrupted: self.interrupted.take(), ..*fallback };
        }
        self.has_failed = status == AgentStatus::Error;
        match &self.turn {
            // Drop a reply that failed the call, such as a refusal, or it would fail the resumed
            // call too.
            Some(turn)
                if self.has_failed
                    && (turn.refusal().is_some() || turn.tool_calls().next().is_none()) =>
            {
                self.turn = None;
            }
            // The transcript would not keep an empty answer.
            Some(turn) if status == AgentStatus::Completed && !turn.text().trim().is_empty() => {
                self.close_turn();
            }
            _ => {}
        }
    }

    pub(super) fn correct(&mut self, correction: Arc<UserMessage>) {
        if let Some(turn) = self.turn.take() {
            self.transcript.push(turn, Some(Message::User(correction)));
        }
    }

    /// Moves the input or the reply into the transcript, with one result for each of its calls.
    pub(crate) fn close_turn(&mut self) {
        let mut steps = std::mem::take(&mut self.steps);
        if let Some(prompt) = self.prompt.take() {
            let ran = (0..).map_while(|position| steps.remove(&before_call_id(position)));
            let results: Vec<_> = ran.map(StepRecord::into_result).collect();
            self.transcript
                .set_task(first_message(&results, &prompt), std::mem::take(&mut self.later));
        }
        if let Some(turn) = self.turn.take() {
            let step_of =
                |call: &ToolCall| steps.remove(&call.id).unwrap_or_else(|| StepRecord::new(call));
            let results: Vec<_> =
                turn.tool_calls().map(step_of).map(StepRecord::into_result).collect();
            self.transcript
                .push(turn, (!results.is_empty()).then(|| Message::ToolResults(results)));
        }
    }

    /// About how many bytes the conversation takes, here and in the agents under it.
    pub(super) fn bytes(&self) -> usize {
        let of_step = |step: &StepRecord| {
            step.result.as_deref().map_or(0, size::held_by_result)
                + step.child.as_ref().map_or(0, |child| child.bytes())
        };
        self.transcript.history().iter().map(size::held_by).sum::<usize>()
            + self.steps.values().map(of_step).sum::<usize>()
            + self.kept.bytes()
    }

    pub(super) fn measure(&mut self, tokens: u64) {
        let messages = self.transcript.history().len() + usize::from(self.turn.is_some());
        self.transcript.measured = Some((tokens, messages));
    }

    /// The agent call that these calls lead to.
    pub(super) fn descend(&mut self, path: &[String]) -> Option<&mut Self> {
        path.iter()
            .try_fold(self, |call, id| Some(&mut **call.step(id)?.child.get_or_insert_default()))
    }

    pub(super) fn open(&mut self, call: &ToolCall) {
        let mut step = self.take_step(call);
        // A step that has failed is opened only by a run that tries it again.
        step.reopen_if_failed();
        step.is_held = step.own_effect.is_some();
        self.steps.insert(call.id.clone(), step);
    }

    pub(super) fn has_entry_code_calls(&self) -> bool {
        self.steps.get(ENTRY_CALL_ID).is_some_and(|step| step.child.is_some())
    }

    pub(crate) fn has_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    fn step(&mut self, call_id: &str) -> Option<&mut StepRecord> {
        self.steps.get_mut(call_id)
    }

    /// The newest reply's calls for which the caller has supplied a result.
    pub(crate) fn answered_by_caller(&self) -> Vec<ToolCall> {
        let calls = self.turn.iter().flat_map(|turn| turn.tool_calls());
        calls
            .filter(|call| self.steps.get(&call.id).is_some_and(|step| step.output.is_some()))
            .cloned()
            .collect()
    }

    pub(crate) fn set_result(&mut self, call: &ToolCall, result: Arc<ToolResult>) {
        self.steps
            .insert(call.id.clone(), StepRecord { result: Some(result), ..StepRecord::new(call) });
    }

    /// Whether the recorded `before` steps differ from `calls`, position by position.
    pub(crate) fn before_steps_differ(&self, calls: &[ToolCall]) -> bool {
        self.prompt.is_some() && self.steps.values().any(|step| !calls.contains(&step.call))
    }

    /// Gives each of `calls`, a new `before` list, the record of the same call in the old list.
    pub(crate) fn rematch_before_steps(&mut self, calls: &[ToolCall]) {
        let mut earlier = self.take_steps();
        // Of two equal calls, the one that has executed is the one that must not be lost.
        earlier.sort_by_key(|step| !step.was_executing);
        for call in calls {
            let same = earlier
                .iter()
                .position(|step| step.call.name == call.name && step.call.args == call.args);
            let step = same.map_or_else(|| StepRecord::new(call), |at| earlier.remove(at));
            self.keep_as(call.id.clone(), step);
        }
        // A step that has been taken out of the list may be put back.
        for (number, step) in earlier.into_iter().filter(|step| step.was_executing).enumerate() {
            self.keep_as(format!("dropped_{number}"), step);
        }
    }

    fn keep_as(&mut self, call_id: String, mut step: StepRecord) {
        step.call.id.clone_from(&call_id);
        if let Some(result) = &mut step.result {
            Arc::make_mut(result).call_id.clone_from(&call_id);
        }
        self.steps.insert(call_id, step);
    }

    /// Removes and returns the record of `call`. A record with the same id but another tool or
    /// other arguments does not count.
    pub(crate) fn take_step(&mut self, call: &ToolCall) -> StepRecord {
        let earlier = self.steps.remove(&call.id).filter(|step| step.call == *call);
        earlier.unwrap_or_else(|| StepRecord::new(call))
    }
}

impl StepRecord {
    pub(crate) fn new(call: &ToolCall) -> Self {
        Self {
            call: call.clone(),
            result: None,
            was_executing: false,
            has_effects: false,
            effects_below: BTreeSet::new(),
            own_effect: None,
            was_watched: false,
            is_held: false,
            has_asked: false,
            was_denied: false,
            changed_args: None,
            output: None,
            decision: None,
            hooks: HookRecord::default(),
            returned: None,
            child: None,
            taken: None,
        }
    }

    pub(crate) fn call(&self) -> &ToolCall {
        &self.call
    }

    /// Gives the call the real name of its tool, which a script spells as an identifier.
    pub(crate) fn rename(&mut self, tool: &str) {
        tool.clone_into(&mut self.call.name);
    }

    /// Notes that its code is watched in this run.
    pub(crate) fn watch(&mut self) {
        if self.was_executing && !self.was_watched {
            self.own_effect = Some(OwnEffect::Unknown);
            self.is_held = true;
        }
        self.was_watched = true;
    }

    pub(super) fn execute(&mut self, read_only: bool) {
        self.was_executing = true;
        self.has_effects = !read_only;
        // A repeat of it has been accepted. If the code does repeat it, that is noted anew.
        self.own_effect = None;
        self.is_held = false;
        self.has_asked = false;
        self.decision = None;
    }

    /// Whether it has yet to pass the gate, so that a yes or a no can be about it.
    pub(super) fn is_before_gate(&self) -> bool {
        !self.was_executing || self.is_held
    }

    pub(super) fn finish(&mut self, result: Arc<ToolResult>) {
        self.child.take_if(|_| !result.is_error);
        self.result = Some(result);
        self.returned = None;
    }

    /// Whether the step failed because an agent under it did, and that agent can be resumed. It
    /// cannot be if the step is code with side effects, which would have to run again from its
    /// start.
    fn can_reopen(&self) -> bool {
        !self.has_effects
            && self.child.as_ref().is_some_and(|child| {
                child.has_failed
                    || (!child.has_begun() && child.steps.values().any(Self::can_reopen))
            })
    }

    /// Clears the step's error, and those of the agents that its code called, so that they resume.
    pub(crate) fn reopen_if_failed(&mut self) {
        if self.result.take_if(|result| result.is_error).is_some() {
            self.taken = None;
            if let Some(calls) = self.child.as_mut().filter(|child| !child.has_begun()) {
                calls.reopen_failed_agents();
                let harmless = calls.calls_it_failed_at().filter(|call| !call.has_effects);
                harmless.for_each(Self::reopen_if_failed);
            }
        }
    }

    /// For code that has failed: the calls with side effects that it has failed at.
    pub(crate) fn effects_it_failed_at(&mut self) -> impl Iterator<Item = &mut Self> {
        let has_failed = self.result.as_ref().is_some_and(|result| result.is_error);
        let calls = self.child.as_mut().filter(|_| has_failed).into_iter();
        calls.flat_map(|calls| calls.calls_it_failed_at()).filter(|call| call.has_effects)
    }

    /// Its own tool and those under it, as far as they may have changed something.
    pub(super) fn tools_with_effects(&self) -> impl Iterator<Item = &str> {
        let own = self.has_effects.then_some(&self.call.name);
        own.into_iter().chain(&self.effects_below).map(String::as_str)
    }

    /// Lets a call that has failed be made again, though it may have had its effect.
    pub(crate) fn try_again(&mut self) {
        self.reopen_if_failed();
        self.has_effects = false;
    }

    /// Whether its tool has executed in an earlier run, and may have changed something.
    pub(crate) fn has_had_effects(&self) -> bool {
        self.has_effects
    }

    /// Whether the call was cut off, and must not be repeated. A tool that had called an agent does
    /// run again, since that is the only way to resume the agent.
    pub(crate) fn must_not_repeat(&self) -> bool {
        self.has_effects && self.child.is_none() && self.returned.is_none()
    }

    fn into_result(self) -> Arc<ToolResult> {
        if let Some(result) = self.result.or(self.returned) {
            return result;
        }
        if self.was_executing && (self.has_effects || self.child.is_some()) {
            return Arc::new(ToolResult::interrupted(&self.call));
        }
        let why = "the run was stopped before this call could be made";
        Arc::new(ToolResult::new(&self.call, why.into(), true))
    }

    /// Notes the arguments that a person is asked about.
    pub(super) fn ask_with(&mut self, args: &Value) {
        self.changed_args = (*args != self.call.args).then(|| Box::new(args.clone()));
    }

    /// Adds the call to `denials`, both as the model made it and as hooks have changed it.
    pub(super) fn deny(&mut self, denials: &mut Denials, words: &str) {
        self.was_denied = true;
        denials.add(&self.call.name, &self.call.args, words);
        if let Some(args) = &self.changed_args {
            denials.add(&self.call.name, args, words);
        }
    }

    /// Looks at the result of a call that was refused. If a person denied it, only the result has
    /// their reason. In older journals, which do not say who answered, only its text tells a no
    /// from a question that went unanswered.
    pub(super) fn take_refusal(&mut self, result: &ToolResult, denials: &mut Denials) {
        let Some(words) = result.content.as_str() else { return };
        if self.was_denied || (self.has_asked && words.starts_with(&denial_words(None))) {
            self.deny(denials, words);
        }
    }

    /// Takes the answer that the step has waited for. A no is final.
    pub(super) fn decide(&mut self, given: GivenDecision, denials: &mut Denials) {
        if self.decision.as_ref().is_some_and(|old| matches!(old.decision, Decision::Deny(_))) {
            return;
        }
        if let Decision::Deny(reason) = &given.decision {
            self.deny(denials, &denial_words(reason.as_deref()));
        }
        self.decision = Some(Box::new(given));
    }
}

/// The id of the call at this position of a `before` list.
pub(crate) fn before_call_id(position: usize) -> String {
    format!("before_{}", position + 1)
}

/// An input as the model reads it: the results of the `before` steps, then the input.
pub(crate) fn first_message(results: &[Arc<ToolResult>], input: &UserMessage) -> Arc<UserMessage> {
    let mut parts = Vec::new();
    for result in results {
        // Small models echo this format less often than the others that were tried.
        parts.push(Part::Text(format!("<{0}>\n{1}\n</{0}>", result.tool, result.flagged_text())));
        parts.extend(result.attachments.iter().cloned().map(Part::Attachment));
    }
    parts.extend(input.parts.iter().cloned());
    Arc::new(UserMessage::new(parts))
}
