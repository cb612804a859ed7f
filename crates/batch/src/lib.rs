//! Runs an agent over the rows of a data set. Each row is an ordinary run, with its own journal.
//!
//! `data` reads the rows, `input` turns each into an agent's input, and `output` writes the
//! results. A [`Runner`] runs them and keeps a [`Ledger`], from which interrupted work is resumed.
//! Evals use all of these but `output`.
//!
//! This crate is a part of the `llm-do` command, and its items may change in any release.

mod batch;
pub mod data;
mod input;
mod ledger;
mod lines;
mod output;
mod progress;
mod runner;
mod spool;
mod template;
mod typing;
mod watch;

pub use batch::{Batch, LEDGER, Summary, prune};
pub use input::InputShape;
pub use ledger::Ledger;
pub use output::RowResult;
pub use progress::{Monitor, Progress, Verdict};
pub use runner::{Breaker, Earlier, Ended, Runner, Stop};
pub use template::Template;
pub use watch::{Item, LedgerWatch};

/// Why a batch or an eval cannot begin, or cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Something that the user gave is wrong.
    #[error("{0}")]
    Usage(String),
    /// A file, or the store of runs, has failed.
    #[error("{0}")]
    Storage(String),
}

impl Error {
    /// For an error in doing `what` to `path`.
    pub fn cannot(what: &str, path: &std::path::Path) -> impl Fn(std::io::Error) -> Self {
        move |error| Self::Storage(format!("cannot {what} {}: {error}", path.display()))
    }
}

impl From<llm_do_host::HostError> for Error {
    fn from(error: llm_do_host::HostError) -> Self {
        Self::Storage(error.to_string())
    }
}
