//! What runs under one step: an agent, or the calls that its code makes.

use std::collections::{HashMap, VecDeque};

use serde_json::Value;

use crate::{
    events::ToolCall,
    history::record::{CallRecord, StepRecord},
};

pub(crate) enum ChildState {
    /// Nothing has run under the step yet. This holds the progress from earlier runs.
    Untouched(Box<CallRecord>),
    Agent,
    CodeCalls(CodeCalls),
}

#[derive(Default)]
pub(crate) struct CodeCalls {
    /// The calls from earlier runs, by agent and input. Code that runs again may make them in
    /// another order.
    recorded: HashMap<(String, String), VecDeque<StepRecord>>,
    made: usize,
    pub(crate) running: usize,
    pub(crate) has_paused: bool,
}

fn key_of(name: &str, input: &Value) -> (String, String) {
    let mut input = input.clone();
    input.sort_all_objects();
    (name.to_owned(), input.to_string())
}

impl CodeCalls {
    pub(crate) fn of(record: &mut CallRecord) -> Self {
        let mut calls = Self::default();
        for step in record.take_steps() {
            calls.made += 1;
            calls
                .recorded
                .entry(key_of(&step.call().name, &step.call().args))
                .or_default()
                .push_back(step);
        }
        calls
    }

    pub(crate) fn begin(&mut self, name: &str, input: Value) -> StepRecord {
        self.running += 1;
        let recorded = self.recorded.get_mut(&key_of(name, &input)).and_then(VecDeque::pop_front);
        recorded.unwrap_or_else(|| {
            self.made += 1;
            StepRecord::new(&ToolCall::new(format!("code_{}", self.made), name, input))
        })
    }
}
