//! The model's server. It follows the rows' plans, counts what it serves, and can hold or fail a request.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use llm_do_tests::{
    chat,
    server::{Request, Response, Server},
};
use serde_json::Value;

use crate::subject::{Call, Plan, TOKENS_PER_REQUEST, Tool, answer, row_of};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Gate {
    #[default]
    Open,
    /// Lets so many requests through, and holds the next.
    HoldsAfter(usize),
    Holding,
    /// Lets so many requests through, and fails the next.
    FailsAfter(usize),
    HasFailed,
}

/// What the server has done for one row.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Served {
    pub requests: u64,
    pub tokens: u64,
    /// How many of the plan's calls it has handed out.
    pub calls: usize,
    pub has_answered: bool,
}

#[derive(Default)]
struct State {
    gate: Gate,
    rows: Vec<Served>,
    /// Whether a request that was held has yet to be counted.
    is_behind: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

pub struct Provider {
    server: Server,
    shared: Arc<Shared>,
}

impl Provider {
    pub fn start(plans: Vec<Plan>) -> Self {
        let shared = Arc::<Shared>::default();
        shared.state.lock().unwrap().rows = vec![Served::default(); plans.len()];
        let serving = shared.clone();
        Self { server: chat::server(move |request| serving.respond(request, &plans)), shared }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock().unwrap()
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    pub fn served(&self) -> Vec<Served> {
        self.state().rows.clone()
    }

    pub fn tokens(&self) -> u64 {
        self.state().rows.iter().map(|row| row.tokens).sum()
    }

    pub fn hold_after(&self, requests: usize) {
        self.state().gate = Gate::HoldsAfter(requests);
    }

    pub fn fail_after(&self, requests: usize) {
        self.state().gate = Gate::FailsAfter(requests);
    }

    pub fn is_holding(&self) -> bool {
        self.state().gate == Gate::Holding
    }

    pub fn has_failed(&self) -> bool {
        self.state().gate == Gate::HasFailed
    }

    /// Serves as usual again. A request that was held has been counted when this returns.
    pub fn open(&self) {
        let mut state = self.state();
        state.gate = Gate::Open;
        self.shared.changed.notify_all();
        drop(self.shared.changed.wait_while(state, |state| state.is_behind));
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.open();
    }
}

impl Shared {
    fn respond(&self, request: &Request, plans: &[Plan]) -> Response {
        let messages = request.body["messages"].as_array().map_or(&[][..], Vec::as_slice);
        let prompt = messages.iter().find(|message| message["role"] == "user");
        let Some(row) = prompt.and_then(|prompt| row_of(prompt["content"].as_str()?)) else {
            return Response::error(400, "the conversation does not begin with a row's input");
        };
        let mut state = self.state.lock().unwrap();
        state.rows[row].requests += 1;
        match state.gate {
            Gate::Open | Gate::Holding | Gate::HasFailed => {}
            Gate::HoldsAfter(0) => {
                state.gate = Gate::Holding;
                state.is_behind = true;
                state =
                    self.changed.wait_while(state, |state| state.gate == Gate::Holding).unwrap();
                state.is_behind = false;
                self.changed.notify_all();
            }
            Gate::HoldsAfter(left) => state.gate = Gate::HoldsAfter(left - 1),
            Gate::FailsAfter(0) => {
                state.gate = Gate::HasFailed;
                // Not a server error, which llm-do would retry.
                return Response::error(400, "the test fails this request");
            }
            Gate::FailsAfter(left) => state.gate = Gate::FailsAfter(left - 1),
        }
        let served = &mut state.rows[row];
        served.tokens += TOKENS_PER_REQUEST;
        let turn = next_turn(messages, &plans[row]);
        let Some(&tool) = plans[row].tools.get(turn) else {
            served.has_answered = true;
            return chat::text(&answer(row));
        };
        served.calls = served.calls.max(turn + 1);
        let name = if tool == Tool::Note { "note" } else { "mail" };
        chat::calls(&[(name, Call { row, turn }.to_args())])
    }
}

/// Depends on the conversation alone, so a task that begins anew makes the same calls again.
fn next_turn(messages: &[Value], plan: &Plan) -> usize {
    let turn_of = |message: &Value| {
        let args = message["tool_calls"][0]["function"]["arguments"].as_str()?;
        Some(Call::from_args(&serde_json::from_str(args).ok()?)?.turn)
    };
    let turns: Vec<_> = messages.iter().filter_map(turn_of).collect();
    let Some((&last, earlier)) = turns.split_last() else { return 0 };
    let was_denied =
        messages.last().is_some_and(|result| result["content"].to_string().contains("denied"));
    if plan.is_stubborn && was_denied && !earlier.contains(&last) { last } else { last + 1 }
}
