//! The built-in [`Tool`](llm_do_runtime::Tool)s. This crate knows nothing of projects, models or
//! displays: it is handed folders and settings.

mod attachments;
mod blocking;
mod filesystem;
mod root;
mod search;
pub mod text;

pub use attachments::{FileAttachments, MAX_ATTACHMENT_BYTES, attachment_from_bytes};
pub use filesystem::{FileTools, filesystem};
pub use search::file_search;
