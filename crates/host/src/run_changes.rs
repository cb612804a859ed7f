//! Reads, undoes and redoes what a stored run has changed in its working folder.

use std::{io, path::PathBuf};

use llm_do_project::{
    events::RunId,
    journal::{RestoredFiles, RunDecision, RunInfo, Status},
    runtime::new_run_id,
};
use llm_do_worktree::{Direction, Extent, Record, Restored, quoted_path};

use crate::{
    error::{HostError, short},
    log::RunLog,
    runs::Runs,
};

/// Why a run's changes cannot be read or restored.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum ChangesError {
    #[error(transparent)]
    Host(#[from] HostError),
    #[error("cannot read what the run {} changed: {source}", short(run))]
    Unreadable { run: RunId, source: io::Error },
    #[error("the run is still running; `llm-do runs cancel` stops it")]
    StillRunning,
    #[error("cannot open the run's working folder {}: {source}", folder.display())]
    NoFolder { folder: PathBuf, source: io::Error },
    #[error("the undo has failed: {0}")]
    Panicked(#[from] tokio::task::JoinError),
}

/// A list of files is cut here, so that what follows it stays on the screen.
const MAX_LISTED: usize = 50;

/// Finishes the record of `run` if the run was killed. The sooner that is done, the fewer later
/// changes there are to tell from the run's.
pub(crate) async fn recover(log: &dyn RunLog, run: &RunInfo) -> io::Result<()> {
    let Some(place) = log.changes_place(&run.header.run_id) else { return Ok(()) };
    let folder = PathBuf::from(&run.header.origin.folder);
    tokio::task::spawn_blocking(move || {
        llm_do_worktree::recover(&place.record, &folder, &place.state)
    })
    .await?
}

/// What one stored run has changed.
pub struct RunChanges {
    folder: PathBuf,
    /// The files before and after.
    pub record: Record,
    is_running: bool,
    run: RunId,
    runs: Runs,
}

impl RunChanges {
    /// Reads the record of `run`.
    pub async fn of(runs: &Runs, run: &RunId) -> Result<Self, ChangesError> {
        Self::read(runs, run, true).await
    }

    /// [`of`](Self::of), for a caller that sees to the runs before it too.
    pub(crate) async fn as_one_of_several(runs: &Runs, run: &RunId) -> Result<Self, ChangesError> {
        Self::read(runs, run, false).await
    }

    async fn read(runs: &Runs, run: &RunId, names_earlier: bool) -> Result<Self, ChangesError> {
        let log = runs.log();
        let info = log.info(run).await.map_err(HostError::from)?;
        let open = |run| match log.changes_place(run) {
            Some(place) => Record::open(&place.record, info.header.origin.folder.as_ref()),
            None => Ok(Record::default()),
        };
        let mut record = recover(log, &info)
            .await
            .and_then(|()| open(run))
            .map_err(|source| ChangesError::Unreadable { run: run.clone(), source })?;
        if names_earlier
            && let Some(earlier) = &info.header.resumed_from
            && log.info(earlier).await.is_ok_and(|earlier| earlier.status != Status::Completed)
            && open(earlier).is_ok_and(|record| !record.changes.is_empty())
        {
            record.notes.push(format!(
                "It follows the run {}, whose changes are recorded separately.",
                short(earlier)
            ));
        }
        Ok(Self {
            folder: info.header.origin.folder.clone().into(),
            record,
            is_running: info.status == Status::Running,
            run: run.clone(),
            runs: runs.clone(),
        })
    }

    /// Whether the run changed nothing.
    pub fn is_empty(&self) -> bool {
        self.record.changes.is_empty() && self.record.out_of_reach.is_empty()
    }

    /// Messages about changes that the record could not cover.
    pub fn caveats(&self) -> Vec<String> {
        self.caveats_for(Extent::Safe)
    }

    fn caveats_for(&self, extent: Extent) -> Vec<String> {
        let beyond = self
            .record
            .out_of_reach
            .iter()
            .map(|(path, why)| format!("out of reach: {} ({why})", quoted_path(path)));
        let others = self.record.of_others.iter().filter(|change| !change.is_of_a_folder());
        let others = others.map(|change| {
            format!(
                "not counted, since something else changed it during the run, or may have: {}",
                quoted_path(&change.path)
            )
        });
        let others: Vec<_> = others.collect();
        let way = (!others.is_empty())
            .then(|| format!("To undo those too: llm-do runs undo {} --all", short(&self.run)));
        let others = cut(others.into_iter()).chain(way).filter(|_| extent == Extent::Safe);
        cut(beyond).chain(others).chain(self.record.notes.iter().cloned()).collect()
    }

    /// Undoes or redoes the changes, and sees to it that the model hears of that if the conversation
    /// goes on. Returns what was done, and the lines that report it.
    pub async fn restore(
        self,
        direction: Direction,
        extent: Extent,
    ) -> Result<(Restored, Vec<String>), ChangesError> {
        let runs = self.runs.clone();
        let run = self.run.clone();
        let restoring = tokio::task::spawn_blocking(move || self.restore_files(direction, extent));
        let (done, mut lines) = restoring.await??;
        if !done.restored.is_empty()
            && let Err(error) = note_restored(&runs, &run, direction, &done.restored).await
        {
            lines.push(format!(
                "If this conversation goes on, the model may not be told of this: {error}"
            ));
        }
        Ok((done, lines))
    }

    fn restore_files(
        &self,
        direction: Direction,
        extent: Extent,
    ) -> Result<(Restored, Vec<String>), ChangesError> {
        if self.is_running {
            return Err(ChangesError::StillRunning);
        }
        let folder = self.folder.canonicalize();
        let folder = folder
            .map_err(|source| ChangesError::NoFolder { folder: self.folder.clone(), source })?;
        let done = self.record.restore(&folder, direction, extent);
        let verb = if direction == Direction::Undo { "undone" } else { "redone" };
        let listed = |label: &str, paths: &[PathBuf]| {
            cut(paths.iter().map(|path| format!("{label}: {}", quoted_path(path))))
                .collect::<Vec<_>>()
        };
        let mut lines = listed(verb, &done.restored);
        // These are the files that the user has to look at, so all of them are named.
        let named = |words: &str, paths: &[PathBuf]| {
            paths.iter().map(|path| format!("{words}: {}", quoted_path(path))).collect::<Vec<_>>()
        };
        lines.extend(named(
            &format!("{verb} only as far as a change that something else made during the run"),
            &done.in_part,
        ));
        lines.extend(named("left alone, since it has changed since", &done.changed_since));
        lines.extend(named(
            "left whole, since it is a repository that is new or has changed since",
            &done.repositories,
        ));
        lines.extend(named(
            "left whole, since it is a database that is in use or has been written to since",
            &done.databases,
        ));
        lines.extend(listed(
            "kept, since it may be the only copy of what could not be put back",
            &done.kept,
        ));
        lines.extend(
            done.failed
                .iter()
                .map(|(path, error)| format!("cannot write {}: {error}", quoted_path(path))),
        );
        if lines.is_empty() {
            lines.push(if self.record.changes.is_empty() && extent == Extent::Safe {
                "The run changed no file that is on record.".into()
            } else {
                format!("The run's changes are {verb}; no file needed changing.")
            });
        }
        lines.extend(self.caveats_for(extent));
        Ok((done, lines))
    }
}

/// Marks `run`, and leaves word with every run that knows of its changes. The next run that follows
/// one of those tells the model.
async fn note_restored(
    runs: &Runs,
    run: &RunId,
    direction: Direction,
    paths: &[PathBuf],
) -> Result<(), HostError> {
    let is_undo = direction == Direction::Undo;
    runs.decide_about(run, &RunDecision::Undone(is_undo)).await?;
    let files = RestoredFiles { is_undo, paths: paths.to_vec() };
    let news = RunDecision::Restored(new_run_id().to_string(), files);
    for later in runs.descendants(run).await? {
        runs.decide_about(&later.header.run_id, &news).await?;
    }
    Ok(())
}

fn cut(lines: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    let more = lines.len().saturating_sub(MAX_LISTED);
    lines.take(MAX_LISTED).chain((more > 0).then(|| format!("… and {more} more")))
}
