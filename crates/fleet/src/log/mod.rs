//! A [`RunLog`] in an object store.
//!
//! An object store has no locks, so there is no sure way to see that a writer has died. A process
//! that wants to resume a run therefore first *seals* it, by writing the run's next chunk itself. A
//! writer that is still alive then fails at its next write, and the runtime executes no call whose
//! start has not been stored.

mod inbox;
mod notes;
pub(crate) mod reader;
pub(crate) mod records;
mod removal;
mod writer;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use llm_do_host::{
    Detail, LogClaim, LogReader, LogWriter, RunLog, TakeMessage,
    project::{
        RuntimeEvent,
        events::{EventKind, RunId},
        journal::{
            Filter, Header, JournalError, Listing, NoteMode, Notes, Origin, RunInfo, Status,
            Successor, is_plain,
        },
        runtime::{async_trait, new_run_id},
    },
};
use serde::de::IgnoredAny;
use serde_json::Value;

use self::{
    reader::{Cursor, Reader},
    records::{Chunk, OFF_RECORD, Summary, Tally, chunk_key, key, marker},
    writer::Writer,
};
use crate::{
    bucket::{Bucket, Result, VERSION},
    lock, now_ms,
    store_error::OpenError,
};

/// A writer that has been silent for this long is shown as dead. Only the display depends on
/// clocks, and correctness does not.
const LEASE: Duration = Duration::from_secs(15);
const LISTED_AT_ONCE: usize = 16;
const MAX_CACHED: usize = 2000;

/// Keeps runs in an S3 bucket that any number of machines share. Clones are the same log.
#[derive(Clone)]
pub struct ObjectLog {
    pub(crate) bucket: Bucket,
    local: Arc<Local>,
    /// Whether a stopped run still shows calls that have been answered. Only the worker that
    /// resumes it needs to see them.
    pub(crate) shows_answered: bool,
}

/// What this process knows without asking the store.
#[derive(Default)]
struct Local {
    /// The runs that this process writes, and whether each one's writer still exists.
    writers: Mutex<HashMap<RunId, bool>>,
    claims: Mutex<HashMap<RunId, usize>>,
    /// How far live and waiting runs have been read, with the time at which each began.
    read: Mutex<HashMap<RunId, (u64, Cursor, Tally)>>,
    /// Completed runs by their markers, so that a repeated listing reads only the new ones.
    completed: Mutex<HashMap<String, State>>,
    inbox: tokio::sync::Mutex<inbox::Received>,
}

/// All that is known of a stored run.
#[derive(Clone)]
pub(crate) struct State {
    summary: Summary,
    pub(crate) info: RunInfo,
    pub(crate) was_terminated: bool,
}

impl State {
    /// Whether a worker should resume the run by itself, because only the loss of a worker stopped it.
    pub(crate) fn was_cut_off(&self) -> bool {
        self.was_terminated || matches!(self.info.status, Status::Running | Status::Interrupted)
    }
}

fn keep<K: Eq + std::hash::Hash, V>(cache: &Mutex<HashMap<K, V>>, key: K, value: V) {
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

    async fn first_chunk(&self, run: &RunId) -> Result<(Header, Chunk)> {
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

    async fn summary(&self, run: &RunId) -> Result<Summary> {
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

    fn holds_lease(&self, summary: &Summary) -> bool {
        let own = lock(&self.local.writers).get(&summary.header.run_id).copied();
        summary.end.is_none() && own.unwrap_or(summary.alive_until_ms > now_ms())
    }

    /// Reads a run's new chunks, from where this process last stopped.
    async fn catch_up(&self, header: &Header) -> Result<(Cursor, Tally)> {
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
    async fn close(&self, mut summary: Summary, tally: &Tally) -> Result<()> {
        let end = *summary.end.insert(tally.end(&summary.header));
        let (summary_key, open) =
            (key(&summary.header.run_id, "summary"), marker("open", &summary.header));
        let unmark = async { if end.may_wait { Ok(()) } else { self.bucket.delete(&open).await } };
        tokio::try_join!(self.bucket.put(&summary_key, &summary), unmark).map(drop)
    }

    /// Makes sure that nothing more is added to a run, even if its writer is alive.
    pub(crate) async fn seal(&self, state: State) -> Result<State> {
        let (header, run) = (&state.summary.header, &state.summary.header.run_id);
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
    async fn link_off_record(&self, earlier: &Header) -> Result<()> {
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

    async fn begin(
        &self,
        first: &RuntimeEvent,
        origin: Origin,
        earlier: Option<&RunInfo>,
    ) -> Result<Box<dyn LogWriter>> {
        let (run, bucket) = (&first.run_id, &self.bucket);
        let header = Header::new(first, origin, earlier.map(|run| &run.header))
            .filter(|_| is_plain(run.as_str()));
        let (Some(header), EventKind::RunStarted { input, .. }) = (header, &first.kind) else {
            return Err(bucket.error("begin", "runs", "this is not a run's first event"));
        };
        let (name, events) =
            (new_run_id().to_string(), vec![(first.timestamp_ms, first.kind.clone())]);
        let chunk = Chunk {
            writer: name.clone(),
            start: Some((VERSION, header.clone())),
            events,
            is_seal: false,
        };
        if !bucket.create(&chunk_key(run, 0), &chunk).await? {
            return Err(JournalError::Exists(run.clone()));
        }
        // Write the link only after the first chunk, so that the run that `next` names can always
        // be read.
        if let Some(earlier) = earlier.filter(|run| run.status != Status::Completed)
            && let Err(error) = self.link(&earlier.header, run.as_str()).await
        {
            if !matches!(error, JournalError::Io { .. }) {
                bucket.delete(&chunk_key(run, 0)).await?;
            }
            return Err(error);
        }
        let mut markers = vec![marker("index", &header), marker("open", &header)];
        markers.extend(
            header.resumed_from.iter().map(|earlier| key(earlier, &format!("followers/{run}"))),
        );
        let alive_until_ms = now_ms() + LEASE.as_millis() as u64;
        let summary = Summary {
            search_text: Filter::search_text(&header, input),
            header,
            alive_until_ms,
            end: None,
            is_removed: false,
        };
        let (summary_key, marked) =
            (key(run, "summary"), markers.iter().map(|key| bucket.put(key, &())));
        tokio::try_join!(
            bucket.put(&summary_key, &summary),
            futures_util::future::try_join_all(marked)
        )?;
        Ok(Box::new(Writer::start(self.clone(), summary, name, first)))
    }

    /// The run that has this marker.
    async fn listed(&self, name: String) -> Result<State> {
        if let Some(known) = lock(&self.local.completed).get(&name) {
            return Ok(known.clone());
        }
        let state = self.state(&name.split_once('.').unwrap_or_default().1.into()).await?;
        if state.info.status == Status::Completed {
            keep(&self.local.completed, name, state.clone());
        }
        Ok(state)
    }
}

#[async_trait]
impl RunLog for ObjectLog {
    async fn create(&self, first: &RuntimeEvent, origin: Origin) -> Result<Box<dyn LogWriter>> {
        self.begin(first, origin, None).await
    }

    async fn claim(&self, run: &RunId) -> Result<Box<dyn LogClaim>> {
        let info = match self.state(run).await? {
            state if state.info.status == Status::Running => {
                return Err(JournalError::Alive(run.clone()));
            }
            state => self.seal(state).await?.info,
        };
        let mut claims = lock(&self.local.claims);
        match info.successor.clone() {
            Some(successor) => return Err(successor.refusal(run)),
            // This detects claims in this process. A claim in another is detected when both write
            // `next`.
            None if info.status != Status::Completed && claims.contains_key(run) => {
                return Err(JournalError::Claimed(run.clone()));
            }
            None => *claims.entry(run.clone()).or_default() += 1,
        }
        Ok(Box::new(Claim { log: self.clone(), run: info }))
    }

    async fn read(&self, run: &RunId, _: Detail) -> Result<Box<dyn LogReader>> {
        let (header, first) = self.first_chunk(run).await?;
        Ok(Box::new(Reader::new(self.clone(), header, first)))
    }

    async fn info(&self, run: &RunId) -> Result<RunInfo> {
        Ok(self.state(run).await?.info)
    }

    async fn find(&self, prefix: &str) -> Result<RunId> {
        let is_listed = async |id: &str| match self.summary(&id.into()).await {
            Err(JournalError::NotFound(_)) => Ok(false),
            summary => summary.map(|summary| !summary.is_removed),
        };
        if is_listed(prefix).await? {
            return Ok(prefix.into());
        }
        let names = if is_plain(prefix) {
            self.bucket.page("runs", prefix, None).await?.folders
        } else {
            Vec::new()
        };
        let mut found = Vec::new();
        for name in &names {
            // With more than a few matches the prefix is ambiguous anyway, so skip checking which
            // are removed.
            if found.len() > 8 || is_listed(name).await? {
                found.push(name.as_str());
            }
        }
        match found[..] {
            [] => Err(JournalError::NotFound(prefix.into())),
            [only] => Ok(only.into()),
            _ => Err(JournalError::Ambiguous { prefix: prefix.into(), count: found.len() }),
        }
    }

    async fn list(&self, filter: &Filter) -> Result<Listing> {
        let folder =
            if filter.waiting || filter.status == Some(Status::Running) { "open" } else { "index" };
        let (search, limit) = (
            filter.search.as_deref().unwrap_or_default().to_lowercase(),
            filter.limit.unwrap_or(usize::MAX),
        );
        let (mut listing, mut token) = (Listing::default(), None);
        loop {
            let page = self.bucket.page(folder, "", token).await?;
            let mut runs = stream::iter(page.objects)
                .map(|(name, _)| self.listed(name))
                .buffered(LISTED_AT_ONCE);
            while listing.runs.len() < limit
                && let Some(run) = runs.next().await
            {
                match run {
                    Ok(run)
                        if filter.matches(&run.info)
                            && run.summary.search_text.contains(&search) =>
                    {
                        listing.runs.push(run.info);
                    }
                    Ok(_) | Err(JournalError::NotFound(_)) => {}
                    Err(error @ JournalError::Damaged { .. }) => listing.unreadable.push(error),
                    Err(error) => return Err(error),
                }
            }
            token = page.next;
            if token.is_none() || listing.runs.len() >= limit {
                return Ok(listing);
            }
        }
    }

    async fn followers(&self, run: &RunId) -> Result<Vec<RunId>> {
        let mut found = self.bucket.list(&key(run, "followers")).await?;
        found.sort_by_key(|(_, made_at_ms)| *made_at_ms);
        Ok(found.iter().map(|(name, _)| name.as_str().into()).collect())
    }

    async fn remove(&self, runs: &[RunId]) -> Result<Vec<RunId>> {
        self.remove_all(runs).await
    }

    async fn notes(&self, id: &str) -> Result<Notes> {
        notes::read(&self.bucket, id).await
    }

    async fn write_note(
        &self,
        id: &str,
        name: &str,
        value: &Value,
        mode: NoteMode,
    ) -> Result<bool> {
        notes::write(&self.bucket, id, name, value, mode).await
    }

    async fn remove_notes(&self, id: &str) -> Result<()> {
        notes::remove(&self.bucket, id).await
    }

    async fn send(&self, run: &RunId, message: &str) -> Result<bool> {
        self.send_message(run, message).await
    }

    async fn receive(&self, take: &mut TakeMessage<'_>) {
        self.receive_messages(take).await;
    }
}

struct Claim {
    log: ObjectLog,
    run: RunInfo,
}

#[async_trait]
impl LogClaim for Claim {
    async fn create(
        self: Box<Self>,
        first: &RuntimeEvent,
        origin: Origin,
    ) -> Result<Box<dyn LogWriter>> {
        self.log.begin(first, origin, Some(&self.run)).await
    }

    async fn use_off_record(self: Box<Self>) -> Result<()> {
        if self.run.status == Status::Completed {
            Ok(())
        } else {
            self.log.link_off_record(&self.run.header).await
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        lock(&self.log.local.claims).retain(|run, count| {
            *count -= usize::from(*run == self.run.header.run_id);
            *count > 0
        });
    }
}
