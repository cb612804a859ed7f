//! The [`RunLog`] trait on an [`ObjectLog`]: beginning, claiming, finding and listing runs.

use futures_util::{StreamExt, stream};
use llm_do_host::{
    Detail, LogClaim, LogReader, LogWriter, RunLog, TakeMessage,
    project::{
        RuntimeEvent,
        events::{EventKind, RunId},
        journal::{
            Filter, Header, JournalError, Listing, NoteMode, Notes, Origin, RunInfo, Status,
            is_plain,
        },
        runtime::{async_trait, new_run_id},
    },
};
use serde_json::Value;

use super::{
    notes,
    object_log::{LEASE, ObjectLog, State, keep},
    reader::Reader,
    records::{Chunk, Summary, chunk_key, key, marker},
    writer::Writer,
};
use crate::{
    bucket::{Result, VERSION},
    lock, now_ms,
};

const LISTED_AT_ONCE: usize = 16;

impl ObjectLog {
    async fn begin(
        &self,
        first: &RuntimeEvent,
        origin: Origin,
        earlier: Option<&RunInfo>,
    ) -> Result<Box<dyn LogWriter>> {
        let run = &first.run_id;
        let bucket = &self.bucket;
        let header = Header::new(first, origin, earlier.map(|run| &run.header))
            .filter(|_| is_plain(run.as_str()));
        let (Some(header), EventKind::RunStarted { input, .. }) = (header, &first.kind) else {
            return Err(bucket.error("begin", "runs", "this is not a run's first event"));
        };
        let name = new_run_id().to_string();
        let events = vec![(first.timestamp_ms, first.kind.clone())];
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
        let summary_key = key(run, "summary");
        let marked = markers.iter().map(|key| bucket.put(key, &()));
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
        let limit = filter.limit.unwrap_or(usize::MAX);
        let mut listing = Listing::default();
        let mut token = None;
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
                            && filter.matches_text(
                                &run.info.header.run_id,
                                &run.summary.search_text,
                            ) =>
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
