//! Files of JSON lines that are read at several places at once.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
};

use serde::de::DeserializeOwned;

/// Reads a file from its own offset, even if something else moves the file's cursor between reads.
pub(crate) struct ReaderAt<'a> {
    file: &'a File,
    offset: u64,
}

impl<'a> ReaderAt<'a> {
    pub(crate) fn new(file: &'a File, offset: u64) -> Self {
        Self { file, offset }
    }
}

impl Read for ReaderAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.offset))?;
        self.file.read(buffer).inspect(|&count| self.offset += count as u64)
    }
}

/// The value of the line at `offset`.
pub(crate) fn value_at<T: DeserializeOwned>(file: &File, offset: u64) -> io::Result<T> {
    /// Enough for most lines. Reading more would only be copying.
    const USUAL_BYTES: usize = 1024;
    let mut line = Vec::with_capacity(USUAL_BYTES);
    BufReader::with_capacity(USUAL_BYTES, ReaderAt::new(file, offset))
        .read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}
