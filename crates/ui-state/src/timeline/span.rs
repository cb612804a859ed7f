//! One bar of the waterfall.

use llm_do_ui_adapter::{FileInfo, StepFailure, StepOrRequest, TokenUsage};
use serde_json::Value;

use crate::{clean, code::Counts, preview::one_line};

/// How much is kept of each argument list, result and text. The journal has the rest.
const DETAIL_BYTES: usize = 100_000;
const OUTCOME_COLUMNS: usize = 300;

/// What a span's time went to.
#[derive(Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Kind {
    Run,
    Agent,
    Model,
    Tool,
    Approval,
    Retry,
    Compaction,
    /// What the user said during the run.
    Message,
    /// The steps to which a workflow has given the same phase.
    Phase,
    /// A line of a workflow's log.
    Log,
}

impl Kind {
    /// One word, in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Agent => "agent",
            Self::Model => "model",
            Self::Tool => "tool",
            Self::Approval => "approval",
            Self::Retry => "retry",
            Self::Compaction => "compaction",
            Self::Message => "message",
            Self::Phase => "phase",
            Self::Log => "log",
        }
    }
}

/// How a span has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Ending {
    Fine,
    Failed,
    /// The run has stopped until a call is answered.
    Waiting,
    /// The run stopped, or is still going. For a message: the model has not been sent it.
    Unfinished,
}

impl Ending {
    pub(crate) fn of_step(reason: Option<StepFailure>, has_failed_command: bool) -> Self {
        match reason {
            None if has_failed_command => Self::Failed,
            None => Self::Fine,
            Some(reason) if reason.is_waiting() => Self::Waiting,
            Some(reason) if reason.leaves_unfinished() => Self::Unfinished,
            Some(_) => Self::Failed,
        }
    }
}

/// A stretch of a run's time, with what happened in it.
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it")]
pub struct Span {
    pub kind: Kind,
    /// Clean, and on one line.
    pub label: String,
    /// A call's or a request's id in its run.
    pub id: Option<StepOrRequest>,
    /// In a rerun: `reused` for a reply, and `recorded` or `given` for a call that was not executed.
    pub reuse: Option<&'static str>,
    pub start_ms: u64,
    pub end_ms: Option<u64>,
    pub ending: Ending,
    /// How a command or a request has failed, or who has answered a question. Clean, and on one line.
    pub outcome: Option<String>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    /// Its children are the calls of a script or of other code.
    pub has_calls: bool,
    /// For a phase: how its steps stand.
    pub counts: Option<Counts>,
    /// What it has used so far, with all the spans under it.
    pub usage: Option<TokenUsage>,
    /// Clean text under headings.
    pub details: Vec<(&'static str, String)>,
    /// Each with its place among all the files in its run's events, from 0.
    pub files: Vec<(usize, FileInfo)>,
    /// How much a tool has done, and how much there is to do.
    pub progress: Option<(f64, f64)>,
    /// A reply's text so far, until it is whole and among the details. This text and the next two
    /// come in pieces that may split a control sequence, so whoever shows them cleans them.
    pub draft: String,
    pub reasoning: String,
    /// The end of what a tool wrote while it ran.
    pub output: String,
}

pub(super) fn keep_start(text: &mut String, piece: &str) {
    let room = DETAIL_BYTES.saturating_sub(text.len());
    *text += &piece[..piece.floor_char_boundary(room)];
}

impl Span {
    pub(super) fn new(kind: Kind, label: String, parent: Option<usize>, start_ms: u64) -> Self {
        Self {
            kind,
            label,
            id: None,
            reuse: None,
            start_ms,
            end_ms: None,
            ending: Ending::Unfinished,
            outcome: None,
            parent,
            children: Vec::new(),
            has_calls: false,
            counts: None,
            usage: None,
            details: Vec::new(),
            files: Vec::new(),
            progress: None,
            draft: String::new(),
            reasoning: String::new(),
            output: String::new(),
        }
    }

    /// How long it took, or has taken by `now_ms`.
    pub fn duration_ms(&self, now_ms: u64) -> u64 {
        self.end_ms.unwrap_or(now_ms).min(now_ms).saturating_sub(self.start_ms)
    }

    /// The details under this heading.
    pub fn texts(&self, heading: &str) -> impl Iterator<Item = &str> {
        self.details.iter().filter(move |(own, _)| *own == heading).map(|(_, text)| text.as_str())
    }

    pub(super) fn add_usage(&mut self, more: &TokenUsage) {
        match &mut self.usage {
            Some(sum) => crate::tally::add_usage(sum, more),
            None => self.usage = Some(*more),
        }
    }

    pub(super) fn add_text(&mut self, heading: &'static str, text: &str) {
        let kept = text.floor_char_boundary(DETAIL_BYTES);
        let mut shown = clean(&text[..kept]);
        if kept < text.len() {
            shown += &format!("\n… and {} more bytes", text.len() - kept);
        }
        self.details.push((heading, shown));
    }

    pub(super) fn set_outcome(&mut self, heading: &'static str, text: &str) {
        self.outcome = Some(one_line(text, OUTCOME_COLUMNS));
        self.add_text(heading, text);
    }

    pub(super) fn add_json(&mut self, heading: &'static str, value: &Value) {
        match value {
            Value::String(text) => self.add_text(heading, text),
            _ => self.add_text(heading, &format!("{value:#}")),
        }
    }

    pub(super) fn add_output(&mut self, message: &str) {
        self.output += message;
        if !message.ends_with('\n') {
            self.output.push('\n');
        }
        // Cutting only at twice the size keeps the cost of a piece constant.
        if self.output.len() > 2 * DETAIL_BYTES {
            let cut = self.output.ceil_char_boundary(self.output.len() - DETAIL_BYTES);
            self.output.replace_range(..cut, "…");
        }
    }
}
