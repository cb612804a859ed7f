//! The contents of many files, one after another in a single file.

use std::{
    fs::File,
    io,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
};

use serde::{Deserialize, Serialize};

use crate::{MAX_FILE_BYTES, platform};

pub(crate) const CHUNK_BYTES: usize = 128 << 10;

/// Where one content is in a pack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Span {
    pub(crate) offset: u64,
    pub(crate) length: u64,
}

pub(crate) struct Pack {
    file: File,
    end: AtomicU64,
    /// Something on disk still points into it, so no part may be freed.
    is_pinned: AtomicBool,
}

impl Pack {
    /// `file` is empty, or is only to be read.
    pub(crate) fn new(file: File) -> Self {
        Self { file, end: AtomicU64::new(0), is_pinned: AtomicBool::new(false) }
    }

    /// Sets `length` bytes aside, and returns their offset.
    pub(crate) fn reserve(&self, length: u64) -> u64 {
        self.end.fetch_add(length, Ordering::Relaxed)
    }

    pub(crate) fn reserved(&self) -> u64 {
        self.end.load(Ordering::Relaxed)
    }

    pub(crate) fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        platform::write_at(&self.file, offset, bytes)
    }

    pub(crate) fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        platform::read_at(&self.file, offset, bytes)
    }

    pub(crate) fn add(&self, content: &[u8]) -> io::Result<Span> {
        let length = content.len() as u64;
        let offset = self.reserve(length);
        self.write(offset, content)?;
        Ok(Span { offset, length })
    }

    pub(crate) fn get(&self, Span { offset, length }: Span) -> io::Result<Vec<u8>> {
        if length > MAX_FILE_BYTES {
            return Err(io::Error::other("the record is damaged"));
        }
        let mut content = vec![0; length as usize];
        self.read(offset, &mut content)?;
        Ok(content)
    }

    /// Whether the content at `span` of `other` begins with that at `start` of this pack. It compares
    /// piece by piece: many runs may do so at once, and a large process is slow to start its commands.
    pub(crate) fn begins(&self, start: Span, other: &Self, span: Span) -> io::Result<bool> {
        if start.length > span.length {
            return Ok(false);
        }
        for done in (0..start.length).step_by(CHUNK_BYTES) {
            let length = (start.length - done).min(CHUNK_BYTES as u64);
            let piece = |whole: Span| Span { offset: whole.offset + done, length };
            if self.get(piece(start))? != other.get(piece(span))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(crate) fn pin(&self) {
        self.is_pinned.store(true, Ordering::Relaxed);
    }

    /// Gives the disk space of `span` back, where the system can.
    pub(crate) fn free(&self, span: Span) {
        if !self.is_pinned.load(Ordering::Relaxed) {
            platform::free_range(&self.file, span.offset, span.length);
        }
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }
}
