//! Content that is stored once, however many journals have it: attachments, and the histories that
//! clients send again with every turn.
//!
//! A blob is the file `<name>/content`. Beside it is an empty file for each of its holders, which
//! are runs and other blobs. The blob is deleted when its last holder is.

pub(crate) mod attachments;
mod folder;
pub(crate) mod histories;
mod names;

pub use self::folder::digest;
pub(crate) use self::names::BlobNames;
