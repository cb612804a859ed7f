//! Keeps runs: one append-only file of JSON lines for each, in a [`Store`].
//!
//! This crate knows events and files. It knows nothing of the runtime, and does not interpret a
//! run: whoever reads the events back does that. docs/journal.md describes the format.

mod attachments;
mod claim;
mod error;
mod format;
mod private;
mod reader;
mod removal;
mod store;
mod summary;
mod writer;

pub use attachments::digest;
pub use claim::Claim;
pub use error::JournalError;
pub use format::{FORMAT_VERSION, Header, Origin};
pub use reader::Reader;
pub use store::Store;
pub use summary::{Status, Summary};
pub use writer::{SyncHandle, Writer};
