//! The copies of a working folder's files that one process keeps: a pack, and an index of what is in it.
//!
//! A run links both files into its draft, so they outlast a crash for as long as that run is stored.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use crate::{
    format::{CONTENTS, INDEX},
    pack::{CHUNK_BYTES, Pack, Span},
    platform,
};

/// Freeing a smaller copy would cost more than it saves.
const MIN_FREED_BYTES: u64 = 32 << 10;

/// After a file has only been added to this many times, it is taken for a log.
const APPENDS_OF_A_LOG: u32 = 3;
/// How much of a log's old end is compared in a quick look.
const SAMPLE_BYTES: u64 = 64 << 10;

/// How a file is compared with its earlier copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Care {
    /// Byte for byte. The look before and after a command that runs without a question is exact.
    Exact,
    /// Of a log, only the old end is compared. Comparing all of it after each of a tool's many
    /// additions would take time that grows with their square.
    Quick,
}

/// A part of the pack, which is freed with the last copy in it.
struct Room {
    pack: Arc<Pack>,
    whole: Span,
    used: AtomicU64,
}

impl Drop for Room {
    fn drop(&mut self) {
        if self.whole.length >= MIN_FREED_BYTES {
            self.pack.free(self.whole);
        }
    }
}

/// One version of a file's content. The versions of a file that only grows share a room.
#[derive(Clone)]
pub(crate) struct Content {
    room: Arc<Room>,
    length: u64,
    /// How often in a row the file has only been added to.
    appends: u32,
    is_trusted: bool,
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.room, &other.room) && self.length == other.length
    }
}

impl Content {
    pub(crate) fn span(&self) -> Span {
        Span { offset: self.room.whole.offset, length: self.length }
    }

    /// Whether a part of it was last taken to be unchanged without a look.
    pub(crate) fn is_trusted(&self) -> bool {
        self.is_trusted
    }

    /// Whether `file` begins with this content, apart from the first `skipped` bytes.
    fn begins(&self, file: &mut File, skipped: u64, buffer: &mut [u8]) -> bool {
        let (theirs, ours) = buffer.split_at_mut(buffer.len() / 2);
        let step = theirs.len();
        file.seek(SeekFrom::Start(skipped)).is_ok()
            && (skipped..self.length).step_by(step).all(|done| {
                let count = step.min((self.length - done) as usize);
                let (theirs, ours) = (&mut theirs[..count], &mut ours[..count]);
                file.read_exact(theirs).is_ok()
                    && self.room.pack.read(self.room.whole.offset + done, ours).is_ok()
                    && theirs == ours
            })
    }
}

/// Copies files into a pack. Each thread has its own.
pub(crate) struct Copier {
    pack: Arc<Pack>,
    care: Care,
    buffer: Vec<u8>,
}

impl Copier {
    /// Copies the file at `path`, which has `size` bytes. What it shares with `earlier` is not
    /// stored again. `None` if the file cannot be read.
    pub(crate) fn copy(
        &mut self,
        path: &Path,
        size: u64,
        earlier: Option<&Content>,
    ) -> io::Result<Option<Content>> {
        let Ok(mut file) = platform::open_file(path) else { return Ok(None) };
        let log = earlier
            .filter(|earlier| self.care == Care::Quick && earlier.appends >= APPENDS_OF_A_LOG);
        let skipped = log.map_or(0, |log| log.length.saturating_sub(SAMPLE_BYTES));
        let start = earlier.filter(|earlier| {
            earlier.length <= size && earlier.begins(&mut file, skipped, &mut self.buffer)
        });
        let is_trusted = start.is_some() && skipped > 0;
        let (room, mut length) = match start {
            Some(start) if start.length == size => {
                return Ok(Some(Content { is_trusted, ..start.clone() }));
            }
            Some(Content { room, length, .. })
                if size <= room.whole.length && room.used.load(Ordering::Relaxed) == *length =>
            {
                (room.clone(), *length)
            }
            // A file that has grown is likely to grow again.
            Some(_) => (self.room(2 * size), 0),
            None => (self.room(size), 0),
        };
        if earlier.is_some() && file.seek(SeekFrom::Start(length)).is_err() {
            return Ok(None);
        }
        while length < size {
            let wanted = self.buffer.len().min((size - length) as usize);
            let count = match file.read(&mut self.buffer[..wanted]) {
                Ok(0) => break,
                Ok(count) => count,
                Err(_) => return Ok(None),
            };
            self.pack.write(room.whole.offset + length, &self.buffer[..count])?;
            length += count as u64;
        }
        room.used.store(length, Ordering::Relaxed);
        let appends = start.map_or(0, |start| start.appends.saturating_add(1));
        Ok(Some(Content { room, length, appends, is_trusted }))
    }

    fn room(&self, length: u64) -> Arc<Room> {
        let whole = Span { offset: self.pack.reserve(length), length };
        Arc::new(Room { pack: self.pack.clone(), whole, used: AtomicU64::new(0) })
    }
}

pub(crate) struct Copies {
    /// The two files have this path, each with its own extension.
    stem: PathBuf,
    pub(crate) pack: Arc<Pack>,
    index: File,
    pub(crate) index_length: u64,
}

impl Copies {
    /// Makes new ones in `folder`, and removes those of processes that have died.
    pub(crate) fn create(folder: &Path) -> io::Result<Self> {
        platform::make_private_folder(folder)?;
        sweep(folder);
        loop {
            let stem = folder.join(format!("{:016x}", fastrand::u64(..)));
            let create = |ending| {
                File::options()
                    .read(true)
                    .write(true)
                    .create_new(true)
                    .open(stem.with_extension(ending))
            };
            let pack = create(CONTENTS)?;
            platform::mark_in_use(&pack)?;
            // Another process may have swept it before it was locked.
            if stem.with_extension(CONTENTS).exists() {
                let index = create(INDEX).inspect_err(|_| remove(&stem))?;
                return Ok(Self { pack: Arc::new(Pack::new(pack)), index, index_length: 0, stem });
            }
        }
    }

    pub(crate) fn copier(&self, care: Care) -> Copier {
        Copier { pack: self.pack.clone(), care, buffer: vec![0; CHUNK_BYTES] }
    }

    pub(crate) fn add_to_index(&mut self, lines: &[u8]) -> io::Result<()> {
        self.index.write_all(lines)?;
        self.index_length += lines.len() as u64;
        Ok(())
    }

    /// Gives both files a second name in `folder`.
    pub(crate) fn link_into(&self, folder: &Path) -> io::Result<()> {
        [CONTENTS, INDEX]
            .into_iter()
            .try_for_each(|name| fs::hard_link(self.stem.with_extension(name), folder.join(name)))
    }

    pub(crate) fn are_on_disk(&self) -> bool {
        self.stem.with_extension(CONTENTS).exists()
    }
}

impl Drop for Copies {
    fn drop(&mut self) {
        // Removing the file frees it whole.
        self.pack.pin();
        remove(&self.stem);
    }
}

fn remove(stem: &Path) {
    for ending in [INDEX, CONTENTS] {
        let _ = fs::remove_file(stem.with_extension(ending));
    }
}

/// Removes the copies in `folder` whose processes have died.
pub(crate) fn sweep(folder: &Path) {
    for path in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        if path.extension().is_some_and(|ending| ending == CONTENTS)
            && let Ok(pack) = File::open(&path)
            && pack.try_lock().is_ok()
        {
            remove(&path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exact_look_finds_what_a_quick_one_takes_on_trust() {
        let folder = tempfile::tempdir().unwrap();
        let (copies, log) = (Copies::create(folder.path()).unwrap(), folder.path().join("log"));
        let (mut text, mut content) = (Vec::new(), None);
        let mut copy = |text: &[u8], care| {
            fs::write(&log, text).unwrap();
            content = copies.copier(care).copy(&log, text.len() as u64, content.as_ref()).unwrap();
            let content = content.as_ref().unwrap();
            (copies.pack.get(content.span()).unwrap() == text, content.is_trusted())
        };
        for addition in 0..6 {
            text.extend([addition; SAMPLE_BYTES as usize]);
            assert_eq!(copy(&text, Care::Quick), (true, u32::from(addition) > APPENDS_OF_A_LOG));
        }
        text[0] = 9;
        assert_eq!(copy(&text, Care::Exact), (true, false));
    }
}
