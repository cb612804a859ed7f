//! Rebuilds a tree of agents from its events.
//!
//! The matches here name every event. Their wildcard arms are left out of the tests' build, so a
//! new event cannot be forgotten. Other builds need them, since the enums are `non_exhaustive` there.
#![allow(unreachable_patterns, reason = "another crate may have made the enums exhaustive")]

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    call::{
        approver::{Decision, GivenDecision},
        output::ToolOutput,
    },
    events::{
        AgentEvent, AgentScope, Answerer, Attachment, EventKind, HookDecision, HookPoint, Message,
        Outcome, Rule, RunError, RunId, RunNote, RunOptions, RuntimeEvent, StepFailure, StepId,
        StepOrigin, UnaskedCall, Usage,
    },
    history::{
        denials::{Denials, denial_words},
        hooks::HookRecord,
        record::{CallRecord, OwnEffect, StepRecord},
        size,
    },
};

/// The key of the note which says that a model has seen a masked key.
pub(crate) const MASKING_NOTE: &str = "llm-do:masked";

/// The state of a run's agents, at every depth, rebuilt from events. Apply the events of the
/// earlier runs of the conversation and then those of the run itself, and pass the result to
/// [`RunRequest::resuming`](crate::RunRequest::resuming).
///
/// The events may stop anywhere. A step that has finished keeps only its result, so a checkpoint
/// is no larger than the histories of the agents that are still at work.
#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    run_id: Option<RunId>,
    /// The run that began the conversation.
    pub(crate) first_run_id: Option<RunId>,
    pub(crate) entry: CallRecord,
    /// The newest input.
    pub(crate) input: Option<Input>,
    /// What has been answered and spent since that input.
    pub(crate) task: TaskRecord,
    /// The previous values of the two fields above. They are restored if a hook refuses the input.
    displaced: Option<(Input, TaskRecord)>,
    /// `entry` as it was before that input, if the input is to be dropped when it is declined.
    before_input: Option<Box<CallRecord>>,
    /// The newest run ended because the model declined.
    was_declined: bool,
    pub(crate) notes: Vec<(String, Value)>,
    /// The path of each open step of the newest run: the ids of the calls that lead to it, and its
    /// own.
    paths: HashMap<StepId, Vec<String>>,
    /// The paths of the steps that wait for the caller.
    waiting: BTreeMap<StepId, (Awaited, Vec<String>)>,
    /// The paths of the steps that need an approval, whether they paused or had nobody to ask.
    unapproved: HashMap<StepId, Vec<String>>,
    has_opened_steps: bool,
    /// `unapproved` as it was in the last earlier run that opened a step. The newest run's first
    /// events refer to it.
    earlier_unapproved: HashMap<StepId, Vec<String>>,
    /// The decisions that have been given since the newest run, and are not yet in any event.
    pub(crate) decisions: Vec<(StepId, GivenDecision)>,
    /// The same for notes.
    pub(crate) unrecorded_notes: Vec<RunNote>,
}

/// What holds for all the runs of one input.
#[derive(Clone, Debug, Default)]
pub(crate) struct TaskRecord {
    /// The allow rules that answers have added.
    pub(crate) remembered: Vec<Rule>,
    pub(crate) denials: Denials,
    pub(crate) usage: Usage,
    /// The cost of those requests whose cost is known.
    pub(crate) known_cost_usd: f64,
    /// The tokens of the requests whose provider did not count them.
    pub(crate) estimated_tokens: u64,
}

/// What a paused step needs from the run's caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Awaited {
    /// The result of one of the caller's tools.
    Result,
    /// Whether the call may run.
    Decision,
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub(crate) value: Value,
    pub(crate) attachments: Vec<Attachment>,
    pub(crate) options: Option<Arc<RunOptions>>,
    /// The input has become a message of the entry agent.
    pub(crate) is_accepted: bool,
}

impl Checkpoint {
    /// The id of the newest run whose events have been applied.
    pub fn run_id(&self) -> Option<&RunId> {
        self.run_id.as_ref()
    }

    /// The steps at which the newest run paused.
    pub fn waiting(&self) -> impl Iterator<Item = (StepId, Awaited)> {
        self.waiting.iter().map(|(&step_id, &(awaited, _))| (step_id, awaited))
    }

    /// Whether the entry agent is code that has made calls, whose results a resume gives it again.
    #[doc(hidden)]
    pub fn has_entry_code_calls(&self) -> bool {
        self.entry.has_entry_code_calls()
    }

    /// Supplies the result that this step waits for. For any other step it does nothing.
    pub fn give_result(&mut self, step_id: StepId, output: ToolOutput) {
        if let Some((Awaited::Result, path)) = self.waiting.get(&step_id)
            && let Some(step) = self.entry.step_at(path)
        {
            step.output = Some(output);
        }
    }

    /// Supplies the decision that this step paused for, or lacked when its run ended, and says who
    /// has answered. For any other step it does nothing. A no holds for equal calls in the rest of
    /// the task, and no later decision for the step replaces it.
    ///
    /// If the newest runs have ended before they opened a step, the steps of the run before them
    /// are meant.
    pub fn give_decision_as(&mut self, step_id: StepId, decision: Decision, answerer: Answerer) {
        let steps = if self.has_opened_steps { &self.unapproved } else { &self.earlier_unapproved };
        // A run that was killed as it asked has left the step open, and a no still holds for it.
        let open = self.paths.get(&step_id).filter(|_| matches!(decision, Decision::Deny(_)));
        let step = steps.get(&step_id).or(open).and_then(|path| self.entry.step_at(path));
        if let Some(step) = step.filter(|step| step.is_before_gate()) {
            let given = GivenDecision { decision, answered_by: Some(answerer) };
            step.decide(given.clone(), &mut self.task.denials);
            self.decisions.push((step_id, given));
        }
    }

    /// Drops the allow rules that answers have added to the task. The run that starts from here
    /// records that, so they stay dropped.
    pub fn forget_allowed(&mut self) {
        self.add_note(RunNote::ForgotAllowed);
    }

    /// Gives the entry agent's model a notice from llm-do, ahead of its next request. The run that
    /// starts from here records it, so it is sent once, however often the task is resumed.
    pub fn tell_model(&mut self, text: String) {
        self.add_note(RunNote::NoticeQueued(text));
    }

    fn add_note(&mut self, note: RunNote) {
        self.apply_note(&note);
        self.unrecorded_notes.push(note);
    }

    fn apply_note(&mut self, note: &RunNote) -> Option<()> {
        match note {
            RunNote::ForgotAllowed => {
                self.task.remembered.clear();
                self.displaced.as_mut()?.1.remembered.clear();
            }
            RunNote::NoticeQueued(text) => self.entry.queue_notice(text),
            RunNote::NoticesDelivered => self.entry.deliver_notices(),
            RunNote::NotExecuted(step_id) => self.open_step(*step_id)?.has_effects = false,
            RunNote::EstimatedTokens(tokens) => {
                self.task.estimated_tokens = self.task.estimated_tokens.saturating_add(*tokens);
            }
            RunNote::ResultTaken { within, call_id, tokens } => {
                self.entry.descend(self.paths.get(within)?)?.take_result(call_id, *tokens);
            }
            RunNote::OwnEffect { step_id, what } => {
                let seen = OwnEffect::Seen(what.as_str().into());
                self.open_step(*step_id)?.own_effect.get_or_insert(seen);
            }
            RunNote::Watched(step_id) => self.open_step(*step_id)?.watch(),
            RunNote::RequestFailed { .. } => {}
            #[cfg(not(test))]
            _ => {}
        }
        Some(())
    }

    /// The history of the agent call of `scope`, and the ids of the calls that lead to it.
    pub(super) fn history_of(&mut self, scope: &AgentScope) -> Option<(Vec<String>, &[Message])> {
        let path = match scope.parent_step_id {
            Some(step_id) => self.paths.get(&step_id)?.clone(),
            None => Vec::new(),
        };
        let history = self.entry.descend(&path)?.transcript.history();
        Some((path, history))
    }

    fn open_step(&mut self, step_id: StepId) -> Option<&mut StepRecord> {
        self.entry.step_at(self.paths.get(&step_id)?)
    }

    /// About how many bytes of memory it holds.
    pub fn size_hint(&self) -> usize {
        let inputs = self.input.iter().chain(self.displaced.as_ref().map(|(input, ..)| input));
        let of_input = |input: &Input| {
            let options =
                input.options.as_deref().and_then(|options| serde_json::to_vec(options).ok());
            input.value.to_string().len()
                + options.map_or(0, |json| json.len())
                + input.attachments.iter().map(size::held_by_file).sum::<usize>()
        };
        self.entry.bytes() + inputs.map(of_input).sum::<usize>()
    }

    /// Adds a caller's own conversation, for a run that only summarises.
    pub(crate) fn add_history(&mut self, options: Arc<RunOptions>) {
        self.entry.close_turn();
        for message in options.earlier.iter().cloned() {
            match message {
                Message::User(task) => {
                    self.entry.transcript.set_task(task, Vec::new());
                }
                other => self.entry.transcript.add(other),
            }
        }
        self.input = Some(Input {
            value: Value::Null,
            attachments: Vec::new(),
            options: Some(options),
            is_accepted: true,
        });
    }

    pub(crate) fn has_masked_a_key(&self) -> bool {
        self.notes.iter().any(|(key, _)| key == MASKING_NOTE)
    }

    /// Applies the next event.
    pub fn apply(&mut self, event: &RuntimeEvent) {
        match &event.kind {
            EventKind::RunStarted { input, attachments, options, .. } => {
                self.run_id = Some(event.run_id.clone());
                self.first_run_id.get_or_insert_with(|| event.run_id.clone());
                self.paths.clear();
                self.waiting.clear();
                self.decisions.clear();
                self.unrecorded_notes.clear();
                if std::mem::take(&mut self.has_opened_steps) {
                    self.earlier_unapproved = std::mem::take(&mut self.unapproved);
                }
                self.take_input(input, attachments, options.as_ref());
            }
            EventKind::ContextMeasured { used_tokens, .. } => self.entry.measure(*used_tokens),
            EventKind::Agent { scope, event } => drop(self.apply_agent(scope, event)),
            EventKind::RunFinished {
                outcome: Outcome::Failed(RunError::InvalidInput(_)), ..
            } => {
                if let Some((input, task)) = self.displaced.take() {
                    self.input = Some(input);
                    self.task = task;
                }
            }
            EventKind::RunFinished { outcome: Outcome::Failed(RunError::Refusal(_)), .. } => {
                self.was_declined = true;
            }
            EventKind::RunFinished { .. } | EventKind::StateChanged(_) => {}
            #[cfg(not(test))]
            _ => {}
        }
    }

    pub(crate) fn take_input(
        &mut self,
        value: &Value,
        attachments: &[Attachment],
        options: Option<&Arc<RunOptions>>,
    ) {
        let was_declined = std::mem::take(&mut self.was_declined);
        if value.is_null() {
            if let Some(input) =
                self.input.as_mut().filter(|input| input.is_accepted && options.is_some())
            {
                input.options = options.cloned();
            }
            return;
        }
        if let Some(before) = self.before_input.take().filter(|_| was_declined) {
            self.entry = *before;
        }
        if options.is_some_and(|options| options.drops_declined_input) {
            self.before_input = Some(Box::new(self.entry.clone()));
        }
        self.entry.hooks = HookRecord::default();
        let earlier = self.input.replace(Input {
            value: value.clone(),
            attachments: attachments.to_vec(),
            options: options.cloned(),
            is_accepted: false,
        });
        let task = std::mem::take(&mut self.task);
        self.displaced = earlier.map(|input| (input, task));
    }

    /// Returns `None` for an event about something that is not tracked, such as a provider's own
    /// step.
    fn apply_agent(&mut self, scope: &AgentScope, event: &AgentEvent) -> Option<()> {
        if let Some(usage) = event.usage() {
            self.task.usage += usage;
            self.task.known_cost_usd += usage.cost_usd.unwrap_or_default();
        }
        if let Some(note) = event.run_note() {
            return self.apply_note(&note);
        }
        let within =
            if let AgentEvent::StepStarted { within, .. } = event { *within } else { None };
        let above = match within.or(scope.parent_step_id) {
            Some(step_id) => self.paths.get(&step_id)?.as_slice(),
            None => &[],
        };
        let call = self.entry.descend(above)?;
        match event {
            AgentEvent::Started { instructions, .. } => call.begin(instructions),
            AgentEvent::UserMessage(message) => {
                let input =
                    self.input.as_mut().filter(|input| scope.depth == 0 && !input.is_accepted);
                if input.is_some() || !call.has_begun() {
                    call.accept_input(
                        message.clone(),
                        input.as_ref().and_then(|input| input.options.as_deref()),
                    );
                } else {
                    call.correct(message.clone());
                }
                input?.is_accepted = true;
            }
            AgentEvent::ModelRequested { .. } | AgentEvent::CompactionStarted => call.request(),
            AgentEvent::ModelReplied { turn, .. } => call.reply(turn.clone()),
            AgentEvent::CompactionFinished { history: Some(history) } => {
                call.kept.add_all_in(history);
                call.transcript.replace(history.clone());
            }
            AgentEvent::StepStarted { step_id, call: tool_call, origin, .. }
                if *origin != StepOrigin::Provider =>
            {
                self.has_opened_steps = true;
                call.open(tool_call);
                let path = above.iter().chain([&tool_call.id]).cloned().collect();
                self.paths.insert(*step_id, path);
            }
            AgentEvent::ApprovalResolved { step_id, remembered, .. } => {
                self.task.remembered.extend(remembered.clone());
                let step = self.entry.step_at(self.paths.get(step_id)?)?;
                step.has_asked = true;
                // What a running tool asks is a form, and to decline one denies no call.
                if event.is_denial() && step.is_before_gate() && !step.was_denied {
                    step.deny(&mut self.task.denials, &denial_words(None));
                }
            }
            AgentEvent::ApprovalRequested(request) if request.form.is_none() => {
                self.open_step(request.step_id)?.ask_with(&request.args);
            }
            AgentEvent::Instructed { text, .. } => drop(call.instruct(text)),
            AgentEvent::HookFinished { run, outcome, .. } => match &run.step_id {
                Some(step_id) => {
                    self.open_step(*step_id)?.hooks.add(run, outcome);
                }
                None => {
                    call.hooks.add(run, outcome);
                    call.was_sent_back |= outcome.decision == Some(HookDecision::Block)
                        && matches!(run.point, HookPoint::Stop | HookPoint::SubagentStop);
                }
            },
            AgentEvent::ToolReturned { step_id, result } => {
                self.open_step(*step_id)?.returned = Some(result.clone());
            }
            AgentEvent::SteeringRevised { position, message } => {
                call.revise_steering(*position, message);
            }
            AgentEvent::ApprovalDeferred { step_id, .. } => {
                self.open_step(*step_id)?.has_asked = true;
            }
            AgentEvent::DecisionGiven { earlier_step_id, approved, reason, answered_by } => {
                let decision =
                    if *approved { Decision::Approve } else { Decision::Deny(reason.clone()) };
                let given = GivenDecision { decision, answered_by: answered_by.clone() };
                let step = self.entry.step_at(self.earlier_unapproved.get(earlier_step_id)?)?;
                step.decide(given, &mut self.task.denials);
            }
            AgentEvent::BeforeStepsChanged { calls } => call.rematch_before_steps(calls),
            AgentEvent::ToolExecuting { step_id, read_only, tool, .. } => {
                self.open_step(*step_id)?.execute(*read_only);
                self.entry.note_effect(self.paths.get(step_id).filter(|_| !read_only)?, tool);
            }
            AgentEvent::StepFinished { step_id, result, failure, .. } => {
                call.kept.add(result);
                let path = self.paths.remove(step_id)?;
                let step = self.entry.step_at(&path)?;
                if *failure == Some(StepFailure::Denied) {
                    step.take_refusal(result, &mut self.task.denials);
                }
                match failure {
                    Some(StepFailure::Paused) if step.has_asked => {
                        self.unapproved.insert(*step_id, path.clone());
                        self.waiting.insert(*step_id, (Awaited::Decision, path));
                    }
                    Some(StepFailure::Paused) if step.child.is_none() => {
                        self.waiting.insert(*step_id, (Awaited::Result, path));
                    }
                    // The steps above it end with the same failure, but they had begun to execute,
                    // so they need no approval.
                    Some(StepFailure::NeedsApproval) if step.is_before_gate() => {
                        self.unapproved.insert(*step_id, path);
                    }
                    Some(failure) if failure.leaves_unfinished() => {}
                    _ => {
                        let has_calls = step.child.is_some();
                        step.finish(result.clone());
                        // Code may have failed while one of its calls waited.
                        if has_calls {
                            self.unapproved.retain(|_, below| !below.starts_with(&path));
                            self.waiting.retain(|_, (_, below)| !below.starts_with(&path));
                        }
                    }
                }
            }
            AgentEvent::SteeringQueued(message) => call.queue_steering(message),
            AgentEvent::SteeringDelivered => call.deliver_steering(),
            AgentEvent::ReplyInterrupted { text, .. } => call.interrupted = Some(text.clone()),
            AgentEvent::Noted { key, value } if key == UnaskedCall::NOTE => {
                let unasked = UnaskedCall::deserialize(value).ok()?;
                self.open_step(unasked.step_id)?.ask_with(&unasked.args);
            }
            AgentEvent::Noted { key, value } => self.notes.push((key.clone(), value.clone())),
            AgentEvent::Finished { status, .. } => call.end(*status),
            AgentEvent::CompactionFinished { history: None }
            | AgentEvent::StepStarted { .. }
            | AgentEvent::ApprovalRequested(_)
            | AgentEvent::Equipped { .. }
            | AgentEvent::ModelLoading { .. }
            | AgentEvent::TextDelta { .. }
            | AgentEvent::ReasoningDelta { .. }
            | AgentEvent::Retrying { .. }
            | AgentEvent::TaskResumed { .. }
            | AgentEvent::ToolProgress { .. }
            | AgentEvent::Spent { .. }
            | AgentEvent::Warning(_)
            | AgentEvent::Throttled { .. }
            | AgentEvent::FellBack { .. }
            | AgentEvent::Repaired { .. }
            | AgentEvent::FileTargeted { .. }
            | AgentEvent::Background(_)
            | AgentEvent::ModelUnusable { .. }
            | AgentEvent::CallReused { .. }
            | AgentEvent::NotReused { .. }
            | AgentEvent::HookStarted(_) => {}
            #[cfg(not(test))]
            _ => {}
        }
        Some(())
    }
}
