//! How much of a working folder is copied. What is not copied cannot be restored, so the sandbox
//! keeps it read-only.

/// A larger file is never copied.
pub const MAX_FILE_BYTES: u64 = 64 << 20;
/// A larger file counts as data, as an ignored one does.
const MAX_SOURCE_FILE_BYTES: u64 = 10 << 20;
const MAX_SOURCE_BYTES: u64 = 512 << 20;
const MAX_DATA_BYTES: u64 = 128 << 20;
/// A folder with more files that are not ignored is not followed at all.
pub(crate) const MAX_SOURCE_ENTRIES: usize = 200_000;
const MAX_IGNORED_ENTRIES: usize = 20_000;

/// How much has been taken of each limit.
#[derive(Default)]
pub(crate) struct Budget {
    source_bytes: u64,
    data_bytes: u64,
    pub(crate) source_entries: usize,
    pub(crate) ignored_entries: usize,
    /// The limits double after the first look at the folder. Old data may have used them up, and a
    /// small file that a test then writes must still be copied.
    pub(crate) is_doubled: bool,
}

impl Budget {
    fn bytes_of(&mut self, size: u64, is_ignored: bool) -> (&mut u64, u64) {
        if is_ignored || size > MAX_SOURCE_FILE_BYTES {
            (&mut self.data_bytes, MAX_DATA_BYTES)
        } else {
            (&mut self.source_bytes, MAX_SOURCE_BYTES)
        }
    }

    /// Counts a file's copy, if there is room for it.
    pub(crate) fn try_take(&mut self, size: u64, is_ignored: bool) -> bool {
        let factor = 1 + u64::from(self.is_doubled);
        let (taken, limit) = self.bytes_of(size, is_ignored);
        let fits = size <= MAX_FILE_BYTES && *taken + size <= limit * factor;
        if fits {
            *taken += size;
        }
        fits
    }

    pub(crate) fn give_back(&mut self, size: u64, is_ignored: bool) {
        let (taken, _) = self.bytes_of(size, is_ignored);
        *taken = taken.saturating_sub(size);
    }

    pub(crate) fn entries_of(&mut self, is_ignored: bool) -> &mut usize {
        if is_ignored { &mut self.ignored_entries } else { &mut self.source_entries }
    }

    /// How many more ignored files may be followed.
    pub(crate) fn room_for_ignored(&self) -> usize {
        let limit = MAX_IGNORED_ENTRIES * (1 + usize::from(self.is_doubled));
        limit.saturating_sub(self.ignored_entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_cannot_use_up_the_room_for_source_files() {
        let mut budget = Budget::default();
        assert!(!budget.try_take(MAX_FILE_BYTES + 1, false));
        assert!(budget.try_take(MAX_FILE_BYTES, false) && budget.try_take(MAX_FILE_BYTES, true));
        assert!(!budget.try_take(1, true));
        assert!(budget.try_take(MAX_SOURCE_FILE_BYTES, false));
        budget.is_doubled = true;
        assert!(budget.try_take(1, true));
    }
}
