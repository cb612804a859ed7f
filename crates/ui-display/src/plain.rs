use std::io::{self, BufWriter, Write};

use indicatif::HumanBytes;
use llm_do_ui_adapter::{AgentUpdate, MessageId, StepFailure, UiAgentEvent, UiEvent, UiPayload};

use crate::{
    AnswerOutput, Cleaner, DisplayBackend, DisplayOptions, RunUiState, Verbosity, Wait, code_log,
    log::{self, StepResult},
    preview::{duration, first_lines, one_line},
    summary,
};

const REMINDER_MS: u64 = 30_000;
const MAX_REMINDERS: usize = 10;

/// Appends lines, with no escape bytes: fit for a file or a CI log.
pub struct PlainDisplay<W: Write> {
    progress: BufWriter<W>,
    answer: AnswerOutput,
    options: DisplayOptions,
    state: RunUiState,
    /// A result is held until the next event, which says how its step has ended.
    result: Option<StepResult>,
    shown_status: String,
    /// The tenth of the download that was reported last.
    shown_tenth: Option<u64>,
    last_tick_ms: u64,
    stream: Stream,
}

/// The text that is being streamed.
#[derive(Default)]
struct Stream {
    /// Its reply, and whether it is that reply's reasoning.
    source: Option<(MessageId, bool)>,
    /// What each of its lines begins with.
    label: String,
    cleaner: Cleaner,
    cleaned: String,
    mid_line: bool,
}

impl<W: Write> PlainDisplay<W> {
    /// A display that writes its progress lines to `progress`, through its own buffer.
    pub fn new(progress: W, answer: AnswerOutput, options: impl Into<DisplayOptions>) -> Self {
        Self {
            progress: BufWriter::new(progress),
            answer,
            options: options.into(),
            state: RunUiState::default(),
            result: None,
            shown_status: String::new(),
            shown_tenth: None,
            last_tick_ms: 0,
            stream: Stream::default(),
        }
    }

    fn is_quiet(&self) -> bool {
        self.options.verbosity == Verbosity::Quiet
    }

    fn end_streamed_line(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.stream.mid_line) { writeln!(self.progress) } else { Ok(()) }
    }

    fn print(&mut self, text: &str) -> io::Result<()> {
        self.end_streamed_line()?;
        writeln!(self.progress, "{}", self.options.look.spell(text))
    }

    fn print_status_if_changed(&mut self) -> io::Result<()> {
        let status = self.state.status_line();
        let is_folded = self.state.active_step().is_some_and(|step| {
            code_log::is_folded(&self.state, step.step_id, self.options.verbosity)
        });
        if !self.is_quiet() && !is_folded && status != self.shown_status {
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
        if self.options.verbosity < Verbosity::Streaming {
            return Ok(());
        }
        if self.stream.source.replace(source) != Some(source) {
            self.end_streamed_line()?;
            self.stream.cleaner = Cleaner::default();
            self.stream.label =
                log::label(&update.scope, &self.state) + if source.1 { "thinking: " } else { "" };
        }
        let Stream { label, cleaner, cleaned, mid_line, .. } = &mut self.stream;
        cleaned.clear();
        cleaner.push(delta, cleaned);
        for piece in cleaned.split_inclusive('\n') {
            if !std::mem::replace(mid_line, !piece.ends_with('\n')) {
                self.progress.write_all(label.as_bytes())?;
            }
            self.progress.write_all(piece.as_bytes())?;
        }
        Ok(())
    }

    fn show_agent(&mut self, update: &AgentUpdate) -> io::Result<()> {
        match &update.event {
            UiAgentEvent::TextDelta { message_id, delta } => {
                return self.stream(update, (*message_id, false), delta);
            }
            UiAgentEvent::ReasoningDelta { message_id, delta } => {
                return self.stream(update, (*message_id, true), delta);
            }
            UiAgentEvent::Final { content } => {
                self.end_streamed_line()?;
                self.progress.flush()?;
                return self.answer.write(content);
            }
            // Wait for the step's `tool_call`, which comes next and has what the status line needs.
            UiAgentEvent::StepStart { .. } => return Ok(()),
            UiAgentEvent::StepComplete { .. }
                if code_log::folds(self.options.verbosity)
                    && self.state.last_step().is_some_and(|step| step.is_folded) =>
            {
                return Ok(());
            }
            UiAgentEvent::StepComplete { reason, .. } if !self.is_quiet() => {
                self.print_result(reason.is_some_and(StepFailure::is_waiting))?;
                self.print(&self.state.last_line().unwrap_or_default())?;
            }
            _ => {}
        }
        let logged = code_log::logged(&self.state, self.options.verbosity);
        let mut texts: Vec<_> = logged.map(|line| line.text).collect();
        if !self.is_quiet() {
            self.print_unfolded_start()?;
            texts.extend(self.what_rich_shows_live(update));
        }
        texts.extend(
            log::lines(update, &self.state, self.options.verbosity)
                .into_iter()
                .map(|line| line.text),
        );
        self.result = log::result(update, &self.state, self.options.verbosity);
        for text in &texts {
            self.print(&(log::label(&update.scope, &self.state) + text))?;
        }
        self.print_status_if_changed()
    }

    /// The start of a step that the log has left out, and that has turned out to matter.
    fn print_unfolded_start(&mut self) -> io::Result<()> {
        let step_id = self.state.unfolded.filter(|_| code_log::folds(self.options.verbosity));
        match step_id.and_then(|step_id| self.state.step(step_id)) {
            Some(step) => self.print(&format!("[{}] → {}", step.agent, step.title_with_phase())),
            None => Ok(()),
        }
    }

    fn print_result(&mut self, is_waiting: bool) -> io::Result<()> {
        let Some(StepResult { label, title, gist, is_error, details, .. }) = self.result.take()
        else {
            return Ok(());
        };
        let text = if is_waiting {
            format!("⋯ {title}: {gist}")
        } else if is_error {
            format!("✗ {title}: {gist}")
        } else {
            format!("✓ {title} → {gist}")
        };
        for text in [text].into_iter().chain(details.into_iter().map(|line| line.text)) {
            self.print(&format!("{label}{text}"))?;
        }
        Ok(())
    }

    fn what_rich_shows_live(&mut self, update: &AgentUpdate) -> Vec<String> {
        match &update.event {
            UiAgentEvent::ToolCall { .. } => {
                let began = log::step_began(update, &self.state, self.options.verbosity);
                began.into_iter().map(|line| line.text).collect()
            }
            UiAgentEvent::ApprovalRequest { approval_id, description, .. } => {
                vec![format!("? {approval_id} needs approval: {}", one_line(description, 200))]
            }
            UiAgentEvent::CompactionStart { .. } => vec!["compacting the context…".into()],
            UiAgentEvent::ToolProgress { message, .. }
                if self.options.verbosity >= Verbosity::Detailed
                    && self.state.logged.is_empty() =>
            {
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
        }
    }

    /// A line for each step and each wait for a model that has lasted another 30 s since `then_ms`.
    fn reminders(&self, then_ms: u64, now_ms: u64) -> impl Iterator<Item = String> {
        let due = move |since_ms: u64| {
            let [then, now] = [then_ms, now_ms].map(|ms| ms.saturating_sub(since_ms) / REMINDER_MS);
            (now > then).then(|| duration(now * REMINDER_MS))
        };
        let steps = self.state.running_steps().filter_map(move |step| {
            let time = due(step.started_at_ms)?;
            let doing =
                if step.awaiting_approval { "still waiting for approval" } else { "still running" };
            let output = step.output.back().map(|line| format!(" · {line}")).unwrap_or_default();
            Some(format!("[{}] {doing}: {} · {time}{output}", step.agent, step.title_with_phase()))
        });
        let waits = self.state.agents().filter_map(move |agent| match agent.wait.as_ref()? {
            Wait::Reply { model, since_ms, .. } => Some(format!(
                "[{}] still running: a request to {model} · {}",
                agent.name,
                due(*since_ms)?
            )),
            _ => None,
        });
        steps.chain(waits)
    }
}

impl<W: Write + Send> DisplayBackend for PlainDisplay<W> {
    fn show(&mut self, event: &UiEvent) -> io::Result<()> {
        self.state.apply(event);
        match &event.payload {
            UiPayload::Status(update) if update.status.is_terminal() => {
                let lines = summary::lines(update, &self.state, self.options, usize::MAX);
                lines.iter().try_for_each(|line| self.print(&line.text))?;
                self.progress.flush()
            }
            UiPayload::Agent(update) => self.show_agent(update),
            _ => self.print_status_if_changed(),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.progress.flush()
    }

    fn tick(&mut self, now_ms: u64) -> io::Result<()> {
        let then_ms = std::mem::replace(&mut self.last_tick_ms, now_ms);
        let mut lines: Vec<_> =
            self.reminders(then_ms, now_ms).filter(|_| !self.is_quiet()).collect();
        if lines.len() > MAX_REMINDERS + 1 {
            let more = lines.split_off(MAX_REMINDERS).len();
            lines.push(format!("+{more} more still running"));
        }
        lines.iter().try_for_each(|line| self.print(line))?;
        self.progress.flush()
    }

    fn step_aside(&mut self, work: &mut dyn FnMut()) {
        // If the output is broken, the next event finds that out.
        let _ = self.end_streamed_line().and_then(|()| self.flush());
        work();
    }
}
