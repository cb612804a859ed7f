//! Keeps runs: one append-only file of JSON lines for each, in a [`Store`].
//!
//! This crate knows events and files, but not the runtime. It interprets only as much of a run as a
//! list shows. docs/journal.md describes the format.
//!
//! The items that docs/library.md shows keep working in later releases. The rest of this crate may
//! change in any release.

mod blobs;
mod claim;
mod decisions;
mod error;
mod format;
mod inbox;
mod index;
mod info;
mod marks;
mod notes;
mod private;
mod progress;
mod reader;
mod removal;
mod status;
mod store;
mod summary;
mod writer;

pub use blobs::digest;
pub use claim::Claim;
#[doc(hidden)]
pub use decisions::{Denial, RestoredFiles, RunDecision, RunDecisions};
pub use error::JournalError;
#[doc(hidden)]
pub use format::parse as parse_record;
pub use format::{FORMAT_VERSION, Header, Origin};
pub use inbox::SentMessage;
pub use info::{Filter, Listing, RunInfo, Successor};
#[doc(hidden)]
pub use marks::{FleetMark, Marks, ProgramMark, ResponseMark};
pub use notes::{NoteMode, Notes};
#[doc(hidden)]
pub use private::open as open_private;
pub use progress::{Progress, WaitingCall};
pub use reader::Reader;
pub use status::Status;
pub use store::Store;
#[doc(hidden)]
pub use store::is_plain;
#[doc(hidden)]
pub use writer::{SyncHandle, Writer, stores_blobs};
