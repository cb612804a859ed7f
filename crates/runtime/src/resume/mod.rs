//! Rebuilds a tree of agents from its events.

mod record;

use std::collections::HashMap;

use serde_json::Value;

pub(crate) use self::record::{CallRecord, StepRecord};
use crate::{
    Outcome, RuntimeEvent,
    events::{
        AgentEvent, AgentScope, Attachment, EventKind, Rule, RunError, RunId, StepId, StepOrigin,
    },
};

/// Where a run stands, at every depth. Give it the events of a run, after those of the runs that
/// it carried on, and hand it to [`RunRequest::resuming`](crate::RunRequest::resuming).
///
/// The events may stop anywhere. A step that has finished keeps only its result, so a checkpoint
/// is no larger than the histories of the agents that are still at work.
#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    run_id: Option<RunId>,
    pub(crate) entry: CallRecord,
    /// The newest input.
    pub(crate) input: Option<Input>,
    /// Allow rules that answers have added since then.
    pub(crate) remembered: Vec<Rule>,
    /// Those two as they were before it, in case it is refused.
    displaced: Option<(Input, Vec<Rule>)>,
    pub(crate) notes: Vec<(String, Value)>,
    /// For each open step of the newest run, the ids of the calls that lead to it, and its own.
    paths: HashMap<StepId, Vec<String>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub(crate) value: Value,
    pub(crate) attachments: Vec<Attachment>,
    /// It has become a message of the entry agent.
    pub(crate) is_heard: bool,
}

impl Checkpoint {
    /// The newest run that it has seen.
    pub fn run_id(&self) -> Option<&RunId> {
        self.run_id.as_ref()
    }

    /// Takes the next event.
    pub fn apply(&mut self, event: &RuntimeEvent) {
        match &event.kind {
            EventKind::RunStarted { input, attachments, .. } => {
                self.run_id = Some(event.run_id.clone());
                self.paths.clear();
                if !input.is_null() {
                    self.take_input(input.clone(), attachments.clone());
                }
            }
            EventKind::ContextMeasured { used_tokens, .. } => self.entry.measure(*used_tokens),
            EventKind::Agent { scope, event } => drop(self.apply_agent(scope, event)),
            EventKind::RunFinished {
                outcome: Outcome::Failed(RunError::InvalidInput(_)), ..
            } => {
                if let Some((input, remembered)) = self.displaced.take() {
                    (self.input, self.remembered) = (Some(input), remembered);
                }
            }
            _ => {}
        }
    }

    pub(crate) fn take_input(&mut self, value: Value, attachments: Vec<Attachment>) {
        let earlier = self.input.replace(Input { value, attachments, is_heard: false });
        self.displaced = earlier.zip(Some(std::mem::take(&mut self.remembered)));
    }

    /// `None` for an event about something that is not kept, such as a provider's own step.
    fn apply_agent(&mut self, scope: &AgentScope, event: &AgentEvent) -> Option<()> {
        let above = match scope.parent_step_id {
            Some(step_id) => self.paths.get(&step_id)?.as_slice(),
            None => &[],
        };
        let call = self.entry.descend(above)?;
        match event {
            AgentEvent::Started { instructions, .. } => call.begin(instructions),
            AgentEvent::UserMessage(message) => {
                let input = self.input.as_mut().filter(|input| scope.depth == 0 && !input.is_heard);
                if input.is_some() || !call.has_begun() {
                    call.hear(message.clone());
                } else {
                    call.correct(message.clone());
                }
                input?.is_heard = true;
            }
            AgentEvent::ModelRequested { .. } | AgentEvent::CompactionStarted => call.request(),
            AgentEvent::ModelReplied { turn, .. } => call.reply(turn.clone()),
            AgentEvent::CompactionFinished { history: Some(history) } => {
                call.transcript.replace(history.clone());
            }
            AgentEvent::StepStarted { step_id, call: tool_call, origin, .. }
                if *origin != StepOrigin::Provider =>
            {
                call.open(tool_call);
                let path = above.iter().chain([&tool_call.id]).cloned().collect();
                self.paths.insert(*step_id, path);
            }
            AgentEvent::ApprovalResolved { remembered, .. } => {
                self.remembered.extend(remembered.clone());
            }
            AgentEvent::ToolExecuting { step_id, read_only, .. } => {
                call.step(self.paths.get(step_id)?.last()?)?.execute(*read_only);
            }
            AgentEvent::StepFinished { step_id, result, failure, .. } => {
                let step = call.step(self.paths.remove(step_id)?.last()?)?;
                if failure.is_none_or(|failure| !failure.leaves_unfinished()) {
                    step.finish(result.clone());
                }
            }
            AgentEvent::Noted { key, value } => self.notes.push((key.clone(), value.clone())),
            AgentEvent::Finished { status, .. } => call.end(*status),
            _ => {}
        }
        Some(())
    }
}
