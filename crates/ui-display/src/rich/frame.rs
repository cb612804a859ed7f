//! Lays out one frame. No live row is as wide as the terminal, so none ever wraps.

use console::Style;
use indicatif::HumanBytes;
use llm_do_ui_adapter::{RunStatus, StepStatus};

use super::{
    canvas::Size,
    view::{Activity, View},
};
use crate::{
    RunningStep,
    log::{Line, Tone},
    preview::duration,
    width::{clip, wrap},
};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const MAX_STEP_ROWS: usize = 12;
const MAX_TEXT_ROWS: usize = 12;
const MAX_REASONING_ROWS: usize = 3;
const BAR_COLUMNS: u64 = 20;

struct Row(Style, String);

pub(crate) fn paint(style: Style, text: &str, colour: bool) -> String {
    style.force_styling(colour).apply_to(text).to_string()
}

/// Whole lines for the scrollback. Routine ones are cut to fit; what went wrong is kept whole.
pub(super) fn log(lines: Vec<Line>, size: Size, colour: bool) -> String {
    let mut painted = String::new();
    for Line { tone, text } in lines {
        let fitted = || clip(&text, size.columns.saturating_sub(1));
        painted.push_str(&match tone {
            Tone::Success => {
                let fitted = fitted();
                let (step, gist) = fitted.split_at(fitted.find(" → ").unwrap_or(fitted.len()));
                paint(Style::new().green(), step, colour) + &paint(Style::new().dim(), gist, colour)
            }
            Tone::Speech => text,
            Tone::Note => paint(Style::new().dim(), &text, colour),
            Tone::Warning => paint(Style::new().yellow(), &text, colour),
            Tone::Error => paint(Style::new().red(), &text, colour),
        });
        painted.push('\n');
    }
    painted
}

/// The live area. When rows run short the status line goes last, and the reply's text first.
pub(super) fn live(view: &View, size: Size, colour: bool) -> Vec<String> {
    if view.is_quiet() || view.state.status().is_none() {
        return Vec::new();
    }
    // One row is the cursor's, and one keeps the end of the log in sight.
    let (height, width) = (size.rows.saturating_sub(2).max(1), size.columns.saturating_sub(1));
    let now_ms = view.now_ms();
    let spinner = SPINNER[(now_ms / 80 % 10) as usize];

    let mut footer = footer(view, spinner, now_ms);
    footer.drain(..footer.len().saturating_sub(height));
    let steps = steps(view, (height - footer.len()).min(MAX_STEP_ROWS), spinner, now_ms);
    let text = text(view, height - footer.len() - steps.len(), width);
    let rows = text.into_iter().chain(steps).chain(footer);
    rows.map(|Row(style, text)| paint(style, clip(&text, width).trim_end(), colour)).collect()
}

fn text(view: &View, room: usize, width: usize) -> Vec<Row> {
    let (style, most) = match view.tail.is_reasoning {
        true => (Style::new().dim().italic(), MAX_REASONING_ROWS),
        false => (Style::new(), MAX_TEXT_ROWS),
    };
    let rows = wrap(view.tail.text.trim(), width);
    let hidden = rows.len().saturating_sub(most.min(room));
    rows.into_iter().skip(hidden).map(|text| Row(style.clone(), text)).collect()
}

fn steps(view: &View, room: usize, spinner: char, now_ms: u64) -> Vec<Row> {
    let running = view.state.running_steps();
    let hidden = if running.len() > room { running.len() - room.saturating_sub(1) } else { 0 };
    let more =
        (hidden > 0 && room > 0).then(|| Row(Style::new().dim(), format!("  +{hidden} more")));
    more.into_iter()
        .chain(running.skip(hidden).map(|step| step_row(step, spinner, now_ms)))
        .collect()
}

fn step_row(step: &RunningStep, spinner: char, now_ms: u64) -> Row {
    let indent = "  ".repeat(step.depth.min(8) as usize);
    if step.awaiting_approval {
        return Row(Style::new().yellow(), format!("{indent}? {} · needs approval", step.title()));
    }
    let elapsed = duration(now_ms.saturating_sub(step.started_at_ms));
    let progress =
        if step.progress.is_empty() { String::new() } else { format!(" · {}", step.progress) };
    Row(Style::new().cyan(), format!("{indent}{spinner} {} · {elapsed}{progress}", step.title()))
}

fn footer(view: &View, spinner: char, now_ms: u64) -> Vec<Row> {
    let state = &view.state;
    let activity = view.activity.as_ref().map(|activity| match activity {
        &Activity::Downloading { ref model, done_bytes, total_bytes } => {
            let filled =
                done_bytes.saturating_mul(BAR_COLUMNS).checked_div(total_bytes).unwrap_or(0);
            let bar: String =
                (0..BAR_COLUMNS).map(|at| if at < filled { '█' } else { '░' }).collect();
            let (done, total) = (HumanBytes(done_bytes), HumanBytes(total_bytes));
            Row(Style::new().cyan(), format!("{bar} {done} / {total} · {model}"))
        }
        Activity::Replying { model, since_ms } => {
            let elapsed = duration(now_ms.saturating_sub(*since_ms));
            Row(Style::new().magenta(), format!("{spinner} {model} · {elapsed}"))
        }
        Activity::Retrying { at_ms } => {
            let left = duration(at_ms.saturating_sub(now_ms));
            Row(Style::new().yellow(), format!("{spinner} retrying in {left}"))
        }
    });
    let compaction = state
        .is_compacting()
        .then(|| Row(Style::new().blue(), format!("{spinner} compacting the context…")));
    let failed = state.last_step().is_some_and(|step| step.status == StepStatus::Error);
    let last_style = if failed { Style::new().red() } else { Style::new().dim() };
    let last = state.last_line().map(|text| Row(last_style, text));
    let waiting = state.status() == Some(RunStatus::AwaitingUi);
    let status_style = if waiting { Style::new().bold().yellow() } else { Style::new().bold() };
    let status = Row(status_style, state.status_line());
    [activity, compaction, last, Some(status)].into_iter().flatten().collect()
}
