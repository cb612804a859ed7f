//! The official SDKs send a request again when it times out or loses its connection. That would run
//! the agent again, side effects and all, so such a retry is refused.
//!
//! The retry may reach a server that has restarted, or another one on the same store. So before a
//! run's first side effect, its request is noted in the store, as the empty file
//! `unanswered/<digest of the request>.<run>`. The note is removed when the client has its answer.
//!
//! A refusal can be lost too, and then the client retries with a higher count. So a refused retry's
//! count is kept, in the note as well, and a higher one is refused again. A count that is no higher
//! comes from a new request with the same body, such as one that first met a 429, and that one runs.

use std::{
    collections::VecDeque,
    fs, io,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use axum::http::HeaderMap;
use llm_do_host::Host;
use llm_do_project::{
    events::RunId,
    journal::{Store, digest, open_private},
};

use crate::{api::response_id, error::ApiError, request_digest::Digest};

const RETRY_COUNT: &str = "x-stainless-retry-count";
/// The SDKs wait 8 s at most before a retry.
const REMEMBERED_FOR: Duration = Duration::from_secs(30);
const MAX_REMEMBERED: usize = 4096;
/// How long a note is kept. It is written early in its request, and the SDKs wait ten minutes for
/// an answer.
const NOTED_FOR: Duration = Duration::from_secs(3600);

/// A request whose client has disconnected, whether or not its run had side effects.
struct Abandoned {
    request: Digest,
    run: RunId,
    last_seen: Instant,
    /// The count of the last retry that was refused, or 0.
    refused: u32,
}

/// The requests whose clients are waiting for a whole response, or left before they had it.
pub(crate) struct Unanswered {
    abandoned: Mutex<VecDeque<Abandoned>>,
    folder: Option<PathBuf>,
    project: String,
}

impl Unanswered {
    pub(crate) fn new(store: Option<&Store>, project: String) -> Self {
        let folder = store.map(|store| store.folder().join("unanswered"));
        let unanswered = Self { abandoned: Mutex::default(), folder, project };
        // Reading the notes removes those that have expired.
        unanswered.notes();
        unanswered
    }

    fn abandoned(&self) -> MutexGuard<'_, VecDeque<Abandoned>> {
        self.abandoned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn notes(&self) -> Vec<(Digest, RunId)> {
        let entries = self.folder.iter().flat_map(fs::read_dir).flatten().flatten();
        let notes = entries.filter_map(|entry| {
            if entry.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age > NOTED_FOR) {
                let _ = fs::remove_file(entry.path());
                return None;
            }
            let name = entry.file_name();
            let (digest, run) = name.to_str()?.split_once('.')?;
            Some((Digest(digest.into()), run.into()))
        });
        notes.collect()
    }

    fn path(&self, Digest(digest): &Digest, run: &RunId) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{digest}.{run}")))
    }

    /// The count of the last refused retry that a note holds, or 0.
    fn refused(&self, request: &Digest, run: &RunId) -> u32 {
        let count = || fs::read_to_string(self.path(request, run)?).ok()?.parse().ok();
        count().unwrap_or(0)
    }

    /// Refuses a retry of an unanswered request. This blocks the thread.
    pub(crate) fn check(
        &self,
        host: &Host,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Digest, ApiError> {
        let request = Digest(digest(format!("{}{}", digest(body), self.project).as_bytes()));
        let count = headers
            .get(RETRY_COUNT)
            .map_or(0, |count| count.to_str().ok().and_then(|text| text.parse().ok()).unwrap_or(1));
        if count == 0 || headers.contains_key(crate::idempotency::HEADER) {
            return Ok(request);
        }
        let abandoned = {
            let mut abandoned = self.abandoned();
            let found = abandoned.iter_mut().rfind(|own| {
                own.request == request
                    && own.refused < count
                    && own.last_seen.elapsed() < REMEMBERED_FOR
            });
            found.map(|own| {
                (own.refused, own.last_seen) = (count, Instant::now());
                own.run.clone()
            })
        };
        // A run that is live here and not abandoned belongs to another client that sent the same
        // request.
        let noted = || {
            self.notes().into_iter().find(|(own, run)| {
                *own == request && host.live(run).is_none() && self.refused(own, run) < count
            })
        };
        let Some(run) = abandoned.or_else(|| noted().map(|(_, run)| run)) else {
            return Ok(request);
        };
        if let Some(note) = self.path(&request, &run).filter(|note| note.exists()) {
            // If this fails, the note stays as it was, and refuses more retries rather than fewer.
            let _ = fs::write(note, count.to_string());
        }
        let message = format!(
            "this request timed out or lost its connection, and a retry would repeat what its tools have done; its response \
             is {}, and `previous_response_id` resumes that; raise the client's timeout, or stream",
            response_id(&run)
        );
        Err(ApiError::new(400, "timed_out", message))
    }

    /// Notes that `run`, which answers `request`, is about to have a side effect. It blocks.
    pub(crate) fn write_note(&self, request: &Digest, run: &RunId) -> io::Result<()> {
        let Some(note) = self.path(request, run) else { return Ok(()) };
        open_private(&note)?.sync_all()
    }

    fn remove_note(&self, request: &Digest, run: &RunId) {
        if let Some(path) = self.path(request, run) {
            // The note exists only if the run had a side effect.
            let _ = fs::remove_file(path);
        }
    }

    /// Waits for `end`. If that wait is dropped, the request is remembered.
    pub(crate) async fn watch<F: Future>(&self, request: Digest, run: RunId, end: F) -> F::Output {
        let mut watch = Watch(self, Some((request, run)));
        let ended = end.await;
        if let Some((request, run)) = watch.1.take() {
            self.remove_note(&request, &run);
        }
        ended
    }
}

struct Watch<'a>(&'a Unanswered, Option<(Digest, RunId)>);

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let Some((request, run)) = self.1.take() else { return };
        let mut abandoned = self.0.abandoned();
        if abandoned.len() == MAX_REMEMBERED {
            abandoned.pop_front();
        }
        abandoned.push_back(Abandoned { request, run, last_seen: Instant::now(), refused: 0 });
    }
}
