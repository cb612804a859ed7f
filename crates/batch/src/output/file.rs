//! An output file that is never overwritten unless a batch wrote it.
//!
//! Each byte is written to a private copy first. So whenever the process dies, the file is a prefix
//! of that copy. If it is not, someone else has written to it.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, Write},
    path::{Path, PathBuf},
};

use llm_do_host::project::journal::open_private;

use super::packed::PackError;
use crate::{Error, lines::ReaderAt};

const COMPARED_BYTES: usize = 256 << 10;
/// The names of the copy in the batch's folder, and of the one that is about to take its place.
const COPY: &str = "copy";
const NEXT_COPY: &str = "copy.next";

fn open_if_there(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => file.map(Some),
    }
}

/// Whether the file at `path` is a prefix of the one at `copy`. A file that is not there is empty.
fn is_prefix(path: &Path, copy: &Path) -> io::Result<bool> {
    let Some(file) = open_if_there(path)? else { return Ok(true) };
    let Some(mut copy) = open_if_there(copy)? else { return Ok(file.metadata()?.len() == 0) };
    let mut file = BufReader::with_capacity(COMPARED_BYTES, file);
    let mut expected = Vec::new();
    loop {
        let found = file.fill_buf()?;
        expected.clear();
        Read::by_ref(&mut copy).take(found.len() as u64).read_to_end(&mut expected)?;
        if found.is_empty() || found != expected {
            return Ok(found.is_empty());
        }
        file.consume(expected.len());
    }
}

/// Checks that the batch whose state is in `folder` has written the file at `path`.
pub(crate) fn check_is_own(path: &Path, folder: &Path) -> Result<(), Error> {
    for copy in [COPY, NEXT_COPY] {
        if is_prefix(path, &folder.join(copy)).map_err(Error::cannot("read", path))? {
            return Ok(());
        }
    }
    Err(Error::Usage(format!(
        "{} has been changed since this batch wrote it, and is left as it is; to resume, copy it elsewhere and empty it, as `: > FILE` does; removing or renaming it would run every row again, with its side effects",
        path.display()
    )))
}

/// A file that grows.
pub(super) struct OwnFile {
    path: PathBuf,
    folder: PathBuf,
    copy: File,
    /// Open once it has been emptied.
    file: Option<File>,
}

impl OwnFile {
    pub(super) fn new(path: &Path, folder: &Path) -> Result<Self, Error> {
        let copy = folder.join(COPY);
        let copy = open_private(&copy).map_err(Error::cannot("write", &copy))?;
        Ok(Self { path: path.into(), folder: folder.into(), copy, file: None })
    }

    /// Whether the file holds all that was written. Something may have removed or replaced it
    /// meanwhile.
    pub(super) fn is_whole(&self) -> bool {
        let lengths =
            self.path.metadata().and_then(|file| Ok((file.len(), self.copy.metadata()?.len())));
        lengths.is_ok_and(|(file, copy)| file == copy)
            && check_is_own(&self.path, &self.folder).is_ok()
    }

    pub(super) fn empty(&mut self) -> Result<(), Error> {
        check_is_own(&self.path, &self.folder)?;
        let mut empty = || {
            self.file = Some(File::create(&self.path)?);
            self.copy.set_len(0)
        };
        empty().map_err(Error::cannot("write", &self.path))
    }

    /// How much has been written.
    pub(super) fn length(&self) -> Result<u64, Error> {
        Ok(self.copy.metadata().map_err(Error::cannot("write", &self.path))?.len())
    }

    /// Takes back all that was written after the first `length` bytes.
    pub(super) fn cut_to(&mut self, length: u64) -> Result<(), Error> {
        check_is_own(&self.path, &self.folder)?;
        let mut cut = || {
            let file = self.file.as_mut().ok_or(io::ErrorKind::NotFound)?;
            file.set_len(length)?;
            file.seek(io::SeekFrom::Start(length))?;
            self.copy.set_len(length)
        };
        cut().map_err(Error::cannot("write", &self.path))
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let mut append = || {
            self.copy.seek(io::SeekFrom::End(0))?;
            self.copy.write_all(bytes)?;
            self.file.as_ref().ok_or(io::ErrorKind::NotFound)?.write_all(bytes)
        };
        append().map_err(Error::cannot("write", &self.path))
    }
}

/// The hidden file beside `path` that is renamed to it. It always has this name, so that kills leave no
/// more than one behind.
pub(crate) fn scratch_beside(path: &Path) -> PathBuf {
    let mut name = OsString::from(".");
    name.push(path.file_name().unwrap_or_default());
    name.push(".partial");
    path.with_file_name(name)
}

/// A file that is only ever replaced as a whole.
pub(super) struct WholeFile {
    path: PathBuf,
    folder: PathBuf,
}

impl WholeFile {
    pub(super) fn new(path: &Path, folder: &Path) -> Result<Self, Error> {
        let (copy, next) = (folder.join(COPY), folder.join(NEXT_COPY));
        // The last command may have died between replacing the file and replacing its copy.
        let catch_up = || {
            let is_behind = !is_prefix(path, &copy)? && is_prefix(path, &next)?;
            if is_behind { fs::rename(&next, &copy) } else { Ok(()) }
        };
        catch_up().map_err(Error::cannot("write", &copy))?;
        Ok(Self { path: path.into(), folder: folder.into() })
    }

    pub(super) fn replace(
        &self,
        fill: impl FnOnce(&File) -> Result<(), PackError>,
    ) -> Result<(), Error> {
        let (next, scratch) = (self.folder.join(NEXT_COPY), scratch_beside(&self.path));
        let prepare = || {
            let copy = open_private(&next)?;
            copy.set_len(0)?;
            fill(&copy)?;
            copy.sync_data()?;
            let _ = fs::remove_file(&scratch);
            let mut file = File::create_new(&scratch)?;
            if let Ok(old) = self.path.metadata() {
                file.set_permissions(old.permissions())?;
            }
            io::copy(
                &mut BufReader::with_capacity(COMPARED_BYTES, ReaderAt::new(&copy, 0)),
                &mut file,
            )?;
            Ok::<_, PackError>(file.sync_data()?)
        };
        let rename = || {
            fs::rename(&scratch, &self.path)
                .and_then(|()| fs::rename(&next, self.folder.join(COPY)))
        };
        let replaced = prepare()
            .map_err(|error| Error::cannot("write", &self.path)(io::Error::other(error)))
            .and_then(|()| check_is_own(&self.path, &self.folder))
            .and_then(|()| rename().map_err(Error::cannot("write", &self.path)));
        if replaced.is_err() {
            let _ = fs::remove_file(&scratch);
        }
        replaced
    }
}
