//! What the store keeps of a run, and under which keys. docs/fleet.md has the whole layout.

use llm_do_host::project::{
    Outcome, RuntimeEvent,
    events::{CancelReason, EventKind, RunId, Usage},
    journal::{Header, Progress, RunInfo, Status, Successor},
};
use serde::{Deserialize, Serialize};

/// Written instead of an id if the run that resumed this one is not stored.
pub(super) const OFF_RECORD: &str = "?";

pub(crate) fn key(run: &RunId, name: &str) -> String {
    format!("runs/{run}/{name}")
}

pub(super) fn chunk_key(run: &RunId, number: u64) -> String {
    key(run, &format!("{number:010}"))
}

/// A run's name under `index/` or `open/`. A store lists names in order, and these put the newest run first.
pub(super) fn marker(folder: &str, run: &Header) -> String {
    format!("{folder}/{:020}.{}", u64::MAX - run.started_at_ms, run.run_id)
}

/// The next events of a run. A chunk is written only if its number is free, and never changed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Chunk {
    /// Random for each writer, so that a writer can tell its own chunk from another's with the same events.
    pub(super) writer: String,
    /// In the first chunk: the version of the layout, and what the run is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) start: Option<(u64, Header)>,
    pub(super) events: Vec<(u64, EventKind)>,
    /// The chunk is a seal: the run ends here, with no last event. It takes the number of the
    /// writer's next chunk, so the writer can write no more.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_seal: bool,
}

/// A run's summary, which saves a listing from reading its chunks, and holds its writer's lease. If
/// the two disagree, the chunks are right.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Summary {
    pub(super) header: Header,
    pub(super) search_text: String,
    pub(super) alive_until_ms: u64,
    pub(super) end: Option<End>,
    pub(super) is_removed: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct End {
    status: Status,
    duration_ms: u64,
    usage: Usage,
    task_usage: Usage,
    pub(super) may_wait: bool,
    pub(super) was_terminated: bool,
}

impl End {
    pub(super) fn info(self, header: Header, successor: Option<Successor>) -> RunInfo {
        let mut info = RunInfo::new(header, &Progress::default(), false, successor);
        info.status = self.status;
        info.duration_ms = self.duration_ms;
        info.usage = self.usage;
        info.task_usage = self.task_usage;
        info
    }
}

/// What a run's events so far add up to.
#[derive(Clone, Default)]
pub(super) struct Tally {
    pub(super) progress: Progress,
    pub(super) has_finished: bool,
    /// The run was stopped because its process was shutting down, rather than by a user.
    pub(super) was_terminated: bool,
}

impl Tally {
    pub(super) fn apply(&mut self, event: &RuntimeEvent) {
        self.progress.apply(event);
        if let EventKind::RunFinished { outcome, .. } = &event.kind {
            self.has_finished = true;
            self.was_terminated = *outcome == Outcome::Cancelled(CancelReason::Terminated);
        }
    }

    pub(super) fn end(&self, header: &Header) -> End {
        let RunInfo { status, duration_ms, usage, task_usage, waiting, .. } =
            RunInfo::new(header.clone(), &self.progress, false, None);
        End {
            status,
            duration_ms,
            usage,
            task_usage,
            may_wait: !waiting.is_empty(),
            was_terminated: self.was_terminated,
        }
    }
}
