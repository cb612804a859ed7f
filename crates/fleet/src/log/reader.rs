//! Reads a run's chunks in order.

use std::time::Duration;

use futures_util::future::try_join_all;
use llm_do_host::{
    LogReader,
    project::{
        RuntimeEvent,
        events::{EventKind, RunId},
        journal::Header,
        runtime::async_trait,
    },
};
use tokio::time::{Instant, sleep_until};

use super::{
    ObjectLog,
    records::{Chunk, chunk_key},
};
use crate::bucket::{Bucket, Result};

const MAX_AT_ONCE: u64 = 16;
/// How often a live run is polled. Each poll is a request, which a hosted store charges for.
pub(crate) const POLL_EVERY: Duration = Duration::from_millis(150);
const CHECK_LEASE_EVERY: Duration = Duration::from_secs(2);

/// How far a run's chunks have been read.
#[derive(Clone, Default)]
pub(crate) struct Cursor {
    pub(super) next: u64,
    /// How many consecutive reads have found all the chunks that they asked for. The higher it is,
    /// the more are requested at once.
    hits: u32,
    /// It has come to the run's last event, or to a seal.
    pub(crate) is_at_end: bool,
}

impl Cursor {
    /// The events of the next chunks; `None` if there are none now. Dropping the future loses nothing.
    pub(crate) async fn read(
        &mut self,
        bucket: &Bucket,
        run: &RunId,
    ) -> Result<Option<Vec<RuntimeEvent>>> {
        if self.is_at_end {
            return Ok(None);
        }
        let count = (1 << self.hits.saturating_sub(3).min(8)).min(MAX_AT_ONCE);
        let keys: Vec<_> =
            (self.next..self.next + count).map(|number| chunk_key(run, number)).collect();
        let chunks = try_join_all(keys.iter().map(|key| bucket.get::<Chunk>(key))).await?;
        let first = self.next;
        let mut events = Vec::new();
        for chunk in chunks.into_iter().map_while(|chunk| chunk) {
            self.next += 1;
            self.is_at_end |= chunk.is_seal
                || matches!(chunk.events.last(), Some((_, EventKind::RunFinished { .. })));
            events.extend(
                chunk.events.into_iter().map(|(at, kind)| RuntimeEvent::new(run.clone(), at, kind)),
            );
        }
        self.hits = if self.next == first + count { self.hits.saturating_add(1) } else { 0 };
        Ok((self.next > first).then_some(events))
    }
}

pub(super) struct Reader {
    log: ObjectLog,
    header: Header,
    cursor: Cursor,
    /// The first chunk, which came with the header.
    ready: Vec<RuntimeEvent>,
    next_poll: Instant,
    next_lease_check: Instant,
}

impl Reader {
    pub(super) fn new(log: ObjectLog, header: Header, first: Chunk) -> Self {
        let is_at_end = matches!(first.events.last(), Some((_, EventKind::RunFinished { .. })));
        let ready = first
            .events
            .into_iter()
            .map(|(at, kind)| RuntimeEvent::new(header.run_id.clone(), at, kind))
            .collect();
        let cursor = Cursor { next: 1, hits: 0, is_at_end };
        Self {
            log,
            header,
            cursor,
            ready,
            next_poll: Instant::now(),
            next_lease_check: Instant::now(),
        }
    }
}

#[async_trait]
impl LogReader for Reader {
    fn header(&self) -> &Header {
        &self.header
    }

    async fn next_batch(&mut self) -> Result<Option<Vec<RuntimeEvent>>> {
        if !self.ready.is_empty() {
            return Ok(Some(std::mem::take(&mut self.ready)));
        }
        let run = &self.header.run_id;
        let mut is_alive = true;
        sleep_until(self.next_poll).await;
        loop {
            match self.cursor.read(&self.log.bucket, run).await? {
                Some(events) if events.is_empty() => {}
                Some(events) => return Ok(Some(events)),
                None if self.cursor.is_at_end || !is_alive => return Ok(None),
                // Read once more after this check, or what the run wrote just before it ended would
                // be missed.
                None if Instant::now() >= self.next_lease_check => {
                    is_alive = self
                        .log
                        .summary(run)
                        .await
                        .map(|summary| self.log.holds_lease(&summary))?;
                    self.next_lease_check = Instant::now() + CHECK_LEASE_EVERY;
                }
                None => {
                    self.next_poll = Instant::now() + POLL_EVERY;
                    return Ok(Some(Vec::new()));
                }
            }
        }
    }
}
