//! The files of a working folder: which of them are ignored, how their text is encoded, what a run has
//! changed in them, and how to take that back. It runs no `git`, and never looks inside `.git`.
//!
//! A `tracker` keeps a copy of the folder's files, and finds what changes. A `recorder` decides
//! which changes are its run's, and writes them to a `draft`. When the run ends, or after a crash
//! (`recovery`), that is `compact`ed into the `record` that an `undo` reads.
//!
//! This crate knows nothing of agents or events. It is a part of `llm-do-host`, and its items may
//! change in any release.

mod baseline;
mod compact;
mod copies;
mod database;
mod draft;
mod entry;
mod format;
mod ignores;
mod limits;
mod neighbours;
mod pack;
mod patch;
mod platform;
mod rebuilt;
mod record;
mod recorder;
mod recovery;
mod stamp;
pub mod text;
mod touched;
mod tracker;
mod uncopied;
mod undo;
mod version;
mod watcher;
mod windows;
mod writing;

pub use baseline::{Baseline, sweep};
pub use database::database_of;
pub use ignores::{Ignores, PLACEHOLDER_MODE, is_placeholder, repository_of, walker};
pub use limits::MAX_FILE_BYTES;
pub use patch::{Patch, PatchPart, quoted_path};
pub use rebuilt::is_rebuilt;
pub use record::{FileChange, Record};
pub use recorder::{Recorder, Trace};
pub use recovery::recover;
pub use stamp::Stamp;
pub use touched::Touched;
pub use undo::{Direction, Extent, Restored};
pub use version::Version;
pub use writing::{FolderLock, overwrite};
