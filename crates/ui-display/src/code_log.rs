//! The lines of the permanent log that scripts and workflows add: what a workflow logs, and a summary
//! of a step's calls when it ends.

use llm_do_ui_adapter::StepId;
use llm_do_ui_state::timeline::Ending;

use crate::{
    Phase, RunUiState, Verbosity,
    log::{Line, Tone},
    preview::counted,
};

const MAX_PHASE_LINES: usize = 20;

/// Whether the log says nothing of this step, and only counts it.
pub(crate) fn is_folded(state: &RunUiState, step_id: StepId, verbosity: Verbosity) -> bool {
    folds(verbosity) && state.step(step_id).is_some_and(|step| step.is_folded)
}

/// With `-v`, every call has its lines.
pub(crate) fn folds(verbosity: Verbosity) -> bool {
    verbosity < Verbosity::Detailed
}

/// What a workflow has logged with the newest event.
pub(crate) fn logged(state: &RunUiState, verbosity: Verbosity) -> impl Iterator<Item = Line> {
    let lines = state.logged.iter().filter(move |_| verbosity > Verbosity::Quiet);
    // The bar keeps a line that quotes a model from passing for one of the display's own.
    lines.map(|line| Line::new(Tone::Text, format!("│ {line}")))
}

/// What goes ahead of a step's result: the calls that were only counted, and how each phase has ended.
pub(crate) fn summary(state: &RunUiState, step_id: StepId, verbosity: Verbosity) -> Vec<Line> {
    let Some(calls) = state.step(step_id).map(|step| &step.calls) else { return Vec::new() };
    let folded = calls.folded_words().filter(|_| folds(verbosity));
    let folded = folded.map(|words| Line::new(Tone::Note, format!("… and {words}")));
    let more = calls.phases().len().saturating_sub(MAX_PHASE_LINES);
    let more = (more > 0)
        .then(|| Line::new(Tone::Note, format!("… and {}", counted(more as u64, "more phase"))));
    let phases = calls.phases().iter().take(MAX_PHASE_LINES).map(phase_line);
    folded.into_iter().chain(phases).chain(more).collect()
}

fn phase_line(Phase { title, counts, .. }: &Phase) -> Line {
    let counts = counts.stopped();
    let tone = match counts.ending() {
        Some(Ending::Fine) => Tone::Text,
        _ => Tone::Warning,
    };
    Line::new(tone, format!("phase {title}: {}", counts.words()))
}
