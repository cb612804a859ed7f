//! Keeps the requests to one provider within its rate limit: both the configured limit and the one
//! inferred from its rate-limit errors. Requests are admitted first in, first out. `schedule`
//! computes when the next one may go, and `pace` infers the limit.

mod pace;
mod schedule;
#[cfg(test)]
mod tests;

use std::{
    num::NonZeroU64,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::{Instant, sleep, sleep_until};

use self::schedule::Schedule;
pub(crate) use self::schedule::Ticket;

/// A shorter wait is not worth an event.
const NOTABLE_WAIT: Duration = Duration::from_millis(100);
/// A wait is reported again once it has outlasted its estimate by this much.
const REPORT_SLACK: Duration = Duration::from_millis(500);

/// How many processes share the providers' configured rate limits. Clones share one counter.
#[derive(Clone, Default)]
pub struct RateShare(Arc<AtomicU32>);

impl RateShare {
    /// Limits this process to an equal share among `processes`.
    pub fn divide_by(&self, processes: usize) {
        self.0.store(processes.min(100_000) as u32, Relaxed);
    }
}

pub(crate) struct Limiter {
    pub(crate) share: RateShare,
    schedule: Mutex<Schedule>,
    /// Held by the request at the head of the queue. Tokio's mutex is fair, so its waiters are the
    /// queue.
    queue: tokio::sync::Mutex<()>,
    /// How many requests have joined the queue, and how many have left it.
    joined: AtomicU64,
    left: AtomicU64,
    counts_tokens: bool,
}

/// On drop, counts a request as having left the queue, so that a cancelled request counts too.
struct QueueGuard<'a>(&'a AtomicU64);

impl Drop for QueueGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}

impl Limiter {
    pub(crate) fn new(
        requests_per_minute: Option<NonZeroU64>,
        tokens_per_minute: Option<NonZeroU64>,
    ) -> Self {
        Self {
            share: RateShare::default(),
            schedule: Mutex::new(Schedule::new(requests_per_minute, tokens_per_minute)),
            queue: tokio::sync::Mutex::default(),
            joined: 0.into(),
            left: 0.into(),
            counts_tokens: tokens_per_minute.is_some(),
        }
    }

    pub(crate) fn counts_tokens(&self) -> bool {
        self.counts_tokens
    }

    /// Waits until a request of about `tokens` may be sent, and passes each estimate of that wait to `report`.
    pub(crate) async fn admit<R: Future<Output = ()>>(
        &self,
        tokens: u64,
        report: impl Fn(Duration) -> R,
    ) -> Ticket {
        let (number, _place) = (self.joined.fetch_add(1, Relaxed), QueueGuard(&self.left));
        let turn = async {
            let _turn = self.queue.lock().await;
            loop {
                let admitted = self.schedule().try_admit(tokens, Instant::now());
                match admitted {
                    Ok(ticket) => return ticket,
                    // Check again every second: a reply that used fewer tokens than estimated may
                    // make room.
                    Err(ready_at) => {
                        sleep_until(ready_at.min(Instant::now() + Duration::from_secs(1))).await;
                    }
                }
            }
        };
        // Reports run concurrently with the wait, so that a run whose events are read slowly does
        // not block the queue for other runs.
        let reports = async {
            loop {
                let ahead = number.saturating_sub(self.left.load(Relaxed));
                let delay = self.schedule().expected_wait(tokens, ahead, Instant::now());
                if delay >= NOTABLE_WAIT {
                    report(delay).await;
                }
                sleep(delay + REPORT_SLACK).await;
            }
        };
        tokio::select! {
            biased;
            ticket = turn => ticket,
            never = reports => never,
        }
    }

    /// Replaces a request's estimated token count with the actual one.
    pub(crate) fn settle(&self, ticket: Ticket, tokens: u64) {
        if self.counts_tokens {
            self.schedule().settle(ticket, tokens);
        }
    }

    /// Slows all requests down, because the provider answered this one with a rate-limit error.
    pub(crate) fn refused(&self, ticket: Ticket, retry_after: Option<Duration>) {
        self.schedule().refused(ticket, retry_after, Instant::now());
    }

    fn schedule(&self) -> MutexGuard<'_, Schedule> {
        let mut schedule = self.schedule.lock().unwrap_or_else(PoisonError::into_inner);
        schedule.sharers = self.share.0.load(Relaxed).max(1);
        schedule
    }
}
