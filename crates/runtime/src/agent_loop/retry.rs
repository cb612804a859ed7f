//! Whether, and when, a failed model request is made again.

use std::time::Duration;

use crate::agent::model::{ModelError, ModelErrorKind};

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(16);
/// A provider that asks for a longer wait is out of quota, so the user is told at once.
const LONGEST_REQUESTED_WAIT: Duration = Duration::from_secs(60);
const LONGEST_TOTAL_WAIT: Duration = Duration::from_secs(300);
const UNREACHABLE_RETRIES: u32 = 2;
/// A request that is rate limited this many times, while others get through, is probably too large
/// for the limit.
const MAX_RETRIES_WHILE_SERVING: u32 = 100;

/// The retries of one request.
pub(crate) struct Retries {
    allowed: u32,
    pub(crate) made: u32,
    /// How many retries have counted towards `allowed`.
    counted: u32,
    waited: Duration,
    /// How many requests the provider had served when it last refused this one.
    served_count: Option<u64>,
}

impl Retries {
    pub(crate) fn new(allowed: u32) -> Self {
        Self { allowed, made: 0, counted: 0, waited: Duration::ZERO, served_count: None }
    }

    /// Returns the wait before the next attempt, or the error message if there will be none.
    pub(crate) fn after(&mut self, error: &ModelError) -> Result<Duration, String> {
        let (allowed, requested) = match error.kind() {
            ModelErrorKind::Transient(requested) => (self.allowed, requested),
            ModelErrorKind::Unreachable => (self.allowed.min(UNREACHABLE_RETRIES), None),
            ModelErrorKind::ContextOverflow | ModelErrorKind::Fatal => {
                return Err(error.to_string());
            }
        };
        if let Some(wait) = requested.filter(|&wait| wait > LONGEST_REQUESTED_WAIT) {
            return Err(format!("{error} (the provider says to try again in {})", in_words(wait)));
        }
        let before = std::mem::replace(&mut self.served_count, error.served_count);
        let are_others_served = before.is_some() && error.served_count > before;
        if are_others_served && self.made < MAX_RETRIES_WHILE_SERVING {
            (self.counted, self.waited) = (0, Duration::ZERO);
        }
        let delay = requested.unwrap_or_else(|| self.backoff());
        self.waited += delay;
        if self.counted >= allowed || self.waited > LONGEST_TOTAL_WAIT {
            return Err(match self.made {
                0 => error.to_string(),
                retries => format!("{error} (gave up after {} attempts)", retries + 1),
            });
        }
        self.made += 1;
        self.counted += 1;
        Ok(delay)
    }

    /// The wait doubles each time. Up to a quarter is taken off at random, so that concurrent
    /// agents do not all retry at once.
    fn backoff(&self) -> Duration {
        let doubled = FIRST_DELAY.saturating_mul(2_u32.saturating_pow(self.counted));
        doubled.min(LONGEST_BACKOFF).mul_f64(1.0 - fastrand::f64() / 4.0)
    }
}

fn in_words(wait: Duration) -> String {
    let minutes = wait.as_secs().div_ceil(60);
    match (minutes / 60, minutes % 60) {
        (8760.., _) => "more than a year".into(),
        (0, minutes) => format!("{minutes} min"),
        (hours, 0) => format!("{hours} h"),
        (hours, minutes) => format!("{hours} h {minutes} min"),
    }
}
