//! The finished lines that are about to move from the live area to the scrollback.

use console::Style;
use llm_do_ui_adapter::{AgentUpdate, StepFailure, UiAgentEvent};

use crate::{
    Look, RunUiState, Verbosity, code_log,
    log::{self, Line, StepResult, Tone},
    preview::{counted, duration},
    row::Row,
};

/// The steps that a cancel interrupts all end for the same reason, so past this many they are only
/// counted.
const MAX_STOPPED_LINES: u64 = 5;
const MAX_INDENT: u32 = 8;

pub(super) struct Scrollback {
    verbosity: Verbosity,
    entries: Vec<Entry>,
    /// It waits for its `step_complete`, which has its duration.
    result: Option<StepResult>,
    stopped: u64,
    /// The last line so far tells of a step.
    ends_in_step: bool,
}

enum Entry {
    Row(Row),
    /// A step that succeeded takes one row. Its title is cut to leave room for its duration.
    Step {
        title: Row,
        rest: Row,
    },
}

impl Scrollback {
    pub(super) fn new(verbosity: Verbosity) -> Self {
        Self { verbosity, entries: Vec::new(), result: None, stopped: 0, ends_in_step: false }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn add(&mut self, Line { tone, text }: Line) {
        let style = match tone {
            Tone::Note => Style::new().dim(),
            Tone::Text => Style::new(),
            Tone::Advice => Style::new().bold(),
            Tone::Warning => Style::new().yellow(),
            Tone::Error => Style::new().red(),
        };
        self.entries.push(Entry::Row(Row::new(style, text)));
    }

    /// Sets what the agent says apart from the steps above it.
    pub(super) fn add_speech(&mut self, rows: Vec<Row>) {
        if !rows.is_empty() {
            self.leave_gap();
            self.add_rows(rows);
        }
    }

    pub(super) fn leave_gap(&mut self) {
        self.entries
            .extend(std::mem::take(&mut self.ends_in_step).then(|| Entry::Row(Row::default())));
    }

    pub(super) fn add_rows(&mut self, rows: Vec<Row>) {
        self.entries.extend(rows.into_iter().map(Entry::Row));
    }

    /// Takes an event that `state` has already taken.
    pub(super) fn apply(&mut self, update: &AgentUpdate, state: &RunUiState) {
        match update.event {
            UiAgentEvent::TextDelta { .. } | UiAgentEvent::ReasoningDelta { .. } => return,
            UiAgentEvent::StepComplete { duration_ms, reason, .. } => {
                return self.add_result(Some(duration_ms), reason);
            }
            _ => self.settle(),
        }
        self.result = log::result(update, state, self.verbosity);
        let began = log::step_began(update, state, self.verbosity)
            .filter(|_| self.verbosity >= Verbosity::Detailed);
        let logged = code_log::logged(state, self.verbosity);
        for line in logged.chain(began).chain(log::lines(update, state, self.verbosity)) {
            let label = if update.scope.depth > 0 {
                log::label(&update.scope, state)
            } else {
                String::new()
            };
            self.add(Line::new(line.tone, label + &line.text));
        }
    }

    /// Gives up waiting for a result's duration.
    pub(super) fn settle(&mut self) {
        self.add_result(None, None);
    }

    fn add_result(&mut self, duration_ms: Option<u64>, reason: Option<StepFailure>) {
        let Some(result) = self.result.take() else { return };
        let StepResult { label, is_of_entry_agent, level, title, gist, is_error, details } = result;
        let (dim, time) = (
            Style::new().dim(),
            duration_ms.map(|ms| format!(" · {}", duration(ms))).unwrap_or_default(),
        );
        self.ends_in_step = true;
        let indent = "  ".repeat(level.min(MAX_INDENT) as usize);
        let label = if is_of_entry_agent { String::new() } else { label };
        if reason.is_some_and(StepFailure::leaves_unfinished) {
            self.stopped += 1;
            if self.stopped <= MAX_STOPPED_LINES {
                let word = if reason.is_some_and(StepFailure::is_waiting) {
                    "waiting"
                } else {
                    "unfinished"
                };
                let title = Row::new(Style::new().yellow(), format!("{indent}⋯ {label}{title}"));
                self.entries
                    .push(Entry::Step { title, rest: Row::new(dim, format!("{time} → {word}")) });
            }
            return;
        }
        if is_error {
            self.add(Line::new(Tone::Error, format!("{indent}✗ {label}{title}{time}: {gist}")));
        } else {
            let title = Row::new(Style::new().green(), format!("{indent}✓ "))
                .and(dim.clone(), label)
                .and(Style::new(), title);
            self.entries
                .push(Entry::Step { title, rest: Row::new(dim, format!("{time} → {gist}")) });
        }
        for line in details.into_iter() {
            self.add(line);
        }
    }

    pub(super) fn end(&mut self) {
        self.settle();
        if let Some(more @ 1..) = std::mem::take(&mut self.stopped).checked_sub(MAX_STOPPED_LINES) {
            self.add(Line::new(
                Tone::Warning,
                format!("⋯ and {}", counted(more, "more unfinished step")),
            ));
        }
    }

    /// Whole lines. What went wrong is kept whole, and wraps.
    pub(super) fn take(&mut self, width: usize, look: Look) -> String {
        const TIME_COLUMNS: usize = " . 999ms .".len();
        let row_of = |entry| match entry {
            Entry::Row(row) => row,
            Entry::Step { title, rest } => title
                .clipped(width.saturating_sub(TIME_COLUMNS).max(width / 2))
                .then(&rest)
                .clipped(width),
        };
        self.entries.drain(..).map(|entry| row_of(entry).paint(look) + "\n").collect()
    }
}
