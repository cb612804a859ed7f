//! Runs agents on many machines. Temporal hands tasks to workers and retries them, and an object store keeps
//! everything else: what each task is, its runs' events, and the answers to its approvals.
//!
//! A [`Sender`] sends tasks and follows them, a [`Worker`] does them, and [`ObjectLog`] is the run log of both.
//! The agent loop is not workflow code: a workflow only runs one activity, which is one run on a host.
//! docs/fleet.md says why no finished call runs twice.
//!
//! This crate is a part of the `llm-do` command, and its items may change in any release.

// The SDK's macros name `futures`, of which they use only this part.
extern crate futures_util as futures;

mod bucket;
mod client;
mod follow;
mod log;
mod remote;
mod store_error;
mod submission;
mod temporal;
mod watch;
mod worker;
mod workflow;

use std::sync::{Mutex, MutexGuard, PoisonError};

use llm_do_host::Warn;
pub use log::ObjectLog;
pub use remote::Sender;
pub use store_error::{OpenError, StoreFault};
pub use submission::Variant;
pub use temporal::TemporalError;
pub use worker::{Worker, WorkerError};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
