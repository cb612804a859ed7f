//! What a rerun has left to take, and what it has taken.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::{
    calls::{self, CallPlan, Reach, Situation},
    digest::content_of,
    earlier::EarlierTask,
    places::Places,
    reasons::{NewRequest, RequestIndex},
    replies::{RecordedReply, Replies},
};
use crate::{
    call::spec::ToolSpec,
    events::{
        CallMade, EffectOutcome, GivenResult, HookOutcome, HookPoint, Reason, RerunRecord, StepId,
        ToolCall, ToolResult, UserMessage,
    },
};

/// Makes a run take what it can from earlier tasks. Give it to
/// [`RunRequest::with_reuse`](crate::RunRequest::with_reuse).
pub struct Reuse {
    pub(crate) record: Arc<RerunRecord>,
    /// The run makes no request and executes nothing that has effects. It pauses where it would.
    pub(crate) is_dry: bool,
    /// The task that is rerun, unless it has been removed since.
    earlier: Option<EarlierTask>,
    index: RequestIndex,
    /// Which of that task's requests are to be made anew. Empty if the user has named no step.
    left_out: Vec<bool>,
    tools_with_effects: HashSet<String>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    replies: Replies,
    places: Places,
    /// The numbers of the record's effects that no call has taken, by their content.
    effects: HashMap<u128, Vec<usize>>,
    /// The effect that each call has taken. A resumed run may come to the same call again.
    taken: HashMap<u64, usize>,
    /// The place of the call that each given result has gone to.
    given_to: Vec<Option<u64>>,
    entry_replies: usize,
    /// How many of the record's steering messages have been queued.
    steered: usize,
}

/// What a dry run does in place of a call that it must not execute.
pub(crate) struct StandIn {
    pub(crate) code_calls: Vec<EarlierCodeCall>,
    pub(crate) outcome: EffectOutcome,
}

/// A call that code has made in the earlier task.
pub(crate) struct EarlierCodeCall {
    pub(crate) call: ToolCall,
    pub(crate) is_agent: bool,
    pub(crate) result: Option<Arc<ToolResult>>,
}

impl Reuse {
    /// `tasks` are the one that is rerun, and then the one that it has rerun, and so on, as far as
    /// they are still stored.
    pub fn new(record: Arc<RerunRecord>, tasks: Vec<EarlierTask>) -> Self {
        let mut state = State { given_to: vec![None; record.given.len()], ..State::default() };
        let mut tools_with_effects = HashSet::new();
        for (number, effect) in record.effects.iter().enumerate() {
            state.effects.entry(content_of(&effect.call)).or_default().push(number);
            if effect.outcome != EffectOutcome::Denied {
                tools_with_effects.insert(effect.call.tool.clone());
            }
        }
        let mut tasks = tasks.into_iter();
        let earlier = tasks.next();
        let mut left_out = Vec::new();
        if let Some(task) = earlier.as_ref().filter(|_| !record.is_fresh) {
            match &record.from {
                Some((run, id)) => {
                    left_out = task.requests_from(run, *id);
                    state.replies.add_older(task, |number| left_out.get(number) == Some(&false));
                }
                None => {
                    state.replies.add_older(task, |_| true);
                    for older in tasks {
                        state.replies.add_older(&older, |_| true);
                    }
                }
            }
        }
        let index = earlier.as_ref().map(RequestIndex::of).unwrap_or_default();
        let state = Mutex::new(state);
        Self { record, is_dry: false, earlier, index, left_out, tools_with_effects, state }
    }

    /// Makes the run a dry one. It ends as paused if anything would have to be done anew.
    #[must_use]
    pub fn dry(self) -> Self {
        Self { is_dry: true, ..self }
    }

    /// For a run that resumes the rerun `own`: leaves out what that has taken already.
    #[must_use]
    pub fn after(self, own: EarlierTask) -> Self {
        {
            let mut state = self.state();
            for (number, request) in own.log.requests().iter().enumerate() {
                if let Some(digest) = request.digest.as_ref().filter(|_| request.was_reused()) {
                    state.replies.take(digest, own.requests[number].place, &[&request.model]);
                }
            }
            for step in own.steps.iter().filter(|step| step.was_reused || step.has_called_agents) {
                state.take_given(&self.record.given, &step.made);
                state.take_effect(&self.record, &step.made);
            }
            let is_replayed = |(_, message): &&(usize, Arc<UserMessage>)| {
                own.steering.iter().any(|(_, queued)| queued == message)
            };
            let due = self.record.steering.iter().take_while(|it| it.0 <= own.entry_replies);
            state.steered = due.take_while(is_replayed).count();
            state.entry_replies = own.entry_replies;
            state.places = own.places;
            state.places.begin_run();
        }
        self
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn open_step(&self, step_id: StepId, above: Option<StepId>, call: &ToolCall) {
        self.state().places.open(step_id, above, call);
    }

    /// When the earlier task's code was handed the result of this call, which the code of `above` makes.
    /// A call that has been edited goes by the one that was made in its stead. This only orders the
    /// results, so a wrong guess costs some time and nothing else.
    pub(crate) fn when_taken(&self, above: StepId, call: &ToolCall) -> Option<usize> {
        let task = self.earlier.as_ref().filter(|_| !self.record.is_fresh)?;
        let places = &mut self.state().places;
        let same = task.by_place.get(&places.of_call(Some(above), call));
        let step = same.or_else(|| {
            let code = task.by_place.get(&places.of(Some(above)))?;
            task.by_call_id.get(&(*code, call.id.clone()))
        });
        task.steps[*step?].taken
    }

    /// The recorded reply to `request`, or why there is none. `above` has called its agent.
    pub(crate) fn take_reply(
        &self,
        request: &NewRequest<'_>,
        above: Option<StepId>,
    ) -> Result<RecordedReply, Reason> {
        let mut state = self.state();
        let place = state.places.of(above);
        if let Some(reply) = state.replies.take(request.digest, place, &request.models) {
            return Ok(reply);
        }
        drop(state);
        Err(match &self.earlier {
            _ if self.record.is_fresh => Reason::Fresh,
            Some(task) => self.index.explain(task, &self.left_out, request, place),
            None => Reason::NotRecorded,
        })
    }

    pub(crate) fn made(&self, agent: &str, step_id: StepId, call: &ToolCall) -> CallMade {
        self.state().places.made(agent, step_id, call)
    }

    /// The result that the user has given for this call, if any.
    pub(crate) fn given_result(
        &self,
        agent: &str,
        step_id: StepId,
        call: &ToolCall,
    ) -> Option<&str> {
        if self.record.given.is_empty() {
            return None;
        }
        let made = self.made(agent, step_id, call);
        let mut state = self.state();
        let number = state.take_given(&self.record.given, &made)?;
        // The recorded effect was this call's, so an equal one after it is a second one.
        state.take_effect(&self.record, &made);
        Some(&self.record.given[number].text)
    }

    /// The given results that no call has taken.
    pub(crate) fn unused_results(&self) -> Vec<&GivenResult> {
        let state = self.state();
        let all = self.record.given.iter().zip(&state.given_to);
        all.filter(|(_, place)| place.is_none()).map(|(given, _)| given).collect()
    }

    /// `repeats_effects` is the flag of a run that resumes the rerun.
    pub(crate) fn plan_call(
        &self,
        call: &CallMade,
        spec: &ToolSpec,
        reach: Reach,
        repeats_effects: bool,
    ) -> CallPlan {
        let equal = self.state().take_effect(&self.record, call);
        calls::plan(Situation {
            tool: &call.tool,
            reach,
            equal: equal.map(|number| &self.record.effects[number].outcome),
            tool_had_effects: self.tools_with_effects.contains(&call.tool),
            has_unknown_effects: self.record.has_unknown_effects,
            has_given_results: !self.record.given.is_empty(),
            repeats_effects: self.record.repeats_effects || repeats_effects,
            enters_code: self.record.enters_code || repeats_effects,
            is_repeatable: spec.is_repeatable(),
            was_harmless: self.record.harmless_code.contains(&call.tool),
        })
    }

    /// For a dry run: what the earlier task's call in the same place has done.
    pub(crate) fn stand_in(&self, step_id: StepId) -> Option<StandIn> {
        let task = self.earlier.as_ref()?;
        let step = &task.steps[*task.by_place.get(&self.state().places.of(Some(step_id)))?];
        let code_calls = step.code_calls.iter().map(|&call| {
            let step = &task.steps[call];
            let is_agent = step.has_called_agents && step.code_calls.is_empty();
            EarlierCodeCall { call: step.call(), is_agent, result: step.result.clone() }
        });
        Some(StandIn { code_calls: code_calls.collect(), outcome: step.outcome()? })
    }

    /// For a dry run: what the hook of this name has last said about this step or its agent.
    pub(crate) fn hook_outcome(
        &self,
        step_id: Option<StepId>,
        point: HookPoint,
        name: &str,
    ) -> Option<Arc<HookOutcome>> {
        let place = self.state().places.of(step_id);
        let mut hooks = self.earlier.as_ref()?.hooks.iter();
        let found =
            hooks.rfind(|(own, run, _)| *own == place && run.point == point && run.hook == name);
        found.map(|(.., outcome)| outcome.clone())
    }

    /// The messages that steered the earlier task at this point. `has_replied` says that the entry
    /// agent has had another reply since it last asked.
    pub(crate) fn due_steering(&self, has_replied: bool) -> Vec<Arc<UserMessage>> {
        let mut state = self.state();
        state.entry_replies += usize::from(has_replied);
        let later = self.record.steering.iter().skip(state.steered);
        let due = later.take_while(|(replies, _)| *replies <= state.entry_replies);
        let due: Vec<_> = due.map(|(_, message)| message.clone()).collect();
        state.steered += due.len();
        due
    }
}

impl State {
    /// The number of the effect that `call` stands for. Among equal calls, the same place wins.
    fn take_effect(&mut self, record: &RerunRecord, call: &CallMade) -> Option<usize> {
        if let Some(&number) = self.taken.get(&call.place) {
            return Some(number);
        }
        let left = self.effects.get_mut(&content_of(call)).filter(|left| !left.is_empty())?;
        let same = left.iter().position(|&number| record.effects[number].call.place == call.place);
        let number = left.remove(same.unwrap_or(0));
        self.taken.insert(call.place, number);
        Some(number)
    }

    fn take_given(&mut self, given: &[GivenResult], call: &CallMade) -> Option<usize> {
        let fits = |(given, to): (&GivenResult, &Option<u64>)| match to {
            Some(place) => *place == call.place,
            None if given.is_only_one => content_of(&given.call) == content_of(call),
            None => given.call.place == call.place,
        };
        let number = given.iter().zip(&self.given_to).position(fits)?;
        self.given_to[number] = Some(call.place);
        Some(number)
    }
}
