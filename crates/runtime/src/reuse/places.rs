//! Tells equal calls apart by the calls that lead to them. Unlike a step's id, a place does not
//! depend on the order in which parallel agents happen to work.

use std::collections::HashMap;

use super::digest::Hasher;
use crate::{
    events::{CallMade, STEP_TOOL, StepId, ToolCall},
    history::call_ids::code_number,
};

/// The place of the entry agent.
const TOP: u64 = 0;

struct OpenStep {
    place: u64,
    above: Option<StepId>,
    /// A hash of its tool and arguments.
    content: u64,
}

#[derive(Default)]
pub(crate) struct Places {
    of_step: HashMap<StepId, OpenStep>,
    /// For equal calls under one step: their ids, in order. A resumed run opens some of them again.
    equal_calls: HashMap<u128, Vec<String>>,
}

impl Places {
    /// Forgets the steps' ids, which mean something else in each run.
    pub(crate) fn begin_run(&mut self) {
        self.of_step.clear();
    }

    /// The place of a step, and of the agent that it calls.
    pub(crate) fn of(&self, step: Option<StepId>) -> u64 {
        step.and_then(|step| self.of_step.get(&step)).map_or(TOP, |step| step.place)
    }

    pub(crate) fn open(&mut self, step: StepId, above: Option<StepId>, call: &ToolCall) -> u64 {
        let place = self.of_call(above, call);
        let content = Hasher::default().bytes(&call.name).arguments(&call.args).finish() as u64;
        self.of_step.insert(step, OpenStep { place, above, content });
        place
    }

    /// The call of an open step, by its content.
    pub(crate) fn made(&self, agent: &str, step: StepId, call: &ToolCall) -> CallMade {
        let is_function = call.name == STEP_TOOL && code_number(call).is_some();
        let above = self.of_step.get(&step).and_then(|step| self.of_step.get(&step.above?));
        CallMade {
            agent: agent.into(),
            tool: call.name.clone(),
            args: call.args.clone(),
            place: self.of(Some(step)),
            within: above.filter(|_| is_function).map(|above| above.content),
        }
    }

    /// The place of a call, whose step need not be open yet.
    pub(crate) fn of_call(&mut self, above: Option<StepId>, call: &ToolCall) -> u64 {
        let mut hasher = Hasher::default();
        hasher.bytes(self.of(above).to_le_bytes()).bytes(&call.name).arguments(&call.args);
        let ids = self.equal_calls.entry(hasher.finish()).or_default();
        let position = ids.iter().position(|id| *id == call.id).unwrap_or_else(|| {
            ids.push(call.id.clone());
            ids.len() - 1
        });
        hasher.bytes((position as u64).to_le_bytes()).finish() as u64
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn open(places: &mut Places, step: u64, id: &str) -> u64 {
        places.open(StepId::new(step), None, &ToolCall::new(id, "mail", json!({})))
    }

    #[test]
    fn equal_calls_have_places_of_their_own_whatever_their_ids() {
        let (mut one, mut other) = (Places::default(), Places::default());
        let first = [open(&mut one, 1, "a"), open(&mut one, 2, "b")];
        assert_ne!(first[0], first[1]);
        assert_eq!([open(&mut other, 7, "x"), open(&mut other, 9, "y")], first);
    }

    #[test]
    fn a_function_in_another_call_is_another_function() {
        let mail_in = |to: &str| {
            let (mut places, above, step) = (Places::default(), StepId::new(1), StepId::new(2));
            let call = ToolCall::new("code_1", STEP_TOOL, json!({ "name": "mail" }));
            places.open(above, None, &ToolCall::new("1", "errand", json!({ "to": to })));
            places.open(step, Some(above), &call);
            crate::reuse::digest::content_of(&places.made("main", step, &call))
        };
        assert_eq!(mail_in("sales"), mail_in("sales"));
        assert_ne!(mail_in("sales"), mail_in("support"));
    }

    #[test]
    fn a_call_keeps_its_place_in_a_resumed_run() {
        let mut places = Places::default();
        open(&mut places, 1, "a");
        let second = open(&mut places, 2, "b");
        places.begin_run();
        assert_eq!(open(&mut places, 1, "b"), second);
    }
}
