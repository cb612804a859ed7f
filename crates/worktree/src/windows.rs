//! The calls of a run that are executing, and whose change each change is.
//!
//! A file tool names its file, and a sandboxed command is traced, so their changes are known for
//! certain. Any other call is credited with all that changes while it executes, unless a call of
//! another run may have done that.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::{
    Touched,
    baseline::{FolderState, SharedFolder},
    copies::Care,
    draft::Draft,
    entry::{self, Change, Entry, is_before},
    format::{Author, Line, Name},
    neighbours::Blame,
    stamp::nanoseconds,
    uncopied,
};

/// Each takes a mount in the sandbox.
const MAX_READ_ONLY_PATHS: usize = 256;
const MOVED_IN: &str = "it was moved from a place that is not on record, and may be the only copy";

/// A run that has begun to record.
pub(crate) struct Started {
    pub(crate) draft: Draft,
    pub(crate) folder: Arc<SharedFolder>,
    pub(crate) windows: HashMap<Key, Window>,
    /// When the folder's changes were last taken.
    pub(crate) looked_at: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Call(u64),
    /// The command that this call left running.
    Job(u64),
}

/// Something of the run that is executing.
pub(crate) struct Window {
    /// Its number among the calls of all runs.
    pub(crate) announced: u64,
    pub(crate) reach: Reach,
}

pub(crate) enum Reach {
    /// It changes one file. This has that file and its missing folders, as they were.
    Named(Vec<(PathBuf, Option<Entry>)>),
    Traced(Arc<Mutex<Touched>>),
    Anything,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Started {
    pub(crate) fn begin_named(
        &mut self,
        run: u64,
        call: u64,
        target: &Path,
        folder: &mut FolderState,
    ) -> io::Result<()> {
        let root = self.folder.root.clone();
        let Ok(path) = target.strip_prefix(&root) else {
            let note = format!("{} is outside the working folder.", target.display());
            return self.draft.log.write(&Line::Note(note));
        };
        if self.is_watching() {
            self.take_changes(run, folder)?;
        }
        let missing = path.ancestors().skip(1).take_while(|above| !root.join(above).exists());
        let paths: Vec<_> = [path].into_iter().chain(missing).map(Path::to_owned).collect();
        let mut named = Vec::new();
        for path in &paths {
            let before = folder.copy_of(&root.join(path), self.draft.newest(path))?;
            let line =
                Line::Targeted { path: Name::of(path), before: entry::stored(before.as_ref()) };
            self.draft.log.write(&line)?;
            named.push((path.clone(), before));
        }
        let announced = folder.neighbours.begin(run, &root, Some(&paths))?;
        self.windows.insert(Key::Call(call), Window { announced, reach: Reach::Named(named) });
        Ok(())
    }

    /// Whether something is executing whose changes have to be looked for.
    fn is_watching(&self) -> bool {
        self.windows.values().any(|window| !matches!(window.reach, Reach::Named(_)))
    }

    pub(crate) fn close(&mut self, run: u64, key: Key, folder: &mut FolderState) -> io::Result<()> {
        if self.is_watching() {
            self.take_changes(run, folder)?;
        }
        let Some(Window { announced, reach }) = self.windows.remove(&key) else { return Ok(()) };
        match reach {
            Reach::Named(named) => {
                for (path, before) in named {
                    let after = folder.copy_of(&self.folder.root.join(&path), before.as_ref())?;
                    let change = Change { path, before, after };
                    if change.is_real() {
                        self.draft.add(change, Author::FileTool)?;
                    }
                }
            }
            Reach::Traced(touched) if lock(&touched).is_complete() => {
                let paths = self.draft.paths().filter(|path| lock(&touched).covers(path));
                let paths: Vec<_> = paths.cloned().collect();
                folder.neighbours.claim(announced, &self.folder.root, &paths)?;
            }
            Reach::Traced(_) | Reach::Anything => {}
        }
        folder.neighbours.end(announced)?;
        if !self.is_watching() {
            folder.leave(run);
        }
        if self.windows.is_empty() {
            self.draft.log.write(&Line::Closed)?;
        }
        Ok(())
    }

    /// Looks at the folder, and records what has changed since the last look, if anything was
    /// executing meanwhile.
    pub(crate) fn take_changes(&mut self, run: u64, folder: &mut FolderState) -> io::Result<()> {
        let since = std::mem::replace(&mut self.looked_at, entry::now());
        let is_traced =
            self.windows.values().any(|window| matches!(window.reach, Reach::Traced(_)));
        let changes = folder.changes_for(run, if is_traced { Care::Exact } else { Care::Quick })?;
        // If one of these cannot be written, a recovery needs the copies that they point to.
        let pack = folder.copies.pack.clone();
        let written = self.write_changes(run, &changes, since, folder).and_then(|()| {
            self.draft.log.write(&Line::Open { index_length: folder.copies.index_length })
        });
        written.inspect_err(|_| pack.pin())
    }

    fn write_changes(
        &mut self,
        run: u64,
        changes: &[Change],
        since: u64,
        folder: &mut FolderState,
    ) -> io::Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        folder.neighbours.catch_up()?;
        let root = &self.folder.root;
        let (mut named, mut traces, mut is_untraced) = (HashSet::new(), Vec::new(), false);
        for window in self.windows.values() {
            match &window.reach {
                Reach::Named(paths) => named.extend(paths.iter().map(|(path, _)| path)),
                Reach::Traced(touched) => traces.push(touched),
                Reach::Anything => is_untraced = true,
            }
        }
        is_untraced |= traces.iter().any(|touched| !lock(touched).is_complete());
        let is_touched = |path: &Path| traces.iter().any(|touched| lock(touched).covers(path));
        let inode = |entry: &Option<Entry>| entry.as_ref().map(|entry| entry.stamp.inode);
        let earlier_inodes: HashSet<_> =
            changes.iter().filter_map(|it| inode(&it.before)).collect();
        // A write to one name of a file changes its other names too.
        let linked =
            changes.iter().filter(|it| it.after.as_ref().is_some_and(Entry::has_hard_links));
        let touched_inodes: HashSet<_> =
            linked.filter(|it| is_touched(&it.path)).map(|it| inode(&it.after)).collect();

        let mut claimed = Vec::new();
        for change in changes.iter().filter(|change| !named.contains(&change.path)) {
            let whole = root.join(&change.path);
            let changed_at = change.after.as_ref().map(|after| after.stamp.changed_at);
            let is_own = is_touched(&change.path) || touched_inodes.contains(&inode(&change.after));
            let by = author(
                is_own,
                is_untraced,
                folder.neighbours.blame(run, &whole, since, changed_at),
            );
            if is_own {
                claimed.push(change.path.clone());
            }
            if by.is_the_run() && was_moved_in(change, &whole, since, &earlier_inodes) {
                let (path, why) = (Name::of(&change.path), MOVED_IN.into());
                self.draft.log.write(&Line::OutOfReach { path, why })?;
            } else {
                self.draft.add(change.clone(), by)?;
            }
        }
        // A command in the background may run for hours, and other runs cannot wait for its end.
        let job = self.windows.iter().find(|(key, _)| matches!(key, Key::Job(_)));
        job.map_or(Ok(()), |(_, job)| folder.neighbours.claim(job.announced, root, &claimed))
    }

    /// The paths that a command must not change, since that could not be undone.
    pub(crate) fn uncopied_paths(&self, folder: &FolderState) -> io::Result<Vec<PathBuf>> {
        let tracker = &folder.tracker;
        let is_own =
            |path: &Path| tracker.entry(path).is_some_and(|now| self.draft.has_created(path, now));
        let paths: Vec<_> =
            tracker.uncopied.iter().map(PathBuf::as_path).filter(|path| !is_own(path)).collect();
        let is_ignored = |path: &Path| tracker.entry(path).is_some_and(|entry| entry.is_ignored);
        uncopied::cover(&paths, MAX_READ_ONLY_PATHS, is_ignored).ok_or_else(|| {
            io::Error::other(
                "too many files at the top of the working folder are too large to copy",
            )
        })
    }
}

/// Who made a change. `is_touched` says that a traced command of the run touched the path, and
/// `is_untraced` that a call of the run was executing that may have changed anything.
fn author(is_touched: bool, is_untraced: bool, of_other_runs: Blame) -> Author {
    match of_other_runs {
        Blame::No | Blame::Perhaps if is_touched => Author::Command,
        Blame::No if is_untraced => Author::Command,
        Blame::No | Blame::Perhaps | Blame::Yes => Author::Other,
    }
}

/// Whether a new file is older than the last look, and so was moved in rather than created.
fn was_moved_in(change: &Change, whole: &Path, since: u64, known_inodes: &HashSet<u64>) -> bool {
    let (None, Some(new)) = (&change.before, &change.after) else { return false };
    let born_at = || whole.symlink_metadata().and_then(|found| found.created());
    new.is_file()
        && !new.has_hard_links()
        && !known_inodes.contains(&new.stamp.inode)
        && born_at().is_ok_and(|at| is_before(nanoseconds(at), since))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_the_runs_only_if_nothing_else_may_have_made_it() {
        for (is_touched, is_untraced, of_other_runs, expected) in [
            (true, false, Blame::No, Author::Command),
            (true, false, Blame::Perhaps, Author::Command),
            (true, false, Blame::Yes, Author::Other),
            (false, false, Blame::No, Author::Other),
            (false, true, Blame::No, Author::Command),
            (false, true, Blame::Perhaps, Author::Other),
            (false, true, Blame::Yes, Author::Other),
        ] {
            assert_eq!(author(is_touched, is_untraced, of_other_runs), expected);
        }
    }
}
