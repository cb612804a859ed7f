//! Runs an agent over the rows of a data set. Each row is an ordinary run, with its own journal.
//!
//! `data` reads the rows, `input` turns each into an agent's input, and `output` writes the
//! results. A [`Runner`] runs them and keeps a [`Ledger`], from which interrupted work is resumed.
//! Evals use all of these but `output`.
//!
//! This crate is a part of the `llm-do` command, and its items may change in any release.

mod batch;
pub mod data;
mod ended;
mod error;
mod input;
mod job;
mod ledger;
mod lines;
mod output;
mod progress;
mod prune;
mod runner;
mod spool;
mod template;
mod typing;
mod watch;

pub use batch::{Batch, Summary};
pub use ended::{Breaker, Ended};
pub use error::Error;
pub use input::InputShape;
pub use job::DetachedJob;
pub use ledger::{LEDGER, Ledger};
pub use output::RowResult;
pub use progress::{Monitor, Progress, Verdict};
pub use prune::{Abandoned, survey};
pub use runner::{Runner, Shared, Stop};
pub use template::Template;
pub use watch::{Item, LedgerWatch};
