//! Records what changes in a folder while a run's calls execute.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use crate::{
    Baseline, Touched,
    baseline::FolderState,
    copies::Care,
    draft::{Draft, DraftLog},
    format::{Line, Name},
    windows::{Key, Reach, Started, Window, lock},
};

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
        self.copy_folder(Care::Exact)
    }

    fn copy_folder(&self, care: Care) -> io::Result<()> {
        let state = &mut *lock(&self.state);
        if let Some(failure) = &state.failure {
            return Err(io::Error::other(failure.clone()));
        }
        let prepared = self.with_draft(state, |started, folder| {
            if !folder.tracker.has_looked() {
                check_is_not_home(&started.folder.root)?;
                folder.look(care)?;
            } else if care == Care::Exact && !folder.tracker.trusted.is_empty() {
                folder.look(care)?;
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
            None => self.copy_folder(Care::Quick).and_then(|()| {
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
                    self.recording(|started, folder| started.take_changes(self.id, folder))?;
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
