//! What each agent has used, as a table for a terminal.

use llm_do_ui_adapter::UiEvent;

use crate::{Look, table::table};

/// Calls, steps, tokens and cost by agent, over one run or several.
#[derive(Clone, Debug, Default)]
pub struct Tally(llm_do_ui_state::Tally);

impl Tally {
    /// Takes the next event.
    pub fn apply(&mut self, event: &UiEvent) {
        self.0.apply(event);
    }

    /// A table, with a row for the sum if there is more than one agent. It drops columns to fit.
    pub fn to_text(&self, columns: usize, look: Look) -> String {
        to_text(&self.0, columns, look)
    }
}

pub(crate) fn to_text(tally: &llm_do_ui_state::Tally, columns: usize, look: Look) -> String {
    let mut rows = tally.rows();
    for spare in [3, 1, 1] {
        if table(&rows, 1, Look::PLAIN).lines().any(|line| line.chars().count() >= columns) {
            for row in rows.iter_mut() {
                drop(row.remove(spare));
            }
        }
    }
    table(&rows, 1, look)
}
