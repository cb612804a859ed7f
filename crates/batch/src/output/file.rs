//! An output file that is never overwritten unless a batch wrote it.
//!
//! Each byte is written to a private copy first. So whenever the process dies, the file is a prefix
//! of that copy. If it is not, someone else has written to it.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, Write},
    path::{Path, PathBuf},
};

use llm_do_host::project::journal::open_private;

use crate::{Error, lines::ReaderAt};

const COMPARED_BYTES: usize = 256 << 10;

pub(crate) struct OwnFile {
    path: PathBuf,
    copy: File,
    /// Open once it has been emptied.
    file: Option<File>,
}

impl OwnFile {
    pub(crate) fn new(path: &Path, copy: &Path) -> Result<Self, Error> {
        let copy = open_private(copy).map_err(Error::cannot("write", copy))?;
        Ok(Self { path: path.into(), copy, file: None })
    }

    /// Whether the file, if it exists, is a prefix of the copy.
    fn is_own(&self) -> io::Result<bool> {
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(true),
            file => file?,
        };
        let mut file = BufReader::with_capacity(COMPARED_BYTES, file);
        let mut copy = ReaderAt::new(&self.copy, 0);
        let mut expected = Vec::new();
        loop {
            let found = file.fill_buf()?;
            expected.clear();
            copy.by_ref().take(found.len() as u64).read_to_end(&mut expected)?;
            if found.is_empty() || found != expected {
                return Ok(found.is_empty());
            }
            file.consume(expected.len());
        }
    }

    /// Whether the file holds all that was written. Something may have removed or replaced it
    /// meanwhile.
    pub(crate) fn is_whole(&self) -> bool {
        let lengths =
            self.path.metadata().and_then(|file| Ok((file.len(), self.copy.metadata()?.len())));
        lengths.is_ok_and(|(file, copy)| file == copy) && self.is_own().unwrap_or(false)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.is_own().map_err(Error::cannot("read", &self.path))? {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "{} has been changed since this batch wrote it, and is left as it is; to resume, copy it elsewhere and empty it",
            self.path.display()
        )))
    }

    pub(crate) fn empty(&mut self) -> Result<(), Error> {
        self.check()?;
        let mut empty = || {
            self.file = Some(File::create(&self.path)?);
            self.copy.set_len(0)
        };
        empty().map_err(Error::cannot("write", &self.path))
    }

    /// How much has been written.
    pub(crate) fn length(&self) -> Result<u64, Error> {
        Ok(self.copy.metadata().map_err(Error::cannot("write", &self.path))?.len())
    }

    /// Takes back all that was written after the first `length` bytes.
    pub(crate) fn cut_to(&mut self, length: u64) -> Result<(), Error> {
        self.check()?;
        let mut cut = || {
            let file = self.file.as_mut().ok_or(io::ErrorKind::NotFound)?;
            file.set_len(length)?;
            file.seek(io::SeekFrom::Start(length))?;
            self.copy.set_len(length)
        };
        cut().map_err(Error::cannot("write", &self.path))
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let mut append = || {
            self.copy.seek(io::SeekFrom::End(0))?;
            self.copy.write_all(bytes)?;
            self.file.as_ref().ok_or(io::ErrorKind::NotFound)?.write_all(bytes)
        };
        append().map_err(Error::cannot("write", &self.path))
    }
}
