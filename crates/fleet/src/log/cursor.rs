//! A position in a run's chunks.

use std::time::Duration;

use futures_util::future::try_join_all;
use llm_do_host::project::{
    RuntimeEvent,
    events::{EventKind, RunId},
};

use super::records::{Chunk, chunk_key};
use crate::bucket::{Bucket, Result};

const MAX_AT_ONCE: u64 = 16;

/// How often a live run is polled. Each poll is a request, which a hosted store charges for.
pub(crate) const POLL_EVERY: Duration = Duration::from_millis(150);

/// How far a run's chunks have been read.
#[derive(Clone, Default)]
pub(crate) struct Cursor {
    pub(super) next: u64,
    /// How many consecutive reads have found all the chunks that they asked for. The higher it is,
    /// the more are requested at once.
    pub(super) hits: u32,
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
