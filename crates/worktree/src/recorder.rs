//! Records what changes in a folder while a run's calls execute, and decides whose change each is.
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
    Baseline, Touched,
    baseline::{FolderState, SharedFolder},
    draft::{Draft, DraftLog},
    entry::{self, Change, Entry, is_before, nanoseconds},
    format::{Author, Line, Name},
    neighbours::Blame,
    uncopied,
};

/// Each takes a mount in the sandbox.
const MAX_READ_ONLY_PATHS: usize = 256;
const MOVED_IN: &str = "it was moved from a place that is not on record, and may be the only copy";

/// Keeps the record of one run. Calls are told apart by any number that the caller gives them.
pub struct Recorder {
    root: PathBuf,
    record: PathBuf,
    store: PathBuf,
    baseline: Arc<Baseline>,
    /// What other runs know this one by.
    id: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Made at the first call that may change a file, so a run that only reads pays nothing.
    started: Option<Started>,
    /// Why the changes of commands are not being recorded.
    failure: Option<String>,
    /// A write to the draft has failed, so it has to stay as it is for a recovery.
    is_stuck: bool,
    has_finished: bool,
}

struct Started {
    draft: Draft,
    folder: Arc<SharedFolder>,
    windows: HashMap<Key, Window>,
    /// When the folder's changes were last taken.
    looked_at: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Call(u64),
    /// The command that this call left running.
    Job(u64),
}

/// Something of the run that is executing.
struct Window {
    /// Its number among the calls of all runs.
    announced: u64,
    reach: Reach,
}

enum Reach {
    /// It changes one file. This has that file and its missing folders, as they were.
    Named(Vec<(PathBuf, Option<Entry>)>),
    Traced(Arc<Mutex<Touched>>),
    Anything,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Recorder {
    /// Records changes under `root` in the folder `record`. `store` is the folder of all that is
    /// stored about runs, which is left out if it is under `root`.
    pub fn new(root: &Path, record: PathBuf, store: PathBuf, baseline: Arc<Baseline>) -> Self {
        let id = fastrand::u64(..);
        Self { root: root.to_owned(), record, store, baseline, id, state: Mutex::default() }
    }

    /// Whether there is anything to [`finish`](Self::finish).
    pub fn has_started(&self) -> bool {
        // While the lock is held, a copy is being made.
        self.state.try_lock().map_or(true, |state| state.started.is_some())
    }

    /// Runs `work` on the run's draft, which it starts if need be.
    fn with_draft<T>(
        &self,
        state: &mut State,
        work: impl FnOnce(&mut Started, &mut FolderState) -> io::Result<T>,
    ) -> io::Result<T> {
        if state.is_stuck || (state.has_finished && state.started.is_none()) {
            let why = state.failure.as_deref().unwrap_or("the run has ended");
            return Err(io::Error::other(why));
        }
        let started = match &mut state.started {
            Some(started) => started,
            None => {
                let folder = self.baseline.folder(&self.root.canonicalize()?, &self.store)?;
                let draft = Draft::create(&self.record, &folder.lock().copies)?;
                state.started.insert(Started {
                    draft,
                    folder,
                    windows: HashMap::new(),
                    looked_at: 0,
                })
            }
        };
        let folder = started.folder.clone();
        work(started, &mut folder.lock())
    }

    /// Copies the folder if that has not been done, so that a command's changes can be undone.
    ///
    /// # Errors
    ///
    /// They could not be undone.
    pub fn prepare(&self) -> io::Result<()> {
        let state = &mut *lock(&self.state);
        if let Some(failure) = &state.failure {
            return Err(io::Error::other(failure.clone()));
        }
        let prepared = self.with_draft(state, |started, folder| {
            if !folder.tracker.has_looked() {
                check_is_not_home(&started.folder.root)?;
                folder.look()?;
            }
            Ok(())
        });
        prepared.inspect_err(|error| state.failure = Some(error.to_string()))
    }

    /// A call is about to execute. `target` is the absolute path of the one file that it changes, if
    /// that is known.
    ///
    /// # Errors
    ///
    /// What it changes will not be on record.
    pub fn begin(&self, call: u64, target: Option<&Path>) -> io::Result<()> {
        let begun = match target {
            Some(target) => self.with_draft(&mut lock(&self.state), |started, folder| {
                started.begin_named(self.id, call, target, folder)
            }),
            None => self.prepare().and_then(|()| {
                self.recording(|started, folder| {
                    started.take_changes(self.id, folder)?;
                    let announced = folder.neighbours.begin(self.id, &started.folder.root, None)?;
                    let window = Window { announced, reach: Reach::Anything };
                    started.windows.insert(Key::Call(call), window);
                    Ok(())
                })
            }),
        };
        begun.inspect_err(|error| {
            let note = Line::Note(format!("What some calls changed is not on record: {error}."));
            let _ = self
                .with_draft(&mut lock(&self.state), |started, _| started.draft.log.write(&note));
        })
    }

    /// Runs `work`, which records changes. If it fails, no later command is recorded.
    fn recording<T>(
        &self,
        work: impl FnOnce(&mut Started, &mut FolderState) -> io::Result<T>,
    ) -> io::Result<T> {
        let state = &mut *lock(&self.state);
        self.with_draft(state, work).inspect_err(|error| {
            state.failure = Some(error.to_string());
            state.is_stuck = true;
            // Dropping the draft leaves it on disk, with the calls that are executing still open.
            if let Some(Started { draft, folder, windows, .. }) = state.started.take() {
                drop(draft);
                let mut folder = folder.lock();
                folder.leave(self.id);
                for window in windows.into_values() {
                    let _ = folder.neighbours.end(window.announced);
                }
            }
        })
    }

    /// That call has ended.
    ///
    /// # Errors
    ///
    /// The record cannot be written now. It is finished when it is first read.
    pub fn end(&self, call: u64) -> io::Result<()> {
        self.close(Key::Call(call))
    }

    fn close(&self, key: Key) -> io::Result<()> {
        let is_open = |started: &Started| started.windows.contains_key(&key);
        if lock(&self.state).started.as_ref().is_some_and(is_open) {
            self.recording(|started, folder| started.close(self.id, key, folder))?;
        }
        self.compact_if_over()
    }

    /// The run has ended. Its record is finished once no command of it is left in the background.
    ///
    /// # Errors
    ///
    /// The record cannot be written now. It is finished when it is first read.
    pub fn finish(&self) -> io::Result<()> {
        let open: Vec<_> = {
            let mut state = lock(&self.state);
            state.has_finished = true;
            state.started.iter().flat_map(|started| started.windows.keys().copied()).collect()
        };
        for key in open {
            match key {
                Key::Call(_) => self.close(key)?,
                Key::Job(_) => {
                    self.recording(|started, folder| started.take_changes(self.id, folder))?
                }
            }
        }
        self.compact_if_over()
    }

    fn compact_if_over(&self) -> io::Result<()> {
        let state = &mut *lock(&self.state);
        let is_over = |started: &mut Started| state.has_finished && started.windows.is_empty();
        state.started.take_if(is_over).map_or(Ok(()), |started| started.draft.compact())
    }

    /// Starts the trace of the sandboxed command of `call`, which has begun. From now on the call is
    /// credited only with the paths that the trace is told of.
    ///
    /// # Errors
    ///
    /// What the command changes could not be undone.
    pub fn trace(self: &Arc<Self>, call: u64, is_in_background: bool) -> io::Result<Trace> {
        let state = &mut *lock(&self.state);
        let failure = state.failure.clone();
        let traced = self.with_draft(state, |started, folder| {
            let read_only = started.uncopied_paths(folder)?;
            let not_begun =
                || io::Error::other(failure.unwrap_or("the call is not on record".into()));
            let window = started.windows.get_mut(&Key::Call(call)).ok_or_else(not_begun)?;
            let touched = Arc::<Mutex<Touched>>::default();
            window.reach = Reach::Traced(touched.clone());
            let job = is_in_background.then_some(Key::Job(call));
            if let Some(job) = job {
                let announced =
                    folder.neighbours.begin(self.id, &started.folder.root, Some(&[]))?;
                started
                    .windows
                    .insert(job, Window { announced, reach: Reach::Traced(touched.clone()) });
            }
            Ok(Trace {
                recorder: self.clone(),
                log: started.draft.log.clone(),
                touched,
                job,
                read_only,
            })
        });
        traced.inspect_err(|error| state.failure = Some(error.to_string()))
    }
}

fn check_is_not_home(root: &Path) -> io::Result<()> {
    let home = std::env::home_dir().map(|home| home.canonicalize().unwrap_or(home));
    if home.is_some_and(|home| home.starts_with(root)) {
        return Err(io::Error::other("the working folder contains your home folder"));
    }
    Ok(())
}

impl Started {
    fn begin_named(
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

    fn close(&mut self, run: u64, key: Key, folder: &mut FolderState) -> io::Result<()> {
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
    fn take_changes(&mut self, run: u64, folder: &mut FolderState) -> io::Result<()> {
        let since = std::mem::replace(&mut self.looked_at, entry::now());
        let changes = folder.changes_for(run)?;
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
    fn uncopied_paths(&self, folder: &FolderState) -> io::Result<Vec<PathBuf>> {
        let tracker = &folder.tracker;
        let is_own = |path: &Path| self.draft.has_created(path, tracker.entry(path));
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

/// Takes the paths that one sandboxed command changes. It lives as long as the command.
pub struct Trace {
    recorder: Arc<Recorder>,
    log: DraftLog,
    touched: Arc<Mutex<Touched>>,
    job: Option<Key>,
    /// The paths, from the working folder, that the command must not be able to change.
    pub read_only: Vec<PathBuf>,
}

impl Trace {
    /// The command is about to change `path`, which is relative to the working folder, and if it
    /// `is_tree`, all that is under it.
    pub fn touch(&self, path: &Path, is_tree: bool) {
        if lock(&self.touched).add(path, is_tree) {
            // Without the line, a recovery only fails to credit the run with the change.
            let _ = self.log.write(&Line::Touched { path: Name::of(path), is_tree });
        }
    }

    /// The command may change paths that this trace is not told of.
    pub fn set_incomplete(&self) {
        lock(&self.touched).set_incomplete();
    }

    /// Says that the command is still running. It is to be called at least once a second.
    pub fn mark_alive(&self) {
        self.log.mark_alive();
    }

    /// Records what a command in the background has changed so far.
    pub fn catch_up(&self) {
        let id = self.recorder.id;
        // A failure stops the run's later commands, which then ask.
        let _ = self.recorder.recording(|started, folder| started.take_changes(id, folder));
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        if let Some(job) = self.job {
            let _ = self.recorder.close(job);
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let _ = self.finish();
    }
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
