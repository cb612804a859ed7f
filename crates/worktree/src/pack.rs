//! The contents of many files, one after another in a single file.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    sync::{Mutex, PoisonError},
};

use serde::{Deserialize, Serialize};

use crate::MAX_FILE_BYTES;

/// Where one content is in a pack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Span {
    pub(crate) offset: u64,
    pub(crate) length: u64,
}

pub(crate) struct Pack(Mutex<File>);

impl Pack {
    pub(crate) fn new(file: File) -> Self {
        Self(Mutex::new(file))
    }

    pub(crate) fn add(&self, content: &[u8]) -> io::Result<Span> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let offset = file.seek(SeekFrom::End(0))?;
        file.write_all(content)?;
        Ok(Span { offset, length: content.len() as u64 })
    }

    pub(crate) fn get(&self, Span { offset, length }: Span) -> io::Result<Vec<u8>> {
        if length > MAX_FILE_BYTES {
            return Err(io::Error::other("the record is damaged"));
        }
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut content = vec![0; length as usize];
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut content)?;
        Ok(content)
    }

    pub(crate) fn size(&self) -> io::Result<u64> {
        Ok(self.0.lock().unwrap_or_else(PoisonError::into_inner).metadata()?.len())
    }
}
