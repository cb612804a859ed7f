//! A worker: it takes tasks from Temporal's queue, and runs them on hosts of its own.

mod activity;
mod attempt;
mod error;
mod health;
pub(crate) mod presence;
mod serve;
mod shared;

pub use self::{error::WorkerError, serve::Worker};
