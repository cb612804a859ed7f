//! Shows a run: as appended lines ([`PlainDisplay`]), live in a terminal ([`RichDisplay`]), or as
//! the JSON protocol ([`JsonDisplay`]).
//!
//! This crate sees only [`UiEvent`]s. It knows nothing of the runtime, and cannot steer a run.

mod answer;
mod clean;
mod editor;
mod json;
mod log;
mod look;
mod markdown;
mod options;
mod plain;
mod preview;
mod prompt;
mod rich;
mod row;
mod run_list;
mod state;
mod summary;
mod table;
mod tally;
mod timeline;
mod width;

use std::io;

pub use answer::AnswerOutput;
pub use clean::clean;
#[doc(hidden)]
pub use editor::{LineEditor, TerminalMode};
pub use json::JsonDisplay;
use llm_do_ui_adapter::UiEvent;
pub use look::Look;
pub use options::{DisplayOptions, Verbosity};
pub use plain::PlainDisplay;
#[doc(hidden)]
pub use prompt::{Answer, Prompt, Question};
pub use rich::{RichDisplay, Screen};
#[doc(hidden)]
pub use run_list::{ListedRun, RunNotes, annotated_run_list, run_list, short_id};
pub use state::{LastStep, RunUiState, RunningStep};
#[doc(hidden)]
pub use tally::Tally;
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

    /// Tells the time, in Unix milliseconds, so that a display can say that a long step is still running.
    ///
    /// # Errors
    ///
    /// The output could not be written.
    fn tick(&mut self, now_ms: u64) -> io::Result<()> {
        let _ = now_ms;
        Ok(())
    }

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
