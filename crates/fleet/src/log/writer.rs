//! Writes a run's events as numbered chunks. A background task does the writing, so a run waits for
//! the store only at events that must survive a crash.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use llm_do_host::{
    LogWriter,
    project::{
        RuntimeEvent,
        events::{Durability, DurabilityTracker, RunId},
        journal::JournalError,
        runtime::{async_trait, network::root_cause},
    },
};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, timeout},
};

use super::{
    object_log::{LEASE, ObjectLog},
    records::{Chunk, Summary, Tally, chunk_key, key},
};
use crate::{bucket::Result, lock, now_ms};

/// How long events that nobody waits for, such as deltas, are gathered into one chunk.
const WRITE_EVERY: Duration = Duration::from_millis(250);
/// When this many events are not yet stored, a run waits for the store at every event.
const MAX_UNSTORED: u64 = 50_000;

#[derive(Default)]
struct Queue {
    events: Mutex<Vec<RuntimeEvent>>,
    wake: Notify,
}

/// Why the store will get no more of a run's events.
#[derive(Clone, Debug, thiserror::Error)]
enum Stopped {
    #[error("another process has taken the run over")]
    TakenOver,
    #[error("the run's writer has stopped")]
    Gone,
    #[error("{}", root_cause(&**.0))]
    Store(Arc<JournalError>),
}

impl From<JournalError> for Stopped {
    fn from(error: JournalError) -> Self {
        Self::Store(error.into())
    }
}

/// How many events the store has.
type Stored = Result<u64, Stopped>;

pub(super) struct Writer {
    log: ObjectLog,
    run: RunId,
    queue: Arc<Queue>,
    stored: watch::Receiver<Stored>,
    appended: u64,
    /// How many events must be stored before a flush returns.
    awaited: u64,
    tracker: DurabilityTracker,
}

impl Writer {
    /// For a run whose first chunk, with the event `first`, is in the store.
    pub(super) fn start(
        log: ObjectLog,
        summary: Summary,
        name: String,
        first: &RuntimeEvent,
    ) -> Self {
        let queue = Arc::<Queue>::default();
        let (report, stored) = watch::channel(Ok(0));
        let run = summary.header.run_id.clone();
        lock(&log.local.writers).insert(run.clone(), true);
        let mut task = Task { log: log.clone(), summary, name, next: 1, tally: Tally::default() };
        task.tally.apply(first);
        let own_queue = queue.clone();
        tokio::spawn(async move {
            if let Err(error) = task.write_all(&own_queue, &report).await {
                report.send_modify(|stored| *stored = Err(error));
            }
            lock(&task.log.local.writers).remove(&task.summary.header.run_id);
        });
        Self {
            log,
            run,
            queue,
            stored,
            appended: 0,
            awaited: 0,
            tracker: DurabilityTracker::default(),
        }
    }

    fn checked(&self, stored: Stored) -> Result<u64> {
        stored.map_err(|why| self.log.bucket.error("write", &key(&self.run, ""), why))
    }
}

#[async_trait]
impl LogWriter for Writer {
    fn append(&mut self, event: &RuntimeEvent) -> Result<()> {
        let stored = self.checked(self.stored.borrow().clone())?;
        lock(&self.queue.events).push(event.clone());
        self.appended += 1;
        // The store is on another machine, so it gives both degrees of durability at once.
        let is_awaited = self.tracker.durability(&event.kind) > Durability::None;
        if is_awaited || self.appended - stored > MAX_UNSTORED {
            self.awaited = self.appended;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        let awaited = self.awaited;
        let is_settled = |stored: &Stored| {
            stored.as_ref().is_err() || stored.as_ref().is_ok_and(|&count| count >= awaited)
        };
        if !is_settled(&self.stored.borrow()) {
            self.queue.wake.notify_one();
        }
        let stored = self.stored.wait_for(is_settled).await.map(|stored| stored.clone());
        self.checked(stored.unwrap_or(Err(Stopped::Gone))).map(drop)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some(is_alive) = lock(&self.log.local.writers).get_mut(&self.run) {
            *is_alive = false;
        }
        self.queue.wake.notify_one();
    }
}

struct Task {
    log: ObjectLog,
    summary: Summary,
    name: String,
    next: u64,
    tally: Tally,
}

impl Task {
    async fn write_all(
        &mut self,
        queue: &Queue,
        report: &watch::Sender<Stored>,
    ) -> Result<(), Stopped> {
        let run = self.summary.header.run_id.clone();
        let mut count = 0;
        let mut renewed = Instant::now();
        loop {
            let _ = timeout(WRITE_EVERY, queue.wake.notified()).await;
            let is_dropped = lock(&self.log.local.writers).get(&run) != Some(&true);
            let events = std::mem::take(&mut *lock(&queue.events));
            count += events.len() as u64;
            for event in events.iter() {
                self.tally.apply(event);
            }
            let is_seal = is_dropped && !self.tally.has_finished;
            if is_seal || !events.is_empty() {
                let events =
                    events.into_iter().map(|event| (event.timestamp_ms, event.kind)).collect();
                let chunk = Chunk { writer: self.name.clone(), start: None, events, is_seal };
                if !self.log.bucket.create(&chunk_key(&run, self.next), &chunk).await? {
                    return Err(Stopped::TakenOver);
                }
                self.next += 1;
            }
            let has_ended = is_seal || self.tally.has_finished;
            if has_ended {
                self.log.close(self.summary.clone(), &self.tally).await?;
            }
            report.send_modify(|stored| *stored = Ok(count));
            if has_ended {
                return Ok(());
            }
            if renewed.elapsed() > LEASE / 3 {
                renewed = Instant::now();
                self.summary.alive_until_ms = now_ms() + LEASE.as_millis() as u64;
                self.log.bucket.put(&key(&run, "summary"), &self.summary).await?;
            }
        }
    }
}
