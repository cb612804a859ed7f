//! Tells that a file has changed without reading it.

use std::{
    fs::Metadata,
    time::{SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

use crate::platform;

/// Metadata that changes when a file does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub(crate) size: u64,
    pub(crate) inode: u64,
    /// The inode's change time, in Unix nanoseconds.
    pub(crate) changed_at: u64,
}

impl Stamp {
    /// The stamp of the file that has this metadata.
    pub fn of(metadata: &Metadata) -> Self {
        let changed_at = nanoseconds(platform::changed_at(metadata));
        Self { size: metadata.len(), inode: platform::inode(metadata), changed_at }
    }
}

pub(crate) fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}
