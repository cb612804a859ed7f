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

/// The values of the lines from `offset` on.
pub(crate) fn values<T: DeserializeOwned>(
    file: &File,
    offset: u64,
) -> impl Iterator<Item = io::Result<T>> {
    BufReader::new(ReaderAt::new(file, offset))
        .lines()
        .map(|line| Ok(serde_json::from_str(&line?)?))
}
