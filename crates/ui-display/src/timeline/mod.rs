//! A run's timeline, as [`terminal`] text and as an [`html`] page.

mod html;
mod terminal;

use llm_do_ui_adapter::UiEvent;
use llm_do_ui_state::timeline::{self, Ending, Kind, Span};

/// Where a run's time and money went. Give it the events of any earlier runs that the run resumes
/// or continues, and then the run's own. The time between runs is left out.
#[derive(Default)]
pub struct Timeline(timeline::Timeline);

impl Timeline {
    /// Takes the next event.
    pub fn push(&mut self, event: &UiEvent) {
        self.0.push(event);
    }

    /// Says that the newest run's calls have been answered or cancelled since it stopped.
    pub fn stop_waiting(&mut self) {
        self.0.stop_waiting();
    }
}
