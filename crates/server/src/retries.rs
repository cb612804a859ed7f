//! The official SDKs send a request again when it times out. That would run the agent again, side
//! effects and all, so such a retry is refused.

use std::{
    collections::VecDeque,
    hash::{BuildHasher, RandomState},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use axum::http::HeaderMap;
use llm_do_project::events::RunId;

use crate::{api::response_id, error::ApiError};

const RETRY_COUNT: &str = "x-stainless-retry-count";
/// The SDKs wait 8 s at most before a retry.
const REMEMBERED_FOR: Duration = Duration::from_secs(30);
const MAX_REMEMBERED: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Digest(u64);

/// The requests whose clients left while they waited for a whole response.
#[derive(Default)]
pub(crate) struct Abandoned {
    hasher: RandomState,
    requests: Mutex<VecDeque<(Digest, RunId, Instant)>>,
}

impl Abandoned {
    fn requests(&self) -> MutexGuard<'_, VecDeque<(Digest, RunId, Instant)>> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Refuses a retry of one of them.
    pub(crate) fn check(&self, headers: &HeaderMap, body: &[u8]) -> Result<Digest, ApiError> {
        let digest = Digest(self.hasher.hash_one(body));
        if headers.get(RETRY_COUNT).is_none_or(|count| count == "0") {
            return Ok(digest);
        }
        let mut requests = self.requests();
        let found = requests
            .iter()
            .rposition(|(own, _, at)| *own == digest && at.elapsed() < REMEMBERED_FOR);
        let Some((_, run, _)) = found.and_then(|at| requests.remove(at)) else { return Ok(digest) };
        let message = format!(
            "this request timed out, and a retry would repeat what its tools have done; its response, {}, \
             was cancelled, and `previous_response_id` resumes it; raise the client's timeout, or stream",
            response_id(&run)
        );
        Err(ApiError::new(400, "timed_out", message))
    }

    /// Waits for `end`. If that wait is dropped, the request is remembered.
    pub(crate) async fn watch<F: Future>(&self, digest: Digest, run: RunId, end: F) -> F::Output {
        let mut watch = Watch(self, Some((digest, run)));
        let ended = end.await;
        watch.1 = None;
        ended
    }
}

struct Watch<'a>(&'a Abandoned, Option<(Digest, RunId)>);

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let Some((digest, run)) = self.1.take() else { return };
        let mut requests = self.0.requests();
        if requests.len() == MAX_REMEMBERED {
            requests.pop_front();
        }
        requests.push_back((digest, run, Instant::now()));
    }
}
