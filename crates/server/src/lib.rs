//! Serves a project's agents as an OpenAI-compatible API.
//!
//! It is one more reader of a run's events; the runtime knows nothing of it. A response is a pure
//! function of those events, so a stored one is rebuilt from the run's journal, and nothing else is kept.
//!
//! The items that docs/library.md shows keep working in later releases. The rest of this crate may
//! change in any release.

mod api;
mod body;
mod chat;
mod compact;
mod continuation;
mod error;
mod guard;
mod idempotency;
mod launch;
mod metrics;
mod references;
mod relay;
mod request;
mod request_digest;
mod retries;
mod routes;
mod serve;
mod socket;
mod state;
mod stored;
mod translate;
mod wire;

pub use serve::Server;
