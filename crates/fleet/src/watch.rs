//! Tells a sender why its work is not moving, and has it give up on a store that stays away.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{
    Warn,
    bucket::{Bucket, OUTAGE_TIMEOUT},
    temporal::Temporal,
    worker::presence::{self, GONE_AFTER},
};

const CHECK_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Trouble {
    StoreDown,
    StoreLost,
    TemporalDown,
    NoWorkers,
}

/// What one check has found.
struct Seen {
    /// `None` if the store does not answer.
    workers: Option<usize>,
    temporal_is_up: bool,
}

/// The store's newest outage.
enum Outage {
    None,
    Since(Instant),
    EndedAt(Instant),
}

impl Outage {
    fn judge(&mut self, seen: &Seen, now: Instant) -> Option<Trouble> {
        let Some(workers) = seen.workers else {
            let since = if let Self::Since(since) = *self { since } else { now };
            *self = Self::Since(since);
            let is_lost = now - since >= OUTAGE_TIMEOUT;
            return Some(if is_lost { Trouble::StoreLost } else { Trouble::StoreDown });
        };
        if let Self::Since(_) = self {
            *self = Self::EndedAt(now);
        }
        // Workers announce themselves in the store, so after an outage they all seem gone for a moment.
        let is_too_soon = matches!(*self, Self::EndedAt(end) if now - end < GONE_AFTER);
        if !seen.temporal_is_up {
            Some(Trouble::TemporalDown)
        } else if workers == 0 && !is_too_soon {
            Some(Trouble::NoWorkers)
        } else {
            None
        }
    }
}

struct Watch {
    bucket: Bucket,
    temporal: Temporal,
    warn: Warn,
    outage: Outage,
    last: Option<Trouble>,
}

impl Watch {
    async fn check(&mut self) {
        let bucket = self.bucket.for_probing();
        let began = Instant::now();
        let (temporal, workers) =
            tokio::join!(self.temporal.check(), presence::count(&bucket, &self.temporal.queue));
        let seen = Seen { workers: workers.ok(), temporal_is_up: temporal.is_ok() };
        let trouble = self.outage.judge(&seen, began);
        if trouble != self.last {
            self.last = trouble;
            self.bucket.set_lost(trouble == Some(Trouble::StoreLost));
            if let Some(trouble) = trouble {
                (self.warn)(&self.describe(trouble));
            }
        }
    }

    fn describe(&self, trouble: Trouble) -> String {
        let Temporal { address, queue, .. } = &self.temporal;
        let store = self.bucket.url_of("");
        match trouble {
            Trouble::StoreDown => {
                format!("the store {store} does not answer; the work goes on when it is back")
            }
            Trouble::StoreLost => format!("the store {store} is still down; no longer waiting"),
            Trouble::TemporalDown => {
                format!("Temporal at {address} does not answer; the work goes on when it is back")
            }
            Trouble::NoWorkers => format!(
                "no worker is on the task queue `{queue}`; the work waits until `llm-do worker PATH` starts one"
            ),
        }
    }
}

/// Checks now, and from then on in the background.
pub(crate) async fn start(bucket: Bucket, temporal: Temporal, warn: Warn) {
    let mut watch = Watch { bucket, temporal, warn, outage: Outage::None, last: None };
    watch.check().await;
    tokio::spawn(async move {
        loop {
            sleep(CHECK_EVERY).await;
            watch.check().await;
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The trouble at each check, given its second and the workers that the store lists.
    fn judged<const N: usize>(checks: [(u64, Option<usize>); N]) -> [Option<Trouble>; N] {
        let mut outage = Outage::None;
        let start = Instant::now();
        checks.map(|(second, workers)| {
            let seen = Seen { workers, temporal_is_up: true };
            outage.judge(&seen, start + Duration::from_secs(second))
        })
    }

    #[test]
    fn the_store_is_lost_after_two_minutes_without_a_break() {
        let [.., before, after] =
            judged([(0, None), (50, Some(1)), (60, None), (179, None), (180, None)]);
        assert_eq!([before, after], [Some(Trouble::StoreDown), Some(Trouble::StoreLost)]);
    }

    #[test]
    fn workers_are_not_blamed_for_an_outage_of_the_store() {
        let [.., at_once, later] = judged([(0, None), (60, Some(0)), (70, Some(0))]);
        assert_eq!([at_once, later], [None, Some(Trouble::NoWorkers)]);
    }

    #[test]
    fn a_queue_without_workers_is_reported_at_once() {
        assert_eq!(judged([(0, Some(0))]), [Some(Trouble::NoWorkers)]);
    }
}
