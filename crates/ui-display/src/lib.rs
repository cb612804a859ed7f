//! Shows a run: as appended lines ([`PlainDisplay`]), live in a terminal ([`RichDisplay`]), or as
//! the JSON protocol ([`JsonDisplay`]).
//!
//! This crate sees only [`UiEvent`]s. It knows nothing of the runtime, and cannot steer a run.

mod answer;
mod clean;
mod json;
mod log;
mod look;
mod plain;
mod preview;
mod prompt;
mod rich;
mod run_list;
mod state;
mod table;
mod timeline;
mod width;

use std::io;

pub use answer::AnswerOutput;
pub use clean::clean;
pub use json::JsonDisplay;
use llm_do_ui_adapter::UiEvent;
pub use look::Look;
pub use plain::PlainDisplay;
pub use prompt::{Answer, Prompt, Question};
pub use rich::{RichDisplay, Screen};
pub use run_list::{ListedRun, run_list, short_id};
pub use state::{LastStep, RunUiState, RunningStep};
pub use timeline::Timeline;

/// A way to show a run.
pub trait DisplayBackend: Send {
    /// Takes the next event. It may keep what it has to write until [`flush`](Self::flush), but
    /// after a terminal status everything has been written.
    ///
    /// # Errors
    ///
    /// The output could not be written.
    fn show(&mut self, event: &UiEvent) -> io::Result<()>;

    /// Called when no event is waiting.
    ///
    /// # Errors
    ///
    /// The output could not be written.
    fn flush(&mut self) -> io::Result<()>;

    /// Writes out everything, for a stream of events that ends without a terminal status.
    ///
    /// # Errors
    ///
    /// The output could not be written.
    fn close(&mut self) -> io::Result<()> {
        self.flush()
    }

    /// Leaves the terminal to `work`, with all that has been shown so far written out.
    fn step_aside(&mut self, work: &mut dyn FnMut()) {
        // If the output is broken, the next event finds that out.
        let _ = self.flush();
        work();
    }
}

/// How much plain and rich tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verbosity {
    /// The answer, warnings and errors.
    Quiet,
    /// Also a line or two for each step.
    #[default]
    Normal,
    /// Also arguments and results.
    Detailed,
    /// Also, in plain, the model's text as it is written.
    Streaming,
}
