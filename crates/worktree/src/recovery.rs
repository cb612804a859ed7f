//! Finishes the record of a run that was killed, or that had no room to finish it.
//!
//! The draft has the folder as it was before the calls that were executing, and the paths that
//! they touched. What they left is what is on disk now.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use crate::{
    MAX_FILE_BYTES,
    baseline::COPIES_FOLDER,
    compact,
    copies::{Care, Copies},
    entry::{self, Entry},
    format::{self, Author, CONTENTS, DRAFT, INDEX, IndexLine, LOG, Stored},
    pack::Pack,
    record::{Log, Side, Stretch},
    stamp::{Stamp, nanoseconds},
    tracker::{OwnPaths, Tracker},
};

/// A command's draft is marked as alive several times in this span.
const ALIVE_AFTER_LAST_MARK: Duration = Duration::from_secs(2);

/// Finishes the record in `record`, if it has a draft that no process is writing. The run worked in
/// `root`, and is stored in `store`.
///
/// # Errors
///
/// The draft is damaged, or there is no room for the record. The draft then stays as it is.
pub fn recover(record: &Path, root: &Path, store: &Path) -> io::Result<()> {
    let folder = record.join(DRAFT);
    let draft = match File::open(folder.join(LOG)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        draft => draft?,
    };
    // Without the working folder there is nothing to compare with, so that has to wait.
    let (Ok(()), Ok(root)) = (draft.try_lock(), root.canonicalize()) else { return Ok(()) };
    if record.join(LOG).exists() {
        return fs::remove_dir_all(folder).or_else(|error| folder_is_gone(&error).ok_or(error));
    }
    let died_at = nanoseconds(draft.metadata()?.modified()? + ALIVE_AFTER_LAST_MARK);
    // Windows lets nothing else read a locked file.
    if cfg!(windows) {
        draft.unlock()?;
    }
    let mut log = Log::read(&folder)?;
    let unfinished = std::mem::take(&mut log.unfinished);
    let mut copies = Copies::create(&store.join(COPIES_FOLDER))?;
    let new_pack = copies.pack.clone();
    let side = |now: Option<&Entry>| Side { stored: entry::stored(now), pack: new_pack.clone() };
    let is_later = |now: Option<&Entry>| {
        now.is_some_and(|it| !it.is_folder() && it.stamp.changed_at > died_at)
    };

    let mut targets = Vec::new();
    for (path, before) in &unfinished.targets {
        let mut now = Entry::at(&root.join(path));
        if let Some(file) =
            now.as_mut().filter(|it| it.is_file() && it.stamp.size <= MAX_FILE_BYTES)
        {
            file.set_content(copies.copier(Care::Exact).copy(
                &root.join(path),
                file.stamp.size,
                None,
            )?);
        }
        if !is_later(now.as_ref()) {
            add(&mut log, path, before.clone(), side(now.as_ref()), Author::FileTool)?;
        }
        targets.push(now);
    }
    let store = store.canonicalize()?.strip_prefix(&root).ok().map(Path::to_owned);
    let mut tracker = Tracker::new(&root, OwnPaths { store, ..OwnPaths::default() });
    if let Some(length) = unfinished.index_length {
        let old_pack = Arc::new(Pack::new(File::open(folder.join(CONTENTS))?));
        let mut known = read_index(&folder, length)?;
        tracker.look(&mut copies, Care::Exact)?;
        for path in tracker.paths() {
            known.entry(path).or_insert((Stored::Absent, None));
        }
        let is_sealed = |path: &Path| {
            let now = entry::stored(tracker.entry(path));
            now.is_opaque() || known.get(path).is_some_and(|(was, _)| was.is_opaque())
        };
        for (path, (before, stamp)) in &known {
            let now = tracker.entry(path);
            let is_unchanged = now.is_some_and(|now| Some(now.stamp) == *stamp);
            let is_unseen = || path.ancestors().skip(1).any(is_sealed);
            if is_unchanged || is_unseen() || unfinished.targets.contains_key(path) {
                continue;
            }
            let by = match (unfinished.touched.covers(path), is_later(now)) {
                (true, false) => Author::Command,
                // The command's paths are known, and this changed after the crash.
                (false, true) if !unfinished.touched.is_empty() => continue,
                _ => Author::Other,
            };
            let before = Side { stored: before.clone(), pack: old_pack.clone() };
            add(&mut log, path, before, side(now), by)?;
        }
    }
    let written = compact::write(record, log);
    // Only now may the copies be freed.
    drop((copies, tracker, targets));
    written
}

/// Another process may have finished the same record.
fn folder_is_gone(error: &io::Error) -> Option<()> {
    (error.kind() == io::ErrorKind::NotFound).then_some(())
}

fn read_index(draft: &Path, length: u64) -> io::Result<HashMap<PathBuf, (Stored, Option<Stamp>)>> {
    let mut bytes = fs::read(draft.join(INDEX))?;
    bytes.truncate(length as usize);
    let mut known = HashMap::new();
    for line in format::whole_lines(&bytes) {
        let (path, stored, stamp): IndexLine = serde_json::from_slice(line)?;
        known.insert(path.into_inner_path()?, (stored, stamp));
    }
    Ok(known)
}

fn add(log: &mut Log, path: &Path, before: Side, after: Side, by: Author) -> io::Result<()> {
    let is_same = |one: &Side, other: &Side| -> io::Result<bool> {
        if one.stored.is_opaque() {
            return Ok(one.stored == other.stored);
        }
        Ok(one.load(path)? == other.load(path)?)
    };
    if !is_same(&before, &after)? {
        let follows = log.last(path).map_or(Ok(false), |last| is_same(&last.after, &before))?;
        log.add(path.to_owned(), Stretch { before, after, by, follows });
    }
    Ok(())
}
