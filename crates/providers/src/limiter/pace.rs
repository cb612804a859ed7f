//! Infers a provider's rate limit from its refusals (rate-limit errors), for `schedule`.
//!
//! After a refusal, all requests pause for as long as the provider asks. They are then evenly
//! spaced, a little below the rate at which they were accepted just before. That rate grows slowly
//! at first, since each new refusal costs a whole pause, and then faster, until the limit is
//! lifted.

use std::time::Duration;

use tokio::time::Instant;

/// The fraction of the measured rate at which requests are sent after a pause.
const HEADROOM: f64 = 0.97;
const SHORTEST_WINDOW: Duration = Duration::from_secs(1);
/// A rate is measured over up to this many windows, to smooth out the provider's window boundaries.
const MEASURED_WINDOWS: u32 = 3;
/// The rate has doubled after this many windows, and is lifted after twice as many.
const WINDOWS_TO_DOUBLE: u32 = 30;
const LONGEST_TIME_TO_DOUBLE: Duration = Duration::from_secs(300);
/// This many accepted requests or fewer say little about the limit. The rate then doubles with each
/// window until the next refusal.
const TOO_FEW_TO_MEASURE: usize = 2;

pub(super) struct Pace {
    pub(super) resumes_at: Instant,
    /// The provider's rate-limit window, assumed to be about as long as the pause that it asks for.
    window: Duration,
    /// The start of the period before the refusal in which the `accepted` requests were sent.
    measured_from: Option<Instant>,
    measured_for: Duration,
    accepted: usize,
    /// Whether there has been a second refusal. A single one may be chance, and causes only the
    /// pause.
    is_confirmed: bool,
    is_first: bool,
}

impl Pace {
    /// `accepted_since` counts the requests that were sent after a given time and not refused.
    pub(super) fn after_refusal(
        earlier: Option<&Self>,
        pause: Duration,
        now: Instant,
        accepted_since: impl Fn(Instant) -> usize,
    ) -> Self {
        let window = pause.max(SHORTEST_WINDOW);
        let earlier = earlier.filter(|earlier| earlier.progress(now) < 2.0);
        let steady_for = earlier
            .filter(|earlier| !earlier.is_searching())
            .map(|earlier| now.saturating_duration_since(earlier.resumes_at));
        let measured_for = steady_for.unwrap_or(window).clamp(window, window * MEASURED_WINDOWS);
        let measured_from = now.checked_sub(measured_for);
        Self {
            resumes_at: now + pause,
            window,
            measured_from,
            measured_for,
            accepted: measured_from.map_or(0, accepted_since),
            is_confirmed: earlier.is_some(),
            is_first: earlier.is_none(),
        }
    }

    /// A request that was counted as accepted has been refused after all.
    pub(super) fn also_refused(&mut self, sent_at: Instant, resumes_at: Instant) {
        self.accepted =
            self.accepted.saturating_sub(usize::from(Some(sent_at) > self.measured_from));
        self.resumes_at = self.resumes_at.max(resumes_at);
        self.is_confirmed = true;
    }

    /// The time to leave between two requests.
    pub(super) fn interval(&self, now: Instant) -> Duration {
        let progress = self.progress(now);
        if !self.is_confirmed || self.accepted == 0 || progress >= 2.0 {
            return Duration::ZERO;
        }
        let doublings = if self.is_searching() {
            now.saturating_duration_since(self.resumes_at).div_duration_f64(self.window)
        } else {
            progress.powi(3)
        };
        self.measured_for.div_f64(self.accepted as f64 * HEADROOM * doublings.exp2())
    }

    fn is_searching(&self) -> bool {
        self.is_first && self.accepted <= TOO_FEW_TO_MEASURE
    }

    /// The time since the pause ended, scaled so that it is 1 when the rate has doubled.
    fn progress(&self, now: Instant) -> f64 {
        let time_to_double = (self.window * WINDOWS_TO_DOUBLE).min(LONGEST_TIME_TO_DOUBLE);
        now.saturating_duration_since(self.resumes_at).div_duration_f64(time_to_double)
    }
}
