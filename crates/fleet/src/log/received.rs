//! What a process remembers of its inbox between polls.

use llm_do_host::project::events::RunId;
use tokio::time::Instant;

#[derive(Default)]
pub(super) struct Received {
    pub(super) looked_at: Option<Instant>,
    /// Name, run and text.
    pub(super) waiting: Vec<(String, RunId, String)>,
    /// The messages that have been replied to but are still listed.
    pub(super) taken: Vec<String>,
}
