//! The log's handle, and what it reads and decides about one stored run.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use llm_do_host::{
    RunLog,
    project::{
        events::RunId,
        journal::{Header, JournalError, RunInfo, Status, Successor, is_plain},
        runtime::new_run_id,
    },
};
use serde::de::IgnoredAny;

use super::{
    cursor::Cursor,
    received::Received,
    records::{Chunk, OFF_RECORD, Summary, Tally, chunk_key, key, marker},
};
use crate::{
    bucket::{Bucket, Result, VERSION},
    lock, now_ms,
    store_error::OpenError,
};

/// A writer that has been silent for this long is shown as dead. Only the display depends on
/// clocks, and correctness does not.
pub(super) const LEASE: Duration = Duration::from_secs(15);

const MAX_CACHED: usize = 2000;

/// Keeps runs in an S3 bucket that any number of machines share. Clones are the same log.
#[derive(Clone)]
pub struct ObjectLog {
    pub(crate) bucket: Bucket,
    pub(super) local: Arc<Local>,
    /// Whether a stopped run still shows calls that have been answered. Only the worker that
    /// resumes it needs to see them.
    pub(crate) shows_answered: bool,
}

/// What this process knows without asking the store.
#[derive(Default)]
pub(super) struct Local {
    /// The runs that this process writes, and whether each one's writer still exists.
    pub(super) writers: Mutex<HashMap<RunId, bool>>,
    pub(super) claims: Mutex<HashMap<RunId, usize>>,
    /// How far live and waiting runs have been read, with the time at which each began.
    pub(super) read: Mutex<HashMap<RunId, (u64, Cursor, Tally)>>,
    /// Completed runs by their markers, so that a repeated listing reads only the new ones.
    pub(super) completed: Mutex<HashMap<String, State>>,
    pub(super) inbox: tokio::sync::Mutex<Received>,
}

/// All that is known of a stored run.
#[derive(Clone)]
pub(crate) struct State {
    pub(super) summary: Summary,
    pub(crate) info: RunInfo,
    pub(crate) was_terminated: bool,
}

impl State {
    /// Whether a worker should resume the run by itself, because only the loss of a worker stopped it.
    pub(crate) fn was_cut_off(&self) -> bool {
        self.was_terminated || matches!(self.info.status, Status::Running | Status::Interrupted)
    }
}

pub(super) fn keep<K: Eq + std::hash::Hash, V>(cache: &Mutex<HashMap<K, V>>, key: K, value: V) {
    let mut cache = lock(cache);
    if cache.len() >= MAX_CACHED {
        cache.clear();
    }
    cache.insert(key, value);
}

impl ObjectLog {
    /// Opens `s3://bucket/prefix`, with the address and the credentials in the usual `AWS_` names among `variables`.
    ///
    /// # Errors
    ///
    /// The store cannot be reached, or lacks something that a fleet needs.
    pub async fn open(url: &str, variables: Vec<(String, String)>) -> Result<Self, OpenError> {
        Ok(Self {
            bucket: Bucket::open(url, variables).await?,
            local: Arc::default(),
            shows_answered: false,
        })
    }

    pub(super) async fn first_chunk(&self, run: &RunId) -> Result<(Header, Chunk)> {
        let missing = || JournalError::NotFound(run.to_string());
        let key = is_plain(run.as_str()).then(|| chunk_key(run, 0)).ok_or_else(missing)?;
        let mut chunk: Chunk = self.bucket.get(&key).await?.ok_or_else(missing)?;
        match chunk.start.take().ok_or_else(missing)? {
            (version, _) if version > VERSION => Err(self.bucket.error(
                "read",
                &key,
                "a newer llm-do has written it; upgrade llm-do",
            )),
            (_, header) => Ok((header, chunk)),
        }
    }

    pub(super) async fn summary(&self, run: &RunId) -> Result<Summary> {
        if is_plain(run.as_str())
            && let Some(summary) = self.bucket.get(&key(run, "summary")).await?
        {
            return Ok(summary);
        }
        // There is no summary. The run's writer is about to write one, or died before it could.
        let (header, _) = self.first_chunk(run).await?;
        let alive_until_ms = header.started_at_ms.saturating_add(LEASE.as_millis() as u64);
        Ok(Summary {
            search_text: header.prompt.to_lowercase(),
            header,
            alive_until_ms,
            end: None,
            is_removed: false,
        })
    }

    pub(super) fn holds_lease(&self, summary: &Summary) -> bool {
        let own = lock(&self.local.writers).get(&summary.header.run_id).copied();
        summary.end.is_none() && own.unwrap_or(summary.alive_until_ms > now_ms())
    }

    /// Reads a run's new chunks, from where this process last stopped.
    pub(super) async fn catch_up(&self, header: &Header) -> Result<(Cursor, Tally)> {
        let run = &header.run_id;
        let known = lock(&self.local.read)
            .get(run)
            .filter(|(began, ..)| *began == header.started_at_ms)
            .cloned();
        let (_, mut cursor, mut tally) = known.unwrap_or_default();
        while let Some(events) = cursor.read(&self.bucket, run).await? {
            for event in events.iter() {
                tally.apply(event);
            }
        }
        keep(&self.local.read, run.clone(), (header.started_at_ms, cursor.clone(), tally.clone()));
        Ok((cursor, tally))
    }

    pub(crate) async fn successor(&self, run: &RunId) -> Result<Option<Successor>> {
        let next: Option<String> = self.bucket.get(&key(run, "next")).await?;
        Ok(next.map(|next| {
            if next == OFF_RECORD {
                Successor::NotStored
            } else {
                Successor::Stored(next.as_str().into())
            }
        }))
    }

    pub(crate) async fn is_removed(&self, run: &RunId) -> Result<bool> {
        match self.summary(run).await {
            Err(JournalError::NotFound(_)) => Ok(false),
            summary => Ok(summary?.is_removed),
        }
    }

    pub(crate) async fn is_answered(&self, run: &RunId) -> Result<bool> {
        Ok(self.bucket.get::<IgnoredAny>(&key(run, "answers")).await?.is_some())
    }

    pub(crate) async fn state(&self, run: &RunId) -> Result<State> {
        let summary = self.summary(run).await?;
        if summary.is_removed {
            return Err(JournalError::NotFound(run.to_string()));
        }
        let (mut info, was_terminated) = match summary.end.filter(|end| !end.may_wait) {
            Some(end) => (end.info(summary.header.clone(), None), end.was_terminated),
            None => {
                let (cursor, tally) = self.catch_up(&summary.header).await?;
                let is_alive = !cursor.is_at_end && self.holds_lease(&summary);
                (
                    RunInfo::new(summary.header.clone(), &tally.progress, is_alive, None),
                    tally.was_terminated,
                )
            }
        };
        if !matches!(info.status, Status::Running | Status::Completed) {
            let (successor, notes) =
                tokio::try_join!(self.successor(run), self.notes(run.as_str()))?;
            info.successor = successor;
            info = info.with_notes(notes);
            if info.successor.is_some()
                || (!self.shows_answered
                    && !info.waiting.is_empty()
                    && self.is_answered(run).await?)
            {
                info.waiting.clear();
            }
        }
        Ok(State { summary, info, was_terminated })
    }

    /// Notes that a run has ended.
    pub(super) async fn close(&self, mut summary: Summary, tally: &Tally) -> Result<()> {
        let end = *summary.end.insert(tally.end(&summary.header));
        let summary_key = key(&summary.header.run_id, "summary");
        let open = marker("open", &summary.header);
        let unmark = async { if end.may_wait { Ok(()) } else { self.bucket.delete(&open).await } };
        tokio::try_join!(self.bucket.put(&summary_key, &summary), unmark).map(drop)
    }

    /// Makes sure that nothing more is added to a run, even if its writer is alive.
    pub(crate) async fn seal(&self, state: State) -> Result<State> {
        let header = &state.summary.header;
        let run = &state.summary.header.run_id;
        if state.summary.end.is_some() {
            return Ok(state);
        }
        let seal = Chunk { writer: new_run_id().to_string(), is_seal: true, ..Chunk::default() };
        let tally = loop {
            let (cursor, tally) = self.catch_up(header).await?;
            if cursor.is_at_end || self.bucket.create(&chunk_key(run, cursor.next), &seal).await? {
                break tally;
            }
        };
        // Its writer may have died before it had listed the run.
        self.bucket.put(&marker("index", header), &()).await?;
        if tally.end(header).may_wait {
            self.bucket.put(&marker("open", header), &()).await?;
        }
        self.close(state.summary.clone(), &tally).await?;
        self.state(run).await
    }

    /// Records the one run that may resume the unfinished run `earlier`.
    pub(crate) async fn link(&self, earlier: &Header, next: &str) -> Result<()> {
        let run = &earlier.run_id;
        if !self.bucket.create(&key(run, "next"), &next).await? {
            return Err(self.lost_race(run).await?);
        }
        self.bucket.delete(&marker("open", earlier)).await
    }

    /// Records that a run which is not stored resumes `earlier`. All such runs write the same
    /// `next`, so each would take another's for its own. They first compete for an object that
    /// tells them apart.
    pub(super) async fn link_off_record(&self, earlier: &Header) -> Result<()> {
        let run = &earlier.run_id;
        let contest = key(run, "off-record");
        if !self.bucket.create(&contest, &new_run_id()).await? {
            return Err(self.lost_race(run).await?);
        }
        let linked = self.link(earlier, OFF_RECORD).await;
        // A stored run has won. If that is removed, `earlier` can be resumed again.
        if let Err(JournalError::Resumed { .. }) = linked {
            self.bucket.delete(&contest).await?;
        }
        linked
    }

    /// The error for a process that another has beaten to resuming `run`.
    async fn lost_race(&self, run: &RunId) -> Result<JournalError> {
        let winner = self.successor(run).await?;
        Ok(winner.map_or(JournalError::Claimed(run.clone()), |winner| winner.refusal(run)))
    }
}
