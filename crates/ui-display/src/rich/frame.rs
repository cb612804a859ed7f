//! Lays out the live area. No row of it is as wide as the terminal, so none ever wraps.

use console::Style;
use llm_do_ui_adapter::{RunStatus, StepStatus};

use super::{canvas::Size, tree::Tree, view::View};
use crate::{RunUiState, row::Row};

const MAX_TREE_ROWS: usize = 24;
const MAX_TEXT_ROWS: usize = 16;
const LOW_CONTEXT_PERCENT: u8 = 25;
const VERY_LOW_CONTEXT_PERCENT: u8 = 10;

/// When rows run short the status line goes last, and the reply's text first.
pub(super) fn live(view: &mut View, size: Size) -> Vec<Row> {
    if view.is_quiet() || view.state.status().is_none_or(RunStatus::is_terminal) {
        return Vec::new();
    }
    // One row is the cursor's, and one keeps the end of the log in sight.
    let (height, width) = (size.rows.saturating_sub(2).max(1), size.width());
    let mut footer = footer(&view.state);
    footer.drain(..footer.len().saturating_sub(height));
    let tree = Tree::rows(view, view.now_ms(), width, (height - footer.len()).min(MAX_TREE_ROWS));
    let room = height - footer.len() - tree.len();
    let mut text =
        view.reply_rows(width, room.saturating_sub(usize::from(room > 3)).min(MAX_TEXT_ROWS));
    text.extend((!text.is_empty() && room > 3).then(Row::default));
    text.into_iter().chain(tree).chain(footer).map(|row| row.clipped(width)).collect()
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
