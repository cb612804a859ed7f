//! What the rich display knows beyond [`RunUiState`]: what is being written, and what is due for the scrollback.

use std::{collections::BTreeMap, time::Instant};

use console::Style;
use llm_do_ui_adapter::{AgentUpdate, StatusUpdate, StepId, UiAgentEvent, UiEvent, UiPayload};

use super::{canvas::Size, scrollback::Scrollback};
use crate::{
    Cleaner, DisplayOptions, RunUiState, Verbosity, clean,
    log::{Line, Tone},
    markdown::Stream,
    row::Row,
    summary,
};

/// How much of an agent's newest text is kept, which is more than one row shows.
const VOICE_BYTES: usize = 512;

pub(super) struct View {
    pub(super) state: RunUiState,
    pub(super) scrollback: Scrollback,
    /// What a person is typing, and what it could be completed to.
    pub(super) typing: (String, String),
    options: DisplayOptions,
    /// The answer goes to this screen, so a long reply may move into the scrollback as it grows.
    owns_answer: bool,
    /// The entry agent's reply and, under `-v`, its reasoning.
    reply: Stream,
    reasoning: Stream,
    voices: BTreeMap<Option<StepId>, Voice>,
    /// The last event's timestamp and when it came, which together make the display's clock.
    last_event: (u64, Instant),
}

/// The end of what an agent is writing.
#[derive(Default)]
struct Voice {
    is_reasoning: bool,
    words: String,
    cleaner: Cleaner,
}

impl View {
    pub(super) fn new(options: DisplayOptions, owns_answer: bool) -> Self {
        Self {
            state: RunUiState::default(),
            scrollback: Scrollback::new(options.verbosity),
            typing: Default::default(),
            options,
            owns_answer,
            reply: Stream::default(),
            reasoning: Stream::default(),
            voices: BTreeMap::new(),
            last_event: (0, Instant::now()),
        }
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.options.verbosity == Verbosity::Quiet
    }

    pub(super) fn now_ms(&self) -> u64 {
        let (timestamp, arrived) = self.last_event;
        timestamp.saturating_add(arrived.elapsed().as_millis().try_into().unwrap_or(u64::MAX))
    }

    /// Whether the agent under this step is reasoning, and its newest words unless they are shown in full.
    pub(super) fn voice(&self, under: Option<StepId>) -> Option<(bool, &str)> {
        self.voices.get(&under).map(|voice| (voice.is_reasoning, voice.words.as_str()))
    }

    /// `size` is asked for only when something goes into the scrollback.
    pub(super) fn apply(&mut self, event: &UiEvent, size: &dyn Fn() -> Size) {
        if event.timestamp != self.last_event.0 {
            self.last_event = (event.timestamp, Instant::now());
        }
        self.state.apply(event);
        match &event.payload {
            UiPayload::Status(update) if update.status.is_terminal() => self.close(update, size()),
            UiPayload::Agent(update) => {
                if !self.is_quiet() {
                    self.follow_reply(update, size);
                }
                self.scrollback.apply(update, &self.state);
            }
            _ => {}
        }
    }

    fn follow_reply(
        &mut self,
        AgentUpdate { scope, event }: &AgentUpdate,
        size: &dyn Fn() -> Size,
    ) {
        let (under, is_entry) = (scope.parent_step_id, scope.depth == 0);
        match event {
            UiAgentEvent::TextDelta { delta, .. } if is_entry => {
                self.end_reasoning(size);
                self.reply.push(delta);
                self.speak(under, false, "");
            }
            UiAgentEvent::ReasoningDelta { delta, .. }
                if is_entry && self.options.verbosity >= Verbosity::Detailed =>
            {
                self.reasoning.push(delta);
                self.speak(under, true, "");
            }
            UiAgentEvent::TextDelta { delta, .. } => self.speak(under, false, delta),
            UiAgentEvent::ReasoningDelta { delta, .. } => self.speak(under, true, delta),
            UiAgentEvent::Text { content, .. } if is_entry && self.reply.is_empty() => {
                self.reply.push(content);
            }
            UiAgentEvent::Usage { .. }
            | UiAgentEvent::AgentComplete { .. }
            | UiAgentEvent::Retry { .. } => {
                self.voices.remove(&under);
                if is_entry {
                    self.end_reasoning(size);
                }
                if is_entry
                    && matches!(event, UiAgentEvent::Retry { .. })
                    && std::mem::take(&mut self.reply).is_in_scrollback()
                {
                    self.scrollback.add(Line::new(
                        Tone::Warning,
                        "the reply above broke off, and is discarded",
                    ));
                }
            }
            UiAgentEvent::Final { .. } if self.owns_answer => self.scrollback.leave_gap(),
            // Another step or request shows that the reply was not the answer.
            UiAgentEvent::StepStart { .. }
            | UiAgentEvent::ModelRequest { .. }
            | UiAgentEvent::SteerDelivered
                if is_entry && !self.reply.is_empty() =>
            {
                self.scrollback.add_speech(std::mem::take(&mut self.reply).rest(size().width()));
            }
            _ => {}
        }
    }

    fn speak(&mut self, under: Option<StepId>, is_reasoning: bool, delta: &str) {
        let voice = self.voices.entry(under).or_default();
        if voice.is_reasoning != is_reasoning {
            *voice = Voice { is_reasoning, ..Voice::default() };
        }
        voice.cleaner.push(delta, &mut voice.words);
        if voice.words.len() > 2 * VOICE_BYTES {
            voice.words.drain(..voice.words.floor_char_boundary(voice.words.len() - VOICE_BYTES));
        }
    }

    fn end_reasoning(&mut self, size: &dyn Fn() -> Size) {
        if !self.reasoning.is_empty() {
            self.scrollback
                .add_rows(dimmed(std::mem::take(&mut self.reasoning).rest(size().width())));
        }
    }

    /// The last rows of what the entry agent is writing. What no longer fits moves into the scrollback.
    pub(super) fn reply_rows(&mut self, width: usize, room: usize) -> Vec<Row> {
        self.reply.scan();
        let mut rows = self.reply.tail(width);
        if rows.len() > room && self.owns_answer {
            self.scrollback.add_speech(self.reply.take_settled(width));
            rows = self.reply.tail(width);
        }
        if rows.is_empty() {
            rows = dimmed(self.reasoning.tail(width));
        }
        rows.split_off(rows.len().saturating_sub(room))
    }

    /// What the screen does not have yet of the answer.
    pub(super) fn rest_of_answer(&mut self, answer: &str, width: usize) -> Vec<Row> {
        std::mem::take(&mut self.reply).rest_of(&clean(answer), width)
    }

    fn close(&mut self, update: &StatusUpdate, size: Size) {
        // A reply that was cut short is still worth reading.
        self.scrollback.add_speech(std::mem::take(&mut self.reply).rest(size.width()));
        self.scrollback.end();
        if !self.is_quiet() {
            self.scrollback.add_rows(vec![Row::default()]);
            let last = self.state.last_line().filter(|_| !self.options.is_turn);
            for text in last.into_iter() {
                self.scrollback.add(Line::new(Tone::Note, text));
            }
        }
        let lines = summary::lines(update, &self.state, self.options, size.columns);
        for line in lines.into_iter() {
            self.scrollback.add(line);
        }
    }
}

fn dimmed(rows: Vec<Row>) -> Vec<Row> {
    rows.iter()
        .map(|row| Row::new(Style::new().dim().italic(), row.paint(crate::Look::PLAIN)))
        .collect()
}
