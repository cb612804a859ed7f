//! Bounds the size of one row, which is the most that the parsers hold in memory.

use std::{
    cell::Cell,
    io::{self, Read},
};

/// The same as the limit on a single run's input.
pub(super) const MAX_ROW_BYTES: usize = 32 << 20;

pub(super) fn too_long() -> String {
    format!(
        "a row is over the limit of {} MiB; shorten it, or look for a quote that is not closed",
        MAX_ROW_BYTES >> 20
    )
}

/// Counts the bytes that have been read since the last row ended. The parsers read ahead by a few
/// kilobytes, so the count is only that exact.
#[derive(Default)]
pub(super) struct RowLimit(Cell<usize>);

impl RowLimit {
    /// Wraps `source` in a reader that fails once a row is over the limit.
    pub(super) fn guard(&self, source: impl Read) -> impl Read {
        Guarded { source, limit: self }
    }

    pub(super) fn end_row(&self) {
        self.0.set(0);
    }
}

struct Guarded<'a, R> {
    source: R,
    limit: &'a RowLimit,
}

impl<R: Read> Read for Guarded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.limit.0.update(|bytes| bytes + count);
        if self.limit.0.get() > MAX_ROW_BYTES {
            return Err(io::Error::other(too_long()));
        }
        Ok(count)
    }
}
