//! The lines that stay, which plain and rich share.

use llm_do_ui_adapter::{AgentScope, AgentUpdate, StatusUpdate, UiAgentEvent};

use crate::{
    RunUiState, Verbosity, clean,
    preview::{detail, duration, gist, one_line, usage_words},
};

const GIST_COLUMNS: usize = 100;
/// An error is what a person came to read, so it gets more room.
const ERROR_COLUMNS: usize = 500;
const NAME_COLUMNS: usize = 64;

/// What a line is, from which rich takes its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tone {
    Success,
    /// The model's own words.
    Speech,
    Note,
    Warning,
    Error,
}

/// One clean line.
pub(crate) struct Line {
    pub(crate) tone: Tone,
    pub(crate) text: String,
}

impl Line {
    pub(crate) fn new(tone: Tone, text: impl Into<String>) -> Self {
        Self { tone, text: text.into() }
    }

    /// A line that says whose it is, unless that is the entry agent.
    pub(crate) fn of(scope: &AgentScope, tone: Tone, text: &str) -> Self {
        match scope.depth {
            0 => Self::new(tone, text),
            _ => Self::new(tone, format!("[{}] {text}", one_line(&scope.agent, NAME_COLUMNS))),
        }
    }
}

/// The line that says that a step began.
pub(crate) fn step_began(update: &AgentUpdate, state: &RunUiState) -> Option<Line> {
    let UiAgentEvent::ToolCall { step_id, tool, .. } = &update.event else { return None };
    let title =
        state.step(*step_id).map_or_else(|| one_line(tool, NAME_COLUMNS), |step| step.title());
    Some(Line::of(&update.scope, Tone::Note, &format!("→ {title}")))
}

/// The lines for an event that `state` has already taken.
pub(crate) fn lines(update: &AgentUpdate, state: &RunUiState, verbosity: Verbosity) -> Vec<Line> {
    let line = |tone, text: &str| Line::of(&update.scope, tone, text);
    let details = |value| {
        let lines = if verbosity >= Verbosity::Detailed { detail(value) } else { Vec::new() };
        lines.into_iter().map(|text| Line::new(Tone::Note, format!("    {text}")))
    };
    match &update.event {
        UiAgentEvent::Warning { message } => {
            vec![line(Tone::Warning, &format!("warning: {}", one_line(message, ERROR_COLUMNS)))]
        }
        _ if verbosity == Verbosity::Quiet => Vec::new(),
        UiAgentEvent::ToolCall { args, .. } => details(args).collect(),
        UiAgentEvent::ToolResult { step_id, tool, result, is_error, .. } => {
            let step = state.step(*step_id);
            let title = step.map_or_else(|| one_line(tool, NAME_COLUMNS), |step| step.title());
            let first = if *is_error {
                line(Tone::Error, &format!("✗ {title}: {}", gist(result, ERROR_COLUMNS)))
            } else {
                line(Tone::Success, &format!("✓ {title} → {}", gist(result, GIST_COLUMNS)))
            };
            [first].into_iter().chain(details(result)).collect()
        }
        UiAgentEvent::Retry { attempt, delay_ms, reason, .. } => {
            let (delay, reason) = (duration(*delay_ms), one_line(reason, ERROR_COLUMNS));
            vec![line(Tone::Warning, &format!("retry {attempt} in {delay}: {reason}"))]
        }
        UiAgentEvent::CompactionComplete { compacted: true, .. } => {
            vec![line(Tone::Note, "compacted the context")]
        }
        UiAgentEvent::CompactionComplete { compacted: false, .. } => {
            vec![line(Tone::Warning, "could not compact the context")]
        }
        UiAgentEvent::Usage { model, usage, duration_ms } if verbosity >= Verbosity::Detailed => {
            let (model, time) = (one_line(model, NAME_COLUMNS), duration(*duration_ms));
            let (read, written) = (usage.input_tokens, usage.output_tokens);
            vec![line(Tone::Note, &format!("{model} · {read} in · {written} out · {time}"))]
        }
        _ => Vec::new(),
    }
}

/// Why the run failed, whole, if it did.
pub(crate) fn failure(update: &StatusUpdate) -> Option<Line> {
    let error = update.error.as_ref()?;
    Some(Line::new(Tone::Error, format!("error: {}", clean(&error.message))))
}

/// The last status line, with the run's totals.
pub(crate) fn closing(update: &StatusUpdate, state: &RunUiState) -> String {
    let used = update.usage.as_ref().and_then(usage_words);
    let parts = [Some(state.status_line()), update.duration_ms.map(duration), used];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}
