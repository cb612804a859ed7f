use std::io::{self, BufWriter, Write};

use indicatif::HumanBytes;
use llm_do_ui_adapter::{AgentUpdate, MessageId, StatusUpdate, UiAgentEvent, UiEvent, UiPayload};

use crate::{
    AnswerOutput, DisplayBackend, RunUiState, Verbosity,
    clean::Cleaner,
    log::{self, Line, Tone},
    preview::{first_lines, one_line},
};

/// Appends lines, with no escape bytes: fit for a file or a CI log.
pub struct PlainDisplay<W: Write> {
    progress: BufWriter<W>,
    answer: AnswerOutput,
    verbosity: Verbosity,
    state: RunUiState,
    shown_status: String,
    /// The tenth of the download that was reported last.
    shown_tenth: Option<u64>,
    stream: Stream,
}

/// The text that is being streamed.
#[derive(Default)]
struct Stream {
    /// Its reply, and whether it is that reply's reasoning.
    source: Option<(MessageId, bool)>,
    cleaner: Cleaner,
    cleaned: String,
    mid_line: bool,
}

impl<W: Write> PlainDisplay<W> {
    /// A display that tells the story to `progress`, and buffers for itself.
    pub fn new(progress: W, answer: AnswerOutput, verbosity: Verbosity) -> Self {
        Self {
            progress: BufWriter::new(progress),
            answer,
            verbosity,
            state: RunUiState::default(),
            shown_status: String::new(),
            shown_tenth: None,
            stream: Stream::default(),
        }
    }

    fn end_streamed_line(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.stream.mid_line) { writeln!(self.progress) } else { Ok(()) }
    }

    fn print(&mut self, text: &str) -> io::Result<()> {
        self.end_streamed_line()?;
        writeln!(self.progress, "{text}")
    }

    fn print_all(&mut self, lines: impl IntoIterator<Item = Line>) -> io::Result<()> {
        lines.into_iter().try_for_each(|line| self.print(&line.text))
    }

    fn print_status_if_changed(&mut self) -> io::Result<()> {
        let status = self.state.status_line();
        if self.verbosity > Verbosity::Quiet && status != self.shown_status {
            self.print(&status)?;
            self.shown_status = status;
        }
        Ok(())
    }

    fn stream(
        &mut self,
        update: &AgentUpdate,
        source: (MessageId, bool),
        delta: &str,
    ) -> io::Result<()> {
        if self.verbosity < Verbosity::Streaming {
            return Ok(());
        }
        if self.stream.source.replace(source) != Some(source) {
            self.end_streamed_line()?;
            self.stream.cleaner = Cleaner::default();
            let label =
                Line::of(&update.scope, Tone::Note, if source.1 { "thinking: " } else { "" });
            self.stream.mid_line = !label.text.is_empty();
            self.progress.write_all(label.text.as_bytes())?;
        }
        let Stream { cleaner, cleaned, mid_line, .. } = &mut self.stream;
        cleaned.clear();
        cleaner.push(delta, cleaned);
        *mid_line = cleaned.chars().next_back().map_or(*mid_line, |last| last != '\n');
        self.progress.write_all(cleaned.as_bytes())
    }

    fn show_agent(&mut self, update: &AgentUpdate) -> io::Result<()> {
        match &update.event {
            UiAgentEvent::TextDelta { message_id, delta } => {
                self.stream(update, (*message_id, false), delta)
            }
            UiAgentEvent::ReasoningDelta { message_id, delta } => {
                self.stream(update, (*message_id, true), delta)
            }
            UiAgentEvent::Final { content } => {
                self.end_streamed_line()?;
                self.progress.flush()?;
                self.answer.write(content)
            }
            // Its `tool_call` comes next, and makes the status line worth printing.
            UiAgentEvent::StepStart { .. } => Ok(()),
            _ => {
                if self.verbosity > Verbosity::Quiet {
                    let lines = self.lines_for_what_rich_shows_live(update);
                    self.print_all(lines)?;
                }
                self.print_all(log::lines(update, &self.state, self.verbosity))?;
                self.print_status_if_changed()
            }
        }
    }

    fn lines_for_what_rich_shows_live(&mut self, update: &AgentUpdate) -> Vec<Line> {
        let texts = match &update.event {
            UiAgentEvent::ToolCall { .. } => {
                return log::step_began(update, &self.state).into_iter().collect();
            }
            UiAgentEvent::StepComplete { .. } => {
                return self
                    .state
                    .last_line()
                    .map(|text| Line::new(Tone::Note, text))
                    .into_iter()
                    .collect();
            }
            UiAgentEvent::ApprovalRequest { approval_id, description, .. } => {
                vec![format!("? {approval_id} needs approval: {}", one_line(description, 200))]
            }
            UiAgentEvent::CompactionStart { .. } => vec!["compacting the context…".into()],
            UiAgentEvent::ToolProgress { message, .. } if self.verbosity >= Verbosity::Detailed => {
                first_lines(message).iter().map(|line| format!("  | {line}")).collect()
            }
            &UiAgentEvent::ModelLoading { ref model, done_bytes, total_bytes } => {
                let tenth = done_bytes.saturating_mul(10).checked_div(total_bytes).unwrap_or(0);
                if self.shown_tenth.replace(tenth) == Some(tenth) {
                    return Vec::new();
                }
                let (done, total) = (HumanBytes(done_bytes), HumanBytes(total_bytes));
                vec![format!("downloading {}: {done} of {total}", one_line(model, 100))]
            }
            _ => Vec::new(),
        };
        texts.iter().map(|text| Line::of(&update.scope, Tone::Note, text)).collect()
    }

    fn print_ending(&mut self, update: &StatusUpdate) -> io::Result<()> {
        self.print_all(log::failure(update))?;
        if self.verbosity > Verbosity::Quiet {
            self.print(&log::closing(update, &self.state))?;
        }
        self.progress.flush()
    }
}

impl<W: Write + Send> DisplayBackend for PlainDisplay<W> {
    fn show(&mut self, event: &UiEvent) -> io::Result<()> {
        self.state.apply(event);
        match &event.payload {
            UiPayload::Status(update) if update.status.is_terminal() => self.print_ending(update),
            UiPayload::Status(_) | UiPayload::Context(_) => self.print_status_if_changed(),
            UiPayload::Agent(update) => self.show_agent(update),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.progress.flush()
    }

    fn step_aside(&mut self, work: &mut dyn FnMut()) {
        // If the output is broken, the next event finds that out.
        let _ = self.end_streamed_line().and_then(|()| self.flush());
        work();
    }
}
