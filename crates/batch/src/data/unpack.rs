//! Turns what a user names into a file that can be read several times: a pipe is copied, gzip is
//! unpacked, and text is put into UTF-8.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, Write},
};

use flate2::bufread::MultiGzDecoder;
use llm_do_host::worktree::text::Encoding;

use super::sink::Halt;
use crate::lines::ReaderAt;

/// The limit on a file, and on what it unpacks to.
pub(super) const MAX_BYTES: u64 = 2 << 30;
pub(super) const BUFFER_BYTES: usize = 256 << 10;

pub(super) fn too_large() -> Halt {
    Halt::Fault(format!("it is over the limit of {} GiB; split it", MAX_BYTES >> 30))
}

pub(super) fn too_large_unpacked() -> Halt {
    Halt::Fault(format!("unpacked, it is over the limit of {} GiB; split it", MAX_BYTES >> 30))
}

pub(super) fn buffered(file: &File) -> BufReader<ReaderAt<'_>> {
    BufReader::with_capacity(BUFFER_BYTES, ReaderAt::new(file, 0))
}

/// The first bytes of `file`, up to `count`.
pub(super) fn head(file: &File, count: usize) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    ReaderAt::new(file, 0).take(count as u64).read_to_end(&mut head)?;
    Ok(head)
}

/// A temporary file with all of `source`. `None` if that is over the limit.
pub(super) fn copy_of(source: impl Read) -> io::Result<Option<File>> {
    let mut copy = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile()?);
    let length = io::copy(&mut source.take(MAX_BYTES + 1), &mut copy)?;
    Ok(Some(copy.into_inner()?).filter(|_| length <= MAX_BYTES))
}

pub(super) fn gunzip(packed: &File) -> Result<File, Halt> {
    let copy = copy_of(MultiGzDecoder::new(buffered(packed)));
    copy.map_err(|error| Halt::Fault(format!("it cannot be unpacked: {error}")))?
        .ok_or_else(too_large_unpacked)
}

/// The text of `file` in UTF-8 with no byte-order mark, and whether it had to be converted.
pub(super) fn in_utf8(file: File) -> io::Result<(File, bool)> {
    let encoding = Encoding::of(buffered(&file))?;
    if encoding == Encoding::UTF_8 {
        return Ok((file, false));
    }
    let mut copy = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile()?);
    let mut written = Ok(());
    encoding.stream(buffered(&file), |piece| {
        written = copy.write_all(piece.as_bytes());
        written.is_ok()
    })?;
    written?;
    let mut copy = copy.into_inner()?;
    copy.rewind()?;
    Ok((copy, true))
}
