//! What runs under one step: an agent, or the calls that its code makes.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    call::declaration::identifier,
    events::ToolCall,
    history::{
        call_ids,
        record::{CallRecord, StepRecord},
        unclaimed::UnclaimedEffects,
    },
};

pub(crate) enum ChildState {
    /// Nothing has run under the step yet. This holds the progress from earlier runs.
    Untouched(Box<CallRecord>),
    Agent,
    CodeCalls,
}

/// The calls that code has made in earlier runs, for the run in which it starts again from its top.
#[derive(Default)]
pub(crate) struct RecordedCalls {
    /// Those that the code has not come to yet, by tool and arguments.
    unclaimed: HashMap<(String, String), VecDeque<StepRecord>>,
    pub(crate) effects: Arc<UnclaimedEffects>,
    /// The turns of the results that the code had been handed, and has not been handed again.
    pub(crate) due_turns: BTreeSet<usize>,
    last_number: usize,
}

/// A script spells a tool's name as an identifier, and its step has the real one.
fn key_of(name: &str, args: &Value) -> (String, String) {
    let mut args = args.clone();
    args.sort_all_objects();
    (identifier(name), args.to_string())
}

impl RecordedCalls {
    pub(crate) fn of(record: &mut CallRecord) -> Self {
        let mut calls = Self::default();
        for step in record.take_steps() {
            // A call that was made but never opened has left a gap in the numbers.
            let number = call_ids::code_number(step.call()).unwrap_or_default();
            calls.last_number = calls.last_number.max(number);
            calls.due_turns.extend(step.taken.map(|taken| taken.turn));
            let key = key_of(&step.call().name, &step.call().args);
            calls.effects.add(&step);
            calls.unclaimed.entry(key).or_default().push_back(step);
        }
        calls
    }

    /// The record of the first equal call that is left, or else a new one.
    pub(crate) fn claim(&mut self, name: &str, args: Value) -> StepRecord {
        if !self.unclaimed.is_empty() {
            let key = key_of(name, &args);
            if let Some(step) = self.unclaimed.get_mut(&key).and_then(VecDeque::pop_front) {
                self.effects.claim(&step);
                return step;
            }
        }
        self.last_number += 1;
        StepRecord::new(&ToolCall::new(call_ids::for_code(self.last_number), name, args))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn recorded(ids: &[&str]) -> RecordedCalls {
        let mut record = CallRecord::default();
        for id in ids {
            record.open(&ToolCall::new(*id, "send-mail", json!({ "to": id })));
            record.step_at(&[(*id).to_owned()]).unwrap().execute(false);
        }
        RecordedCalls::of(&mut record)
    }

    #[test]
    fn a_new_call_never_gets_the_id_of_a_recorded_one() {
        assert_eq!(recorded(&["code_1", "code_3"]).claim("other", json!({})).call().id, "code_4");
    }

    #[test]
    fn an_effect_is_unclaimed_until_the_code_makes_the_same_call() {
        let mut calls = recorded(&["code_1"]);
        let new = calls.claim("send_mail", json!({ "to": "someone else" }));
        let doubt = calls.effects.doubt_about(new.call()).unwrap();
        assert!(doubt.covers("send-mail") && !doubt.covers("other"));
        assert!(calls.claim("send_mail", json!({ "to": "code_1" })).was_executing);
        assert!(!doubt.covers("send-mail"));
    }

    #[test]
    fn a_call_that_came_before_an_effect_cannot_be_a_repeat_of_it() {
        let mut calls = recorded(&["code_1", "code_2"]);
        let first = calls.claim("send_mail", json!({ "to": "code_1" }));
        assert!(!calls.effects.doubt_about(first.call()).unwrap().covers("send-mail"));
    }
}
