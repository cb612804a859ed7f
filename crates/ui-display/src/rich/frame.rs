//! Lays out the live area. No row of it is as wide as the terminal, so none ever wraps.

use console::Style;
use llm_do_ui_adapter::{RunStatus, StepStatus};

use super::{canvas::Size, tree::Tree, view::View};
use crate::{
    RunUiState,
    preview::{duration, one_line},
    row::Row,
    width::clip_start,
};

const MAX_TREE_ROWS: usize = 24;
const MAX_TEXT_ROWS: usize = 16;
const MAX_BACKGROUND_ROWS: usize = 4;
const LOW_CONTEXT_PERCENT: u8 = 25;
const VERY_LOW_CONTEXT_PERCENT: u8 = 10;

/// Lays out the rows. If they do not fit, the reply's text is dropped first and the status line
/// last.
pub(super) fn live(view: &mut View, size: Size) -> Vec<Row> {
    if view.is_quiet() || view.state.status().is_none_or(RunStatus::is_terminal) {
        return Vec::new();
    }
    // One row is the cursor's, and one keeps the end of the log in sight.
    let (height, width) = (size.rows.saturating_sub(2).max(1), size.width());
    let mut footer = [background(view, width), footer(&view.state), steering(view, width)].concat();
    footer.drain(..footer.len().saturating_sub(height));
    let tree = Tree::rows(view, view.now_ms(), width, (height - footer.len()).min(MAX_TREE_ROWS));
    let room = height - footer.len() - tree.len();
    let mut text =
        view.reply_rows(width, room.saturating_sub(usize::from(room > 3)).min(MAX_TEXT_ROWS));
    text.extend((!text.is_empty() && room > 3).then(Row::default));
    text.into_iter().chain(tree).chain(footer).map(|row| row.clipped(width)).collect()
}

fn background(view: &View, width: usize) -> Vec<Row> {
    let commands = &view.state.background;
    let rows = commands.values().take(MAX_BACKGROUND_ROWS).map(|running| {
        let seconds = view.now_ms().saturating_sub(running.started_at_ms) / 1000;
        let time = duration(seconds.max(1) * 1000).replace(".0s", "s");
        let output = Some(one_line(&running.last_line, width)).filter(|line| !line.is_empty());
        Row::new(Style::new().cyan(), format!("& job {} ", running.job))
            .and(Style::new(), one_line(&running.command, width / 2))
            .and(
                Style::new().dim(),
                format!(" · {time}{}", output.map(|line| format!(" · {line}")).unwrap_or_default()),
            )
    });
    let more = commands.len().saturating_sub(MAX_BACKGROUND_ROWS);
    rows.chain((more > 0).then(|| Row::new(Style::new().dim(), format!("& +{more} more"))))
        .collect()
}

/// The messages that wait for the model, and the one that is being typed.
fn steering(view: &View, width: usize) -> Vec<Row> {
    let ((line, choices), dim) = (&view.typing, Style::new().dim());
    let waiting = match view.state.waiting_messages {
        0 => None,
        1 => Some("your message waits for the model's next request".into()),
        count => Some(format!("{count} messages wait for the model's next request")),
    };
    let typed = (!line.is_empty()).then(|| {
        let end = &line[line.ceil_char_boundary(line.len().saturating_sub(8 * width))..];
        let end = clip_start(&end.replace(['\n', '\t'], " "), width.saturating_sub(3));
        Row::new(Style::new().bold(), "> ").and(Style::new(), end).and(dim.clone(), "▎")
    });
    let choices = (!choices.is_empty()).then(|| Row::new(dim.clone(), one_line(choices, width)));
    waiting
        .map(|words: String| Row::new(dim, words))
        .into_iter()
        .chain(typed)
        .chain(choices)
        .collect()
}

fn footer(state: &RunUiState) -> Vec<Row> {
    let failed = state.last_step().is_some_and(|step| step.status == StepStatus::Error);
    let last = state
        .last_line()
        .map(|text| Row::new(if failed { Style::new().red() } else { Style::new().dim() }, text));

    let waiting = state.status() == Some(RunStatus::AwaitingUi);
    let style = if waiting { Style::new().bold().yellow() } else { Style::new().bold() };
    let line = state.status_line();
    let (context_at, context_style) = match state.context_left_percent() {
        Some(..=VERY_LOW_CONTEXT_PERCENT) => (line.rfind("ctx="), style.clone().red()),
        Some(..=LOW_CONTEXT_PERCENT) => (line.rfind("ctx="), style.clone().yellow()),
        _ => (None, style.clone()),
    };
    let (status, context) = line.split_at(context_at.unwrap_or(line.len()));
    last.into_iter().chain([Row::new(style, status).and(context_style, context)]).collect()
}
