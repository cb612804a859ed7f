//! Reads a run's chunks in order.

use std::time::Duration;

use llm_do_host::{
    LogReader,
    project::{RuntimeEvent, events::EventKind, journal::Header, runtime::async_trait},
};
use tokio::time::{Instant, sleep_until};

use super::{
    cursor::{Cursor, POLL_EVERY},
    object_log::ObjectLog,
    records::Chunk,
};
use crate::bucket::Result;

const CHECK_LEASE_EVERY: Duration = Duration::from_secs(2);

pub(super) struct Reader {
    pub(super) log: ObjectLog,
    pub(super) header: Header,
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
