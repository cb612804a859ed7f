//! What plain and rich say when a run has ended.

use llm_do_ui_adapter::{ErrorCode, RunStatus, StatusUpdate, TokenUsage};

use crate::{
    DisplayOptions, Look, RunUiState, Verbosity, clean,
    log::{Line, Tone},
    preview::{counted, duration, usage_words},
    short_id,
};

/// The flag with which a rerun makes a failed call again.
pub(crate) const REPEAT_EFFECTS: &str = "--repeat-effects";

/// Why it failed, whole; what each agent used; what was reused; how to go on; and the last status line, with the totals.
pub(crate) fn lines(
    update: &StatusUpdate,
    state: &RunUiState,
    options: DisplayOptions,
    columns: usize,
) -> Vec<Line> {
    let mut lines = Vec::new();
    if let Some(error) = &update.error {
        let message = clean(&error.message);
        lines.push(if update.is_waiting {
            Line::new(Tone::Warning, format!("waiting: {message}"))
        } else {
            Line::new(Tone::Error, format!("error: {message}"))
        });
    }
    if options.verbosity == Verbosity::Quiet {
        return lines;
    }
    if !options.is_turn && state.tally.has_several_agents() {
        let table = crate::tally::to_text(&state.tally, columns, Look::PLAIN);
        lines.extend(table.lines().map(|text| Line::new(Tone::Note, text)));
    }
    lines.extend(reuse_lines(state).into_iter().map(|text| Line::new(Tone::Note, text)));
    if !options.is_turn {
        let resume = resume_command(update, state).filter(|_| options.offers_resume);
        lines.extend(resume.map(|command| Line::new(Tone::Advice, format!("to go on: {command}"))));
    }
    if let Some(words) = task_usage(update, state).as_ref().and_then(usage_words) {
        lines.push(Line::new(Tone::Note, format!("whole task, with the runs before: {words}")));
    }
    let parts = [
        Some(state.status_line()),
        update.duration_ms.map(duration),
        Some(state.tally.steps()).filter(|&steps| steps > 0).map(|steps| counted(steps, "step")),
        update.usage.as_ref().and_then(usage_words),
    ];
    let tone = match update.status {
        _ if update.is_waiting => Tone::Warning,
        RunStatus::Error => Tone::Error,
        RunStatus::Cancelled => Tone::Warning,
        _ => Tone::Note,
    };
    lines.push(Line::new(tone, parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")));
    lines
}

fn reuse_lines(state: &RunUiState) -> Vec<String> {
    let mut lines = state.reuse.summary(REPEAT_EFFECTS);
    if let (unnamed @ 1.., Some(run)) = (state.reuse.unnamed_reasons(), state.run_id()) {
        let (reasons, run) = (counted(unnamed as u64, "more reason"), short_id(run));
        lines.push(format!("not reused for {reasons}; `llm-do runs show {run} --all` gives all"));
    }
    lines
}

/// What this run and the runs that it resumes have used together; `None` if it resumes none.
fn task_usage(update: &StatusUpdate, state: &RunUiState) -> Option<TokenUsage> {
    let (mut sum, own) = (state.earlier_usage?, update.usage?);
    sum.input_tokens = sum.input_tokens.saturating_add(own.input_tokens);
    sum.output_tokens = sum.output_tokens.saturating_add(own.output_tokens);
    // A run that made no request has no price, and leaves the sum as it is.
    if own != TokenUsage::default() {
        sum.cost_usd = sum.cost_usd.zip(own.cost_usd).map(|(earlier, own)| earlier + own);
    }
    Some(sum)
}

/// `None` where resuming would do no more than running again, or would fail the same way.
fn resume_command(update: &StatusUpdate, state: &RunUiState) -> Option<String> {
    let run = short_id(state.run_id()?);
    let command = format!("llm-do resume {run}");
    let has_begun = state.tally.rows().len() > 1;
    match (update.status, &update.error) {
        (RunStatus::Cancelled, _) if has_begun => Some(command),
        (_, Some(error)) if error.needs_answer => Some(format!("llm-do runs approve {run}")),
        (_, Some(error)) => match (error.code, &error.flags) {
            (_, Some(flags)) => Some(format!("{command} {}", clean(flags))),
            (ErrorCode::Limit, _) => Some(command),
            (ErrorCode::ModelError | ErrorCode::ToolsetError, _) if state.tally.steps() > 0 => {
                Some(command)
            }
            _ => None,
        },
        _ => None,
    }
}
