//! Computes when the limiter may send the next request, from the configured limits and the rate
//! that `pace` has inferred.

use std::{collections::VecDeque, num::NonZeroU64, time::Duration};

use tokio::time::Instant;

use super::pace::Pace;

const MINUTE: Duration = Duration::from_secs(60);
/// The pause after a rate-limit error that has no `Retry-After`.
const DEFAULT_PAUSE: Duration = Duration::from_secs(1);
/// A longer pause is ignored: the runtime fails the request that was asked to wait so long, so the
/// other requests need not wait either.
const LONGEST_PAUSE: Duration = MINUTE;
/// No rate is measured over more time than this.
const REMEMBERED_TIME: Duration = Duration::from_secs(180);
const REMEMBERED_REQUESTS: usize = 100_000;
/// Timers fire about a millisecond late. Without this allowance, a very high rate would be slowed a
/// lot.
const TIMER_TOLERANCE: Duration = Duration::from_millis(2);

/// Identifies a request that was admitted.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    number: u64,
    sent_at: Instant,
}

struct Sent {
    ticket: Ticket,
    tokens: u64,
}

pub(super) struct Schedule {
    /// The time between two requests that `requests_per_minute` implies.
    spacing: Duration,
    tokens_per_minute: Option<NonZeroU64>,
    /// How many processes share the configured limits.
    pub(super) sharers: u32,
    /// The recent requests that were not refused, oldest first.
    sent: VecDeque<Sent>,
    /// The number of the next ticket.
    issued: u64,
    last_sent_at: Option<Instant>,
    /// The pace inferred from the latest refusals, and the first ticket number issued after them.
    pace: Option<(Pace, u64)>,
}

impl Schedule {
    pub(super) fn new(
        requests_per_minute: Option<NonZeroU64>,
        tokens_per_minute: Option<NonZeroU64>,
    ) -> Self {
        let spacing =
            requests_per_minute.map_or(Duration::ZERO, |count| MINUTE.div_f64(count.get() as f64));
        Self {
            spacing,
            tokens_per_minute,
            sharers: 1,
            sent: VecDeque::new(),
            issued: 0,
            last_sent_at: None,
            pace: None,
        }
    }

    /// Records a request as sent, or returns the time at which to try again.
    pub(super) fn try_admit(&mut self, tokens: u64, now: Instant) -> Result<Ticket, Instant> {
        let ready_at = self.ready_at(tokens, now);
        if let Some(ready_at) = ready_at.filter(|&ready_at| ready_at > now) {
            return Err(ready_at);
        }
        while self.sent.front().is_some_and(|oldest| {
            now - oldest.ticket.sent_at > REMEMBERED_TIME || self.sent.len() >= REMEMBERED_REQUESTS
        }) {
            self.sent.pop_front();
        }
        let ticket = Ticket { number: self.issued, sent_at: now };
        self.issued += 1;
        self.sent.push_back(Sent { ticket, tokens });
        let is_fast = self.interval(now) < 10 * TIMER_TOLERANCE;
        let on_time = ready_at.filter(|&ready_at| is_fast && now - ready_at <= TIMER_TOLERANCE);
        self.last_sent_at = Some(on_time.unwrap_or(now));
        Ok(ticket)
    }

    /// Estimates the wait of a request that has `ahead` similar requests in front of it.
    pub(super) fn expected_wait(&self, tokens: u64, ahead: u64, now: Instant) -> Duration {
        let first = self
            .ready_at(tokens, now)
            .map_or(Duration::ZERO, |at| at.saturating_duration_since(now));
        let for_tokens =
            self.tokens_per_minute.map_or(0.0, |most| (tokens as f64 / most.get() as f64).min(1.0));
        first + self.interval(now).max(MINUTE.mul_f64(for_tokens)).mul_f64(ahead as f64)
    }

    pub(super) fn settle(&mut self, ticket: Ticket, tokens: u64) {
        if let Some(position) = self.position(ticket) {
            self.sent[position].tokens = tokens;
        }
    }

    pub(super) fn refused(&mut self, ticket: Ticket, retry_after: Option<Duration>, now: Instant) {
        let pause = retry_after.unwrap_or(DEFAULT_PAUSE);
        if let Some(position) = self.position(ticket) {
            self.sent.remove(position);
        }
        match &mut self.pace {
            _ if pause > LONGEST_PAUSE => {}
            // This request was in flight when the last refusal came, so it is part of the same
            // overload.
            Some((pace, first_after)) if ticket.number < *first_after => {
                pace.also_refused(ticket.sent_at, now + pause);
            }
            earlier => {
                let accepted_since = |start| {
                    self.sent.iter().rev().take_while(|sent| sent.ticket.sent_at > start).count()
                };
                let pace = Pace::after_refusal(
                    earlier.as_ref().map(|(pace, _)| pace),
                    pause,
                    now,
                    accepted_since,
                );
                *earlier = Some((pace, self.issued));
            }
        }
    }

    fn position(&self, ticket: Ticket) -> Option<usize> {
        self.sent.binary_search_by_key(&ticket.number, |sent| sent.ticket.number).ok()
    }

    fn interval(&self, now: Instant) -> Duration {
        self.pace
            .as_ref()
            .map_or(Duration::ZERO, |(pace, _)| pace.interval(now))
            .max(self.spacing * self.sharers)
    }

    fn ready_at(&self, tokens: u64, now: Instant) -> Option<Instant> {
        let spaced = self.last_sent_at.map(|last| last + self.interval(now));
        let resumed = self.pace.as_ref().map(|(pace, _)| pace.resumes_at);
        spaced.max(resumed).max(self.room_at(tokens, now))
    }

    /// When the last minute's tokens leave room for `tokens` more. A request that is larger than
    /// the whole limit gets a minute to itself.
    fn room_at(&self, tokens: u64, now: Instant) -> Option<Instant> {
        let most = (self.tokens_per_minute?.get() / u64::from(self.sharers)).max(1);
        let mut total = tokens.min(most);
        let mut newest_first =
            self.sent.iter().rev().take_while(|sent| now - sent.ticket.sent_at < MINUTE);
        let in_the_way = newest_first.find(|sent| {
            total = total.saturating_add(sent.tokens);
            total > most
        })?;
        Some(in_the_way.ticket.sent_at + MINUTE)
    }
}
