//! What the rich display knows beyond [`RunUiState`]: the reply being written, and the log so far.

use std::time::Instant;

use llm_do_ui_adapter::{AgentUpdate, RunStatus, StatusUpdate, UiAgentEvent, UiEvent, UiPayload};

use crate::{
    RunUiState, Verbosity,
    clean::Cleaner,
    log::{self, Line, Tone},
    preview::{first_lines, one_line},
};

/// More than the live area shows. Keeping only a tail keeps a frame's cost apart from the reply's length.
const TAIL_BYTES: usize = 4096;
const MODEL_COLUMNS: usize = 100;

pub(super) struct View {
    pub(super) state: RunUiState,
    pub(super) activity: Option<Activity>,
    pub(super) tail: Tail,
    verbosity: Verbosity,
    log: Vec<Line>,
    /// A whole reply, which joins the log if a step follows and it turns out not to be the answer.
    narration: Vec<String>,
    /// The last event's timestamp and when it came, which together make the display's clock.
    last_event: (u64, Instant),
}

/// What the entry agent's model is doing.
pub(super) enum Activity {
    Downloading { model: String, done_bytes: u64, total_bytes: u64 },
    Replying { model: String, since_ms: u64 },
    Retrying { at_ms: u64 },
}

/// The end of the text that the entry agent is writing.
#[derive(Default)]
pub(super) struct Tail {
    pub(super) text: String,
    pub(super) is_reasoning: bool,
    cleaner: Cleaner,
}

impl Tail {
    fn push(&mut self, delta: &str, is_reasoning: bool) {
        if self.is_reasoning != is_reasoning {
            *self = Self { is_reasoning, ..Self::default() };
        }
        self.cleaner.push(delta, &mut self.text);
        if self.text.len() > 2 * TAIL_BYTES {
            self.text.drain(..self.text.floor_char_boundary(self.text.len() - TAIL_BYTES));
        }
    }
}

impl View {
    pub(super) fn new(verbosity: Verbosity) -> Self {
        Self {
            state: RunUiState::default(),
            activity: None,
            tail: Tail::default(),
            verbosity,
            log: Vec::new(),
            narration: Vec::new(),
            last_event: (0, Instant::now()),
        }
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.verbosity == Verbosity::Quiet
    }

    pub(super) fn now_ms(&self) -> u64 {
        let (timestamp, arrived) = self.last_event;
        timestamp.saturating_add(arrived.elapsed().as_millis().try_into().unwrap_or(u64::MAX))
    }

    pub(super) fn take_log(&mut self) -> Vec<Line> {
        std::mem::take(&mut self.log)
    }

    /// Folds in the next event, and says how many lines wait to be drawn.
    pub(super) fn apply(&mut self, event: &UiEvent) -> usize {
        if event.timestamp != self.last_event.0 {
            self.last_event = (event.timestamp, Instant::now());
        }
        self.state.apply(event);
        match &event.payload {
            UiPayload::Status(update) if update.status.is_terminal() => self.close(update),
            UiPayload::Status(_) | UiPayload::Context(_) => {}
            UiPayload::Agent(update) => {
                if update.scope.depth == 0 && !self.is_quiet() {
                    self.follow_reply(update, event.timestamp);
                }
                if self.verbosity >= Verbosity::Detailed {
                    self.log.extend(log::step_began(update, &self.state));
                }
                self.log.extend(log::lines(update, &self.state, self.verbosity));
            }
        }
        self.log.len()
    }

    fn follow_reply(&mut self, update: &AgentUpdate, timestamp: u64) {
        match &update.event {
            &UiAgentEvent::ModelLoading { ref model, done_bytes, total_bytes } => {
                let model = one_line(model, MODEL_COLUMNS);
                let downloading = Activity::Downloading { model, done_bytes, total_bytes };
                self.activity = (done_bytes < total_bytes).then_some(downloading);
            }
            UiAgentEvent::ModelRequest { model, .. } => {
                let model = one_line(model, MODEL_COLUMNS);
                self.activity = Some(Activity::Replying { model, since_ms: timestamp });
            }
            UiAgentEvent::TextDelta { delta, .. } => self.tail.push(delta, false),
            UiAgentEvent::ReasoningDelta { delta, .. } => self.tail.push(delta, true),
            UiAgentEvent::Retry { delay_ms, .. } => {
                self.activity =
                    Some(Activity::Retrying { at_ms: timestamp.saturating_add(*delay_ms) });
                self.tail = Tail::default();
            }
            UiAgentEvent::Text { content, .. } => self.narration = first_lines(content.trim()),
            UiAgentEvent::Usage { .. } => self.activity = None,
            UiAgentEvent::StepStart { .. } => {
                self.tail = Tail::default();
                self.log.extend(self.narration.drain(..).map(|text| Line::new(Tone::Speech, text)));
            }
            _ => {}
        }
    }

    fn close(&mut self, update: &StatusUpdate) {
        self.log.extend(log::failure(update));
        if !self.is_quiet() {
            let tone = match update.status {
                RunStatus::Error => Tone::Error,
                RunStatus::Cancelled => Tone::Warning,
                _ => Tone::Note,
            };
            self.log.push(Line::new(Tone::Note, ""));
            self.log.extend(self.state.last_line().map(|text| Line::new(Tone::Note, text)));
            self.log.push(Line::new(tone, log::closing(update, &self.state)));
        }
    }
}
