//! The record of a run that has not ended. Its lines point into the shared copies, so writing one
//! copies nothing, and a version that a later call replaces takes no room in the end.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use crate::{
    compact,
    copies::Copies,
    entry::{Change, Entry, stored},
    format::{Author, DRAFT, LOG, Line, Name, Stored, VERSION, push_line},
    pack::Pack,
    platform,
    record::Log,
};

/// A draft's log, which several threads may add to.
#[derive(Clone)]
pub(crate) struct DraftLog(Arc<File>);

impl DraftLog {
    pub(crate) fn write(&self, line: &Line) -> io::Result<()> {
        let mut bytes = Vec::new();
        push_line(&mut bytes, line)?;
        (&*self.0).write_all(&bytes)
    }

    /// Marks the time. After a crash, what changed later than the last mark is not the run's.
    pub(crate) fn mark_alive(&self) {
        let _ = self.0.set_modified(SystemTime::now());
    }
}

/// Consecutive changes of one path. Holding the entries keeps their copies from being freed.
struct Held {
    before: Option<Entry>,
    after: Option<Entry>,
    by: Author,
}

pub(crate) struct Draft {
    /// The record's folder, which the draft is in.
    record: PathBuf,
    pub(crate) log: DraftLog,
    pack: Arc<Pack>,
    held: HashMap<PathBuf, Vec<Held>>,
    is_compacted: bool,
}

impl Draft {
    pub(crate) fn create(record: &Path, copies: &Copies) -> io::Result<Self> {
        let folder = record.join(DRAFT);
        let create = || {
            platform::make_private_folder(&folder)?;
            copies.link_into(&folder)?;
            let file = File::options().append(true).create_new(true).open(folder.join(LOG))?;
            platform::mark_in_use(&file)?;
            let log = DraftLog(Arc::new(file));
            log.write(&Line::Version(VERSION)).map(|()| log)
        };
        let log = create().inspect_err(|_| drop(fs::remove_dir_all(&folder)))?;
        let (record, pack) = (record.to_owned(), copies.pack.clone());
        Ok(Self { record, log, pack, held: HashMap::new(), is_compacted: false })
    }

    /// The path as the run's last change of it left it.
    pub(crate) fn newest(&self, path: &Path) -> Option<&Entry> {
        self.held.get(path)?.last()?.after.as_ref()
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.held.keys()
    }

    /// Whether the run made `path`, so that removing it loses nothing that was there before.
    pub(crate) fn has_created(&self, path: &Path, now: &Entry) -> bool {
        let Some([Held { before: None, after, by }]) = self.held.get(path).map(Vec::as_slice)
        else {
            return false;
        };
        let was_elsewhere = || {
            let mut earlier = self.held.values().flatten().filter_map(|held| held.before.as_ref());
            earlier.any(|before| before.is_uncopied() && before.stamp.inode == now.stamp.inode)
        };
        by.is_the_run() && stored(after.as_ref()).is_same(&stored(Some(now))) && !was_elsewhere()
    }

    pub(crate) fn add(
        &mut self,
        Change { path, before, after }: Change,
        by: Author,
    ) -> io::Result<()> {
        let (old, mut new) = (stored(before.as_ref()), stored(after.as_ref()));
        // Nothing was lost where something else made a file, so its content need not be kept.
        if let Some(identity) = after.as_ref().and_then(Entry::identity)
            && before.is_none()
            && !by.is_the_run()
        {
            new = Stored::Uncopied(identity);
        }
        let last = self.held.get(&path).and_then(|held| held.last());
        let follows = match last {
            Some(last) => self.is_same(&stored(last.after.as_ref()), &old)?,
            None => false,
        };
        let name = Name::of(&path);
        self.log.write(&Line::Changed {
            path: name,
            before: old,
            after: new,
            by,
            follows: Some(follows),
        })?;
        let held = self.held.entry(path).or_default();
        match held.last_mut() {
            Some(last) if follows && last.by.is_the_run() == by.is_the_run() => last.after = after,
            _ => held.push(Held { before, after, by }),
        }
        Ok(())
    }

    fn is_same(&self, one: &Stored, other: &Stored) -> io::Result<bool> {
        Ok(match (one, other) {
            _ if one.is_same(other) => true,
            (
                Stored::File { content, mode, .. },
                Stored::File { content: span, mode: same, .. },
            ) => {
                mode == same
                    && content.length == span.length
                    && self.pack.begins(*content, &self.pack, *span)?
            }
            _ => false,
        })
    }

    /// Turns the draft into the record. If that fails, the draft stays, and serves as the record.
    pub(crate) fn compact(mut self) -> io::Result<()> {
        compact::write(&self.record, Log::read(&self.record.join(DRAFT))?)?;
        self.is_compacted = true;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_compacted {
            self.pack.pin();
        }
        // A child process that is just being started shares the open file, and would keep the lock.
        let _ = self.log.0.unlock();
    }
}
