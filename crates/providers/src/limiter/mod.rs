//! Keeps the requests to one provider within its rate limit: the one that its settings state, and
//! the one that its refusals show. Requests pass in the order that they came.

mod pace;
mod schedule;
#[cfg(test)]
mod tests;

use std::{
    num::NonZeroU64,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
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

pub(crate) struct Limiter {
    schedule: Mutex<Schedule>,
    /// Held by the request whose turn is next. Tokio's lock is fair, so it is also the queue.
    turnstile: tokio::sync::Mutex<()>,
    /// How many requests have joined the queue, and how many have left it.
    joined: AtomicU64,
    left: AtomicU64,
    counts_tokens: bool,
}

/// Counts a request as gone from the queue, also when it is cancelled.
struct Place<'a>(&'a AtomicU64);

impl Drop for Place<'_> {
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
            schedule: Mutex::new(Schedule::new(requests_per_minute, tokens_per_minute)),
            turnstile: tokio::sync::Mutex::default(),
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
        let (number, _place) = (self.joined.fetch_add(1, Relaxed), Place(&self.left));
        let turn = async {
            let _turn = self.turnstile.lock().await;
            loop {
                let admitted = self.schedule().try_admit(tokens, Instant::now());
                match admitted {
                    Ok(ticket) => return ticket,
                    // Looked at again each second, since a reply that used few tokens may make room.
                    Err(ready_at) => {
                        sleep_until(ready_at.min(Instant::now() + Duration::from_secs(1))).await
                    }
                }
            }
        };
        // Beside the wait and not in it, so that one run's slow reader holds up no other run.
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

    /// Corrects a request's tokens to what it really used.
    pub(crate) fn settle(&self, ticket: Ticket, tokens: u64) {
        if self.counts_tokens {
            self.schedule().settle(ticket, tokens);
        }
    }

    /// Slows every request down, since the provider has refused this one for its rate.
    pub(crate) fn refused(&self, ticket: Ticket, retry_after: Option<Duration>) {
        self.schedule().refused(ticket, retry_after, Instant::now());
    }

    fn schedule(&self) -> MutexGuard<'_, Schedule> {
        self.schedule.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
