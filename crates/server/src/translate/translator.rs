//! The response so far, and what a run's start and end do to it.

use std::collections::HashMap;

use llm_do_project::{
    Outcome, RuntimeEvent,
    events::{AgentEvent, EventKind, Limit, RunError, RunId, StepId},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::open_items::{Speech, Step};
use crate::api::{
    Echo, Event, IncompleteDetails, ItemBody, ItemStatus, OutputItem, Place, Response,
    ResponseError, ResponseStatus, StreamEvent, response_id,
};

/// What the server keeps in a run's first event. Its form is part of the journal's.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Context {
    pub(crate) echo: Echo,
    /// The request's input, as `input_items` lists it. It can be large, so it is never copied:
    /// [`of`](Self::of) leaves it empty, and [`items_in`](Self::items_in) lends it.
    #[serde(skip)]
    pub(crate) items: Vec<Value>,
    /// The answer must match a schema, so it is sent only after it has been validated.
    pub(crate) holds_text: bool,
    /// The system messages of the conversation so far, which also apply to later responses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) standing: Vec<String>,
    /// Where Open Responses and OpenAI differ, it follows Open Responses.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_strict: bool,
}

impl Context {
    pub(crate) fn of(first: &RuntimeEvent) -> Self {
        match &first.kind {
            EventKind::RunStarted { options: Some(options), .. } => {
                Self::deserialize(&options.context).unwrap_or_default()
            }
            _ => Self::default(),
        }
    }

    pub(crate) fn items_in(first: &RuntimeEvent) -> &[Value] {
        match &first.kind {
            EventKind::RunStarted { options: Some(options), .. } => {
                options.context["items"].as_array().map_or(&[], Vec::as_slice)
            }
            _ => &[],
        }
    }

    pub(crate) fn into_value(self) -> Value {
        let mut value = json!(self);
        // Leave out the fields that have their default value, since a run keeps this in memory.
        let usual = json!(Echo::default());
        let echo = value["echo"].as_object().into_iter().flatten();
        let chosen = echo.filter(|(name, value)| usual[name] != **value);
        value["echo"] = chosen.map(|(name, value)| (name.clone(), value.clone())).collect();
        value["items"] = self.items.into();
        value
    }
}

pub(crate) struct Translator {
    pub(super) run: RunId,
    pub(super) response: Response,
    pub(super) holds_text: bool,
    pub(super) is_strict: bool,
    pub(super) speech: Speech,
    pub(super) steps: HashMap<StepId, Step>,
    pub(super) pending: Vec<Event>,
    sent: u64,
}

impl Translator {
    /// A translator for the run that begins with `first`, which is still to be pushed.
    pub(crate) fn new(first: &RuntimeEvent) -> Self {
        let Context { echo, holds_text, is_strict, .. } = Context::of(first);
        let response = Response {
            id: response_id(&first.run_id),
            object: "response",
            created_at: first.timestamp_ms / 1000,
            completed_at: None,
            status: if echo.background {
                ResponseStatus::Queued
            } else {
                ResponseStatus::InProgress
            },
            model: if let EventKind::RunStarted { agent, .. } = &first.kind {
                agent.clone()
            } else {
                String::new()
            },
            output: Vec::new(),
            error: None,
            incomplete_details: None,
            usage: None,
            echo: echo.completed(is_strict),
        };
        Self {
            run: first.run_id.clone(),
            response,
            holds_text,
            is_strict,
            speech: Speech::default(),
            steps: HashMap::new(),
            pending: Vec::new(),
            sent: 0,
        }
    }

    /// The response so far.
    pub(crate) fn response(&self) -> Response {
        self.response.clone()
    }

    pub(crate) fn has_ended(&self) -> bool {
        !matches!(self.response.status, ResponseStatus::Queued | ResponseStatus::InProgress)
    }

    pub(crate) fn push(&mut self, event: &RuntimeEvent, out: &mut Vec<StreamEvent>) {
        match &event.kind {
            EventKind::RunStarted { .. } => {
                self.announce(|response| Event::Created { response });
                if self.response.status == ResponseStatus::Queued {
                    self.announce(|response| Event::Queued { response });
                }
                self.response.status = ResponseStatus::InProgress;
                self.announce(|response| Event::InProgress { response });
            }
            EventKind::Agent { scope, event } => match event {
                AgentEvent::TextDelta { .. }
                | AgentEvent::ReasoningDelta { .. }
                | AgentEvent::ModelRequested { .. }
                | AgentEvent::Retrying { .. }
                | AgentEvent::ModelReplied { .. } => {
                    if scope.depth == 0 {
                        self.follow_reply(event);
                    }
                }
                _ => self.follow_step(scope, event),
            },
            EventKind::RunFinished { outcome, usage, .. } => {
                self.response.usage = Some(usage.into());
                self.finish(outcome, event.timestamp_ms);
            }
            _ => {}
        }
        self.number(out);
    }

    /// Ends a response whose process died.
    pub(crate) fn interrupt(&mut self, out: &mut Vec<StreamEvent>) {
        self.close_open_items();
        self.leave_incomplete(
            ResponseStatus::Incomplete,
            "interrupted",
            "the server stopped during this response",
        );
        self.number(out);
    }

    fn number(&mut self, out: &mut Vec<StreamEvent>) {
        for event in self.pending.drain(..) {
            out.push(StreamEvent { event, sequence_number: self.sent });
            self.sent += 1;
        }
    }

    fn announce(&mut self, event: fn(Box<Response>) -> Event) {
        self.pending.push(event(Box::new(self.response())));
    }

    fn close_open_items(&mut self) {
        self.stop_speaking(ItemStatus::Incomplete, None);
        for index in 0..self.response.output.len() {
            if self.response.output[index].status == ItemStatus::InProgress {
                self.close_item(index, ItemStatus::Incomplete);
            }
        }
    }

    fn finish(&mut self, outcome: &Outcome, timestamp_ms: u64) {
        self.close_open_items();
        if let Outcome::Completed(answer) = outcome {
            self.deliver(answer);
        }
        match outcome {
            Outcome::Completed(_)
            | Outcome::Failed(RunError::Model(_) | RunError::InvalidOutput(_))
                if self.speech.was_cut_off =>
            {
                self.leave_incomplete(
                    ResponseStatus::Incomplete,
                    "max_output_tokens",
                    "the model's output limit cut the answer off",
                );
            }
            Outcome::Completed(_) | Outcome::Paused | Outcome::Failed(RunError::Refusal(_)) => {
                self.response.status = ResponseStatus::Completed;
                self.response.completed_at = Some(timestamp_ms / 1000);
                self.announce(|response| Event::Completed { response });
            }
            Outcome::Failed(RunError::Limit(limit)) => {
                let reason = match limit {
                    Limit::MaxTokens(_) => "max_output_tokens",
                    Limit::MaxTurns(_) | Limit::MaxRepeats { .. } => "max_messages",
                    _ => "limit",
                };
                self.leave_incomplete(ResponseStatus::Incomplete, reason, &limit.to_string());
            }
            Outcome::Cancelled(_) => self.leave_incomplete(
                ResponseStatus::Cancelled,
                "cancelled",
                "the response was cancelled",
            ),
            other @ Outcome::Failed(_) => {
                let error = other.clone().into_result().err().unwrap_or(RunError::Cancelled);
                let is_the_inputs =
                    matches!(error, RunError::InvalidInput(_) | RunError::ContextOverflow(_));
                let code = if is_the_inputs { "invalid_prompt" } else { "server_error" };
                let error = ResponseError::new(code, error.to_string());
                self.pending.push(Event::Error {
                    code,
                    message: error.message.clone(),
                    param: None,
                    error: self.is_strict.then(|| error.clone()),
                });
                self.response.status = ResponseStatus::Failed;
                self.response.error = Some(error);
                self.announce(|response| Event::Failed { response });
            }
        }
    }

    fn leave_incomplete(&mut self, status: ResponseStatus, reason: &'static str, message: &str) {
        self.response.status = status;
        // Open Responses requires a reason, but OpenAI's types accept only their own.
        let reason = (self.is_strict || ["max_output_tokens", "max_messages"].contains(&reason))
            .then_some(reason);
        self.response.incomplete_details =
            Some(IncompleteDetails { reason, message: message.into() });
        self.announce(|response| Event::Incomplete { response });
    }

    pub(super) fn open_item(&mut self, prefix: &str, body: ItemBody) -> Place {
        let id = format!("{prefix}_{}_{}", self.run, self.response.output.len());
        self.open_item_as(id, body)
    }

    pub(super) fn open_item_as(&mut self, id: String, body: ItemBody) -> Place {
        let place = Place { item_id: id.as_str().into(), output_index: self.response.output.len() };
        let item = OutputItem { id, status: ItemStatus::InProgress, body };
        self.pending
            .push(Event::OutputItemAdded { output_index: place.output_index, item: item.clone() });
        self.response.output.push(item);
        place
    }

    pub(super) fn body(&mut self, at: &Place) -> &mut ItemBody {
        &mut self.response.output[at.output_index].body
    }

    pub(super) fn close_item(&mut self, output_index: usize, status: ItemStatus) {
        let item = &mut self.response.output[output_index];
        item.status = status;
        self.pending.push(Event::OutputItemDone { output_index, item: item.clone() });
    }
}
