//! The one place where a run's events get their order, their time and their numbers.

use std::{
    pin::pin,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use tokio::{
    sync::{Notify, oneshot},
    time::Instant,
};

use crate::{
    events::{AgentEvent, EventKind, RunId, RuntimeEvent},
    run::stamps::millis,
};

/// Emitters wait while this many events are queued. This bounds memory, and how far a display can
/// lag.
const CAPACITY: usize = 256;
const DELTAS_WAIT: Duration = Duration::from_millis(1);

pub(crate) struct Queued {
    pub(crate) event: RuntimeEvent,
    /// Signalled once the callback has accepted the event, and dropped if it fails to.
    pub(crate) receipt: Option<oneshot::Sender<()>>,
}

/// Counters for ids, which must increase in the order of the events.
#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) steps: u64,
    pub(crate) messages: u64,
    pub(crate) approvals: u64,
    pub(crate) open_approvals: u64,
}

#[derive(Default)]
struct State {
    events: Vec<Queued>,
    counters: Counters,
    closed: bool,
}

/// An event joins the queue at once, and its emitter waits for room afterwards. So an emitter that
/// is cancelled while it waits has lost nothing.
pub(crate) struct EventQueue {
    run_id: RunId,
    started: Instant,
    started_unix_ms: u64,
    state: Mutex<State>,
    /// Wakes [`batch_deltas`](Self::batch_deltas), which signals `wake_reader` after a delay.
    filled: Notify,
    wake_reader: Notify,
    drained: Notify,
}

/// Exclusive access to the end of the queue.
pub(crate) struct Tail<'a> {
    queue: &'a EventQueue,
    state: MutexGuard<'a, State>,
}

impl Tail<'_> {
    pub(crate) fn counters(&mut self) -> &mut Counters {
        &mut self.state.counters
    }

    pub(crate) fn push(&mut self, kind: EventKind) {
        self.push_with_receipt(kind, None);
    }

    pub(crate) fn push_with_receipt(
        &mut self,
        kind: EventKind,
        receipt: Option<oneshot::Sender<()>>,
    ) {
        let is_delta = matches!(
            kind,
            EventKind::Agent {
                event: AgentEvent::TextDelta { .. } | AgentEvent::ReasoningDelta { .. },
                ..
            }
        );
        if !is_delta || self.state.events.len() == CAPACITY / 2 {
            self.queue.wake_reader.notify_one();
        } else if self.state.events.is_empty() {
            self.queue.filled.notify_one();
        }
        self.state.events.push(Queued { event: self.queue.stamp(kind), receipt });
    }

    pub(crate) fn is_full(&self) -> bool {
        self.state.events.len() >= CAPACITY
    }
}

impl EventQueue {
    pub(crate) fn new(run_id: RunId) -> Self {
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            run_id,
            started: Instant::now(),
            started_unix_ms: millis(since_epoch),
            state: Mutex::default(),
            filled: Notify::new(),
            wake_reader: Notify::new(),
            drained: Notify::new(),
        }
    }

    pub(crate) fn elapsed_ms(&self) -> u64 {
        millis(self.started.elapsed())
    }

    /// Adds the time from the monotonic clock, so that a change of the wall clock cannot reorder
    /// events.
    pub(crate) fn stamp(&self, kind: EventKind) -> RuntimeEvent {
        RuntimeEvent::new(self.run_id.clone(), self.started_unix_ms + self.elapsed_ms(), kind)
    }

    pub(crate) fn tail(&self) -> Tail<'_> {
        Tail { queue: self, state: self.state.lock().unwrap_or_else(PoisonError::into_inner) }
    }

    pub(crate) async fn room(&self) {
        let mut drained = pin!(self.drained.notified());
        drained.as_mut().enable();
        if self.tail().is_full() {
            drained.await;
        }
    }

    /// Closes the queue. No more events will be added.
    pub(crate) fn close(&self) {
        self.tail().state.closed = true;
        self.wake_reader.notify_one();
    }

    /// Wakes the reader a moment after a delta arrives, and never returns. Waking the reader and
    /// writing the output for each delta would cost more than all the other work on it.
    pub(crate) async fn batch_deltas(&self) -> std::convert::Infallible {
        loop {
            self.filled.notified().await;
            tokio::time::sleep(DELTAS_WAIT).await;
            self.wake_reader.notify_one();
        }
    }

    /// Moves all queued events into the empty `batch`. Returns false once the queue is closed and
    /// empty.
    pub(crate) async fn take(&self, batch: &mut Vec<Queued>) -> bool {
        loop {
            let closed = {
                let mut tail = self.tail();
                std::mem::swap(&mut tail.state.events, batch);
                tail.state.closed
            };
            if !batch.is_empty() {
                self.drained.notify_waiters();
                return true;
            }
            if closed {
                return false;
            }
            self.wake_reader.notified().await;
        }
    }
}
