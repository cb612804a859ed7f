//! Follows the files of one job, and the tasks of its rows that have no final result.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    path::Path,
    sync::Arc,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use llm_do_batch::{Item, LEDGER, LedgerWatch, RowResult};
use llm_do_eval::{LedgerHeader, Report, Trial, read_report};
use llm_do_host::{Runs, project::events::RunId};
use serde::Deserialize;

use super::{
    Kind,
    row::{Row, Seen, WAITING, open_status},
};
use crate::error::{ApiError, Result};

/// The most tasks that are looked up for one request. The others get their turn with the next.
const MAX_LOOKS: usize = 100;
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// A job, as it was when its files were last read.
#[derive(Default)]
pub(crate) struct Watched {
    ledger: LedgerWatch<Row>,
    pub(super) eval: Option<LedgerHeader>,
    finished: Option<Finished>,
    /// An eval that has a report is being resumed, so the report is out of date.
    is_reopened: bool,
    /// By the run that the ledger names, with the time of the look.
    tasks: HashMap<RunId, (Instant, Seen)>,
}

/// The report of an eval, and its trials in the form of a ledger.
struct Finished {
    report: Arc<Report>,
    written_at: SystemTime,
    trials: LedgerWatch<Row>,
}

/// A row as the page shows it.
pub(super) struct Shown<'a> {
    /// From 0.
    pub(super) number: usize,
    pub(super) status: &'a str,
    pub(super) run: Option<&'a RunId>,
    /// `None` until it has a result.
    pub(super) row: Option<&'a Row>,
}

pub(super) fn unix_ms(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

/// The run through which the store can tell more of `item` than the ledger does.
fn open_run(item: &Item<Row>) -> Option<&RunId> {
    match item {
        Item::Started(run) => Some(run),
        Item::Ended(row) => row.run.as_ref().filter(|_| row.status == WAITING),
    }
}

impl Finished {
    fn new(report: Report, written_at: SystemTime) -> Self {
        let mut trials = LedgerWatch::default();
        trials.items = (0..).zip(report.trials().map(|trial| Item::Ended(trial.into()))).collect();
        trials.total = trials.items.len();
        trials.begun_at_ms = unix_ms(written_at).saturating_sub(report.duration_ms);
        trials.spent = report.judge_usage;
        for model in &report.models {
            trials.spent += model.usage;
        }
        Self { report: report.into(), written_at, trials }
    }
}

impl Watched {
    /// `stem` is a batch's folder, or an eval's file without its ending.
    pub(super) fn refresh(&mut self, kind: Kind, stem: &Path) -> Result<()> {
        let missing = |error: io::Error| {
            if error.kind() != io::ErrorKind::NotFound {
                return ApiError::failed(format!("cannot read {}: {error}", stem.display()));
            }
            let noun = if kind == Kind::Batches { "batch" } else { "eval" };
            let id = stem.file_name().unwrap_or_default().display();
            ApiError::not_found(format!("there is no {noun} `{id}`; it may have been removed"))
        };
        if kind == Kind::Batches {
            let path = stem.join(LEDGER);
            return self.ledger.refresh(&path, |row: RowResult| row.into()).map_err(missing);
        }
        // Read the ledger before the report, since the report is written before the ledger is
        // removed.
        let [ledger, report] = ["jsonl", "json"].map(|ending| stem.with_extension(ending));
        let watched = self.ledger.refresh(&ledger, |trial: Trial| (&trial).into());
        // The items beyond the trials are the turns of conversations.
        self.ledger.items.split_off(&(self.ledger.total as u32));
        let Some(written_at) = modified(&report) else {
            self.finished = None;
            self.eval =
                self.eval.take().or_else(|| LedgerHeader::deserialize(&self.ledger.header).ok());
            return watched.map_err(missing);
        };
        if self.finished.as_ref().is_none_or(|known| known.written_at != written_at) {
            let report = read_report(&report).map_err(ApiError::failed)?;
            self.eval = Some(LedgerHeader::from(&report));
            self.finished = Some(Finished::new(report, written_at));
        }
        let has_work = self.ledger.is_running
            || self.ledger.stop.is_some()
            || self.ledger.items.values().any(|item| matches!(item, Item::Started(_)));
        self.is_reopened = watched.is_ok() && has_work && modified(&ledger) > Some(written_at);
        Ok(())
    }

    /// Asks the store about the rows that the ledger cannot tell of: they may wait, have been resumed
    /// in another run, or have gone on in another process.
    pub(super) async fn look_at_tasks(&mut self, runs: &Runs) {
        let mut known = std::mem::take(&mut self.tasks);
        let mut due = Vec::new();
        let open: Vec<_> = self.ledger().items.values().filter_map(open_run).cloned().collect();
        for run in open {
            let seen = known.remove(&run);
            if seen.as_ref().is_none_or(|(at, seen)| seen.is_open() && at.elapsed() >= LOOK_EVERY) {
                due.push((seen.as_ref().map(|(at, _)| *at), run.clone()));
            }
            self.tasks.extend(seen.map(|seen| (run, seen)));
        }
        due.sort_by_key(|(at, _)| *at);
        for (_, run) in due.into_iter().take(MAX_LOOKS) {
            // If the store cannot be asked, the ledger is all that is known.
            let Ok(task) = runs.task(&run).await else { return };
            self.tasks.insert(run, (Instant::now(), Seen::of(&task)));
        }
    }

    fn finished(&self) -> Option<&Finished> {
        self.finished.as_ref().filter(|_| !self.is_reopened)
    }

    /// The report of an eval that has finished, and when that was written.
    pub(super) fn report(&self) -> Option<(&Arc<Report>, SystemTime)> {
        self.finished().map(|finished| (&finished.report, finished.written_at))
    }

    pub(super) fn ledger(&self) -> &LedgerWatch<Row> {
        self.finished().map_or(&self.ledger, |finished| &finished.trials)
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Shown<'_>> {
        let ledger = self.ledger();
        ledger.items.iter().map(|(&number, item)| {
            let number = number as usize;
            let row = if let Item::Ended(row) = item { Some(row) } else { None };
            let Some(named) = open_run(item) else {
                let status = row.map_or("", |row| &row.status);
                return Shown { number, status, run: row.and_then(|row| row.run.as_ref()), row };
            };
            let seen = self.tasks.get(named).map(|(_, seen)| seen);
            let status = open_status(seen, row.is_some(), ledger.is_running);
            Shown { number, status, run: seen.map_or(Some(named), |seen| seen.run.as_ref()), row }
        })
    }

    /// How many rows have each status.
    pub(super) fn counts(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        for shown in self.rows() {
            *counts.entry(shown.status).or_default() += 1;
        }
        counts
    }
}
