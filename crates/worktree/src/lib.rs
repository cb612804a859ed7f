//! The files of a working folder: which of them are ignored, what a run has changed in them, and how
//! to take that back. It runs no `git`, and never looks inside `.git`.
//!
//! This crate knows nothing of agents or events. It is a part of `llm-do-host`, and its items may
//! change in any release.

mod ignores;
mod listing;
mod pack;
mod platform;
mod record;
mod recorder;
mod snapshot;
mod undo;

pub use ignores::{Ignores, PLACEHOLDER_MODE, is_placeholder, walker};
pub use record::{FileChange, Record, Version};
pub use recorder::{Baseline, Recorder};
pub use snapshot::MAX_FILE_BYTES;
pub use undo::{Direction, Restored};
