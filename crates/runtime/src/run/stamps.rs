//! The ids and the durations that events carry.

use std::time::Duration;

use crate::events::RunId;

/// An id that no other run has.
pub fn new_run_id() -> RunId {
    uuid::Uuid::new_v4().simple().to_string().as_str().into()
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
