//! Shows a run: as appended lines ([`PlainDisplay`]), live in a terminal ([`RichDisplay`]), or as
//! the JSON protocol ([`JsonDisplay`]).
//!
//! This crate sees only [`UiEvent`]s. It knows nothing of the runtime, and cannot steer a run.
//!
//! The items that docs/library.md shows keep working in later releases. The rest of this crate may
//! change in any release.

mod answer;
mod code_log;
mod diff;
mod editor;
mod json;
mod keyboard;
mod log;
mod look;
mod markdown;
mod options;
#[doc(hidden)]
pub mod parts;
mod plain;

mod progress;
mod prompt;
mod rich;
mod row;
mod run_list;

mod summary;
mod table;
mod tally;
mod timeline;

use std::io;

pub use answer::AnswerOutput;

#[doc(hidden)]
pub use diff::patch;
#[doc(hidden)]
pub use editor::{LineEditor, TerminalMode};
pub use json::JsonDisplay;
#[doc(hidden)]
pub use keyboard::{Keyboard, Typed, tty::restore_terminal};
use llm_do_ui_adapter::UiEvent;
pub use llm_do_ui_state::clean::clean;
#[doc(hidden)]
pub use llm_do_ui_state::short_id;
use llm_do_ui_state::{
    Phase, RunUiState, RunningAgent, RunningStep, Wait,
    clean::{Cleaner, reveal},
    preview, width,
};
pub use look::Look;
pub use options::{DisplayOptions, Verbosity};
pub use plain::PlainDisplay;
#[doc(hidden)]
pub use prompt::{Answer, Prompt, Question, Reply};
#[doc(hidden)]
pub use rich::TypingLine;
pub use rich::{RichDisplay, Screen};
#[doc(hidden)]
pub use run_list::{ListedRun, RunNotes, run_list};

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

    /// Writes out everything so far, and then lets `work` use the terminal.
    fn step_aside(&mut self, work: &mut dyn FnMut()) {
        // If the output is broken, the next event finds that out.
        let _ = self.flush();
        work();
    }
}
