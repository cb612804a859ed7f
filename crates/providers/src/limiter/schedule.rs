//! When the next request may be sent.

use std::{collections::VecDeque, num::NonZeroU64, time::Duration};

use tokio::time::Instant;

use super::pace::Pace;

const MINUTE: Duration = Duration::from_secs(60);
/// The pause after a refusal that asks for none.
const USUAL_PAUSE: Duration = Duration::from_secs(1);
/// The runtime fails a request that is asked to wait for longer, so the others need not wait either.
const LONGEST_PAUSE: Duration = MINUTE;
/// No rate is measured over more time than this.
const REMEMBERED_TIME: Duration = Duration::from_secs(180);
const REMEMBERED_REQUESTS: usize = 100_000;
/// Timers fire a millisecond or so late, which would slow a very high rate by much.
const FORGIVEN_LATENESS: Duration = Duration::from_millis(2);

/// Names a request that was let through.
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
    /// The stated time between two requests.
    spacing: Duration,
    tokens_per_minute: Option<NonZeroU64>,
    /// The recent requests that were not refused, oldest first.
    sent: VecDeque<Sent>,
    /// The number of the next ticket.
    issued: u64,
    last_sent_at: Option<Instant>,
    /// What the newest refusals have shown, and the first ticket that was issued after them.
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
            sent: VecDeque::new(),
            issued: 0,
            last_sent_at: None,
            pace: None,
        }
    }

    /// Counts a request as sent, or says when to ask again.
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
        let is_fast = self.interval(now) < 10 * FORGIVEN_LATENESS;
        let on_time = ready_at.filter(|&ready_at| is_fast && now - ready_at <= FORGIVEN_LATENESS);
        self.last_sent_at = Some(on_time.unwrap_or(now));
        Ok(ticket)
    }

    /// About how long a request waits that has `ahead` like it in front.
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
        let pause = retry_after.unwrap_or(USUAL_PAUSE);
        self.position(ticket).and_then(|position| self.sent.remove(position));
        match &mut self.pace {
            _ if pause > LONGEST_PAUSE => {}
            // It was on its way when the last refusal came, so it belongs to the same overload.
            Some((pace, first_after)) if ticket.number < *first_after => {
                pace.also_refused(ticket.sent_at, now + pause)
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
        self.pace.as_ref().map_or(Duration::ZERO, |(pace, _)| pace.interval(now)).max(self.spacing)
    }

    fn ready_at(&self, tokens: u64, now: Instant) -> Option<Instant> {
        let spaced = self.last_sent_at.map(|last| last + self.interval(now));
        let resumed = self.pace.as_ref().map(|(pace, _)| pace.resumes_at);
        spaced.max(resumed).max(self.room_at(tokens, now))
    }

    /// When the last minute's tokens leave room for `tokens` more. A request that is larger than
    /// the whole limit gets a minute to itself.
    fn room_at(&self, tokens: u64, now: Instant) -> Option<Instant> {
        let most = self.tokens_per_minute?.get();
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
