//! A stored task, folded into what a rerun can take from it.

use std::{collections::HashMap, sync::Arc};

use super::places::Places;
use crate::{
    events::{
        AgentEvent, AgentScope, CallMade, Effect, EffectOutcome, EventKind, HookOutcome, HookRun,
        RerunRecord, RunId, RunNote, RuntimeEvent, StepId, StepOrigin, ToolCall, ToolKind,
        ToolResult, UserMessage,
    },
    history::{checkpoint::Checkpoint, requests::RequestLog},
};

/// A task's requests and calls.
#[derive(Default)]
pub struct EarlierTask {
    pub(super) log: RequestLog,
    /// Where in the tree each request of the log was made.
    pub(super) requests: Vec<RequestPosition>,
    /// Each call once, however many runs have opened it.
    pub(super) steps: Vec<EarlierStep>,
    /// The task's runs, oldest first, each with its steps.
    pub(super) runs: Vec<(RunId, HashMap<StepId, usize>)>,
    /// Set if the task is itself a rerun.
    pub(super) record: Option<Arc<RerunRecord>>,
    /// The outcomes of its hooks, each with the place of its step or agent.
    pub(super) hooks: Vec<(u64, HookRun, Arc<HookOutcome>)>,
    /// Its steering messages, each with the number of replies that the entry agent had had.
    pub(super) steering: Vec<(usize, Arc<UserMessage>)>,
    /// How many of those its model has been sent.
    delivered: usize,
    pub(super) entry_replies: usize,
    pub(super) places: Places,
    pub(super) by_place: HashMap<u64, usize>,
    /// The calls that code has made, by its step and their ids.
    pub(super) by_call_id: HashMap<(usize, String), usize>,
    /// The tools that the task's caller executed.
    caller_tools: Vec<String>,
    /// The number of events so far.
    clock: usize,
}

pub(super) struct RequestPosition {
    /// The step that has called its agent.
    pub(super) above: Option<usize>,
    pub(super) place: u64,
    pub(super) began: usize,
    /// The calls that the provider executed during the reply.
    pub(super) provider_steps: Vec<usize>,
}

pub(super) struct EarlierStep {
    pub(super) made: CallMade,
    pub(super) call_id: String,
    pub(super) kind: ToolKind,
    pub(super) origin: StepOrigin,
    pub(super) above: Option<usize>,
    pub(super) began: usize,
    pub(super) ended: Option<usize>,
    /// For a call that code has made: when the code was handed its result.
    pub(super) taken: Option<usize>,
    /// The calls that its code has made.
    pub(super) code_calls: Vec<usize>,
    pub(super) has_called_agents: bool,
    /// It has begun to execute, with effects outside the folder.
    has_effects: bool,
    /// It was not executed, and took the result of an earlier task or one that was given.
    pub(super) was_reused: bool,
    was_denied: bool,
    has_executed: bool,
    /// Its code is watched in the run that has opened it last.
    is_watched: bool,
    /// It has executed unwatched, or its code has had an effect of its own.
    may_have_acted: bool,
    returned: Option<Arc<ToolResult>>,
    pub(super) result: Option<Arc<ToolResult>>,
}

impl EarlierStep {
    pub(super) fn call(&self) -> ToolCall {
        ToolCall::new(&self.call_id, &self.made.tool, self.made.args.clone())
    }

    /// What stands in for another execution of the call, if that has had an outcome.
    pub(super) fn outcome(&self) -> Option<EffectOutcome> {
        let returned = self.returned.clone().map(EffectOutcome::Returned);
        returned.or_else(|| self.result.clone().map(EffectOutcome::Finished))
    }

    fn effect(&self) -> Option<Effect> {
        let outcome = if self.was_denied && !self.has_executed {
            EffectOutcome::Denied
        } else if !self.has_effects {
            return None;
        } else if self.has_called_agents {
            EffectOutcome::CalledAgents
        } else {
            let cut_off = || EffectOutcome::Finished(ToolResult::interrupted(&self.call()).into());
            self.outcome().unwrap_or_else(cut_off)
        };
        Some(Effect { call: self.made.clone(), outcome })
    }
}

impl EarlierTask {
    /// Folds the events of a task's runs. `before` is the conversation that the task has continued.
    pub fn new(before: Checkpoint, events: &[RuntimeEvent]) -> Self {
        let mut task = Self { log: RequestLog::after(before), ..Self::default() };
        for event in events {
            task.apply(event);
        }
        task
    }

    /// What it has started from, if it is itself a rerun.
    pub fn record(&self) -> Option<&Arc<RerunRecord>> {
        self.record.as_ref()
    }

    /// Whether it has requests that its release did not record, so that no reply can be reused.
    pub fn lacks_requests(&self) -> bool {
        self.log.requests().iter().any(|request| request.digest.is_none())
    }

    /// What the task itself has done outside the folder, or been denied.
    pub(super) fn own_effects(&self) -> impl Iterator<Item = Effect> {
        self.steps.iter().filter_map(EarlierStep::effect)
    }

    /// The code that it has executed and that a rerun would enter again: the name of each, and whether
    /// that may have had effects of its own.
    pub(super) fn entered_code(&self) -> impl Iterator<Item = (&str, bool)> {
        let is_code = |step: &&EarlierStep| {
            let is_tool = step.has_effects && step.has_called_agents;
            is_tool || (step.origin == StepOrigin::Entry && step.has_executed)
        };
        self.steps.iter().filter(is_code).map(|step| (&*step.made.tool, step.may_have_acted))
    }

    fn apply(&mut self, event: &RuntimeEvent) {
        self.clock += 1;
        self.log.apply(event);
        match &event.kind {
            EventKind::RunStarted { rerun, options, .. } => {
                self.places.begin_run();
                self.runs.push((event.run_id.clone(), HashMap::new()));
                self.record = self.record.take().or(rerun.clone());
                let tools = options.iter().flat_map(|options| &options.caller_tools);
                self.caller_tools.extend(tools.map(|tool| tool.name.clone()));
            }
            EventKind::Agent { scope, event } => drop(self.apply_agent(scope, event)),
            _ => {}
        }
    }

    fn number_of(&self, step_id: Option<StepId>) -> Option<usize> {
        self.runs.last()?.1.get(&step_id?).copied()
    }

    fn step(&mut self, step_id: StepId) -> Option<&mut EarlierStep> {
        let number = self.number_of(Some(step_id))?;
        self.steps.get_mut(number)
    }

    fn apply_agent(&mut self, scope: &AgentScope, event: &AgentEvent) -> Option<()> {
        match event.run_note() {
            Some(RunNote::NotExecuted(step_id)) => self.step(step_id)?.has_effects = false,
            Some(RunNote::Watched(step_id)) => self.step(step_id)?.is_watched = true,
            Some(RunNote::OwnEffect { step_id, .. }) => self.step(step_id)?.may_have_acted = true,
            Some(RunNote::ResultTaken { within, call_id, .. }) => {
                let call = *self.by_call_id.get(&(self.number_of(Some(within))?, call_id))?;
                self.steps[call].taken = Some(self.clock);
            }
            _ => {}
        }
        match event {
            AgentEvent::Started { .. } => {
                self.step(scope.parent_step_id?)?.has_called_agents = true;
            }
            AgentEvent::ModelRequested { .. }
                if self.requests.len() < self.log.requests().len() =>
            {
                self.requests.push(RequestPosition {
                    above: self.number_of(scope.parent_step_id),
                    place: self.places.of(scope.parent_step_id),
                    began: self.clock,
                    provider_steps: Vec::new(),
                });
            }
            AgentEvent::ModelReplied { .. } if scope.depth == 0 => self.entry_replies += 1,
            AgentEvent::StepStarted { step_id, call, kind, origin, within, .. } => {
                self.open(scope, *step_id, *within, call, (*kind, *origin));
            }
            AgentEvent::ApprovalResolved { step_id, .. } if event.is_denial() => {
                self.step(*step_id)?.was_denied = true;
            }
            AgentEvent::ToolExecuting { step_id, read_only, stays_in_folder, tool, .. } => {
                let is_callers = scope.depth == 0 && self.caller_tools.contains(tool);
                let step = self.step(*step_id)?;
                step.has_executed = true;
                step.may_have_acted |= !step.is_watched;
                step.has_effects |= is_callers || !(*read_only || *stays_in_folder);
            }
            AgentEvent::CallReused { step_id, .. } => self.step(*step_id)?.was_reused = true,
            AgentEvent::ToolReturned { step_id, result } => {
                self.step(*step_id)?.returned = Some(result.clone());
            }
            AgentEvent::StepFinished { step_id, result, failure, .. }
                if !failure.is_some_and(|failure| failure.leaves_unfinished()) =>
            {
                let now = self.clock;
                let step = self.step(*step_id)?;
                step.result = Some(result.clone());
                step.ended = Some(now);
            }
            AgentEvent::HookFinished { run, outcome, .. } => {
                let place = self.places.of(run.step_id.or(scope.parent_step_id));
                self.hooks.push((place, run.clone(), outcome.clone()));
            }
            AgentEvent::SteeringQueued(message) => {
                self.steering.push((self.entry_replies, message.clone()));
            }
            // A message that came during a request has waited for that request's reply.
            AgentEvent::SteeringDelivered => {
                for (replies, _) in &mut self.steering[self.delivered..] {
                    *replies = self.entry_replies;
                }
                self.delivered = self.steering.len();
            }
            _ => {}
        }
        Some(())
    }

    /// The steering messages that its model has been sent.
    pub(super) fn delivered_steering(&self) -> &[(usize, Arc<UserMessage>)] {
        &self.steering[..self.delivered]
    }

    fn open(
        &mut self,
        scope: &AgentScope,
        step_id: StepId,
        within: Option<StepId>,
        call: &ToolCall,
        (kind, origin): (ToolKind, StepOrigin),
    ) -> Option<()> {
        let above_id = within.or(scope.parent_step_id);
        let above = self.number_of(above_id);
        let place = self.places.open(step_id, above_id, call);
        let number = *self.by_place.entry(place).or_insert(self.steps.len());
        self.runs.last_mut()?.1.insert(step_id, number);
        if let Some(step) = self.steps.get_mut(number) {
            step.is_watched = false;
            return Some(());
        }
        self.steps.push(EarlierStep {
            made: self.places.made(&scope.agent, step_id, call),
            call_id: call.id.clone(),
            kind,
            origin,
            above,
            began: self.clock,
            ended: None,
            taken: None,
            code_calls: Vec::new(),
            has_called_agents: false,
            has_effects: false,
            was_reused: false,
            was_denied: false,
            has_executed: false,
            is_watched: false,
            may_have_acted: false,
            returned: None,
            result: None,
        });
        if origin == StepOrigin::Provider {
            let request = self.requests.iter_mut().rfind(|request| request.above == above)?;
            request.provider_steps.push(number);
        } else if within.is_some() {
            let code = self.steps.get_mut(above?)?;
            code.has_called_agents = true;
            code.code_calls.push(number);
            self.by_call_id.insert((above?, call.id.clone()), number);
        }
        Some(())
    }
}
