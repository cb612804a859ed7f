//! Folds a run's [`UiEvent`](llm_do_ui_adapter::UiEvent)s into what a display shows: what is running now
//! ([`RunUiState`]), what has happened ([`timeline`]) and what it cost ([`Tally`]). The terminal's
//! displays and the web display share it, so they tell the same story. It draws nothing.
//!
//! It is a part of the displays, and its items may change in any release.

pub mod clean;
pub mod code;
pub mod diff;
pub mod html;
pub mod preview;
pub mod reuse;
mod state;
mod tally;
pub mod timeline;
pub mod width;

pub use clean::clean;
pub use state::{Calls, LastStep, Phase, RunUiState, RunningAgent, RunningStep, Wait};
pub use tally::Tally;

/// As much of an id as a person needs.
pub fn short_id(run_id: &llm_do_ui_adapter::RunId) -> String {
    const SHORT_ID_CHARS: usize = 8;
    preview::one_line(run_id.as_str(), usize::MAX).chars().take(SHORT_ID_CHARS).collect()
}
