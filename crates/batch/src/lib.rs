//! Runs an agent over the rows of a data set. Each row is an ordinary run, with its own journal.
//!
//! `data` reads the rows, `input` turns each into an agent's input, `update` works out which are
//! due, and `output` writes the results. A [`Runner`] runs them and keeps a [`Ledger`], from which
//! interrupted work is resumed. Evals use all of these but `update` and `output`.
//!
//! This crate is a part of the `llm-do` command, and its items may change in any release.

mod arrangement;
mod batch;
mod choice;
pub mod data;
mod ended;
mod error;
mod forecast;
mod header;
mod input;
mod job;
mod ledger;
mod lines;
mod output;
mod progress;
mod prune;
mod reuse;
mod rows;
mod runner;
mod selection;
mod spool;
mod state;
mod survey;
mod template;
mod typing;
mod update;
mod watch;

pub use batch::{Batch, DryRun, Summary};
pub use choice::{Choice, MalformedRowNumbers, RowNumbers};
pub use ended::{Breaker, Ended};
pub use error::Error;
pub use forecast::{ASSUMED_REPLY_TOKENS, BYTES_PER_TOKEN, CostNote, Costs, Forecast, Sample};
pub use input::{InputShape, size_of_input};
pub use job::DetachedJob;
pub use ledger::{LEDGER, Ledger};
pub use output::RowResult;
pub use progress::{Monitor, Progress, Verdict};
pub use prune::{Abandoned, survey};
pub use reuse::Reusable;
pub use runner::{Runner, Shared, Stop};
pub use selection::{Condition, MalformedCondition, NoMatch, Picked, Picker, Selection, Share};
pub use template::Template;
pub use update::{files::Reads, planner::Plan};
pub use watch::{Item, LedgerWatch};
