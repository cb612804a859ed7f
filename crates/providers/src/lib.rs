//! Implementations of [`Model`](llm_do_runtime::Model): one for each dialect (a provider's HTTP API
//! format), and one that follows a script.
//!
//! A vendor that speaks a known dialect is a row of a table, not code. This crate knows nothing of
//! projects, tools or displays.
//!
//! It is a part of `llm-do-project`, and its items may change in any release.

mod anthropic;
mod catalogue;
mod chat;
mod clouds;
mod config;
mod content;
mod credentials;
mod dispatch;
mod encoder;
mod exchange;
mod gemini;
mod history;
mod hosted;
mod http;
mod json;
mod limiter;
mod names;
mod ollama;
mod prices;
mod recipient;
mod refusals;
mod registry;
mod responses;
mod script;
mod setup;
mod vendors;
mod wire;

pub use catalogue::{Listing, ModelInfo};
pub use config::{Dialect, KeyCommand, ModelConfig, Price, ProviderConfig};
#[doc(hidden)]
pub use limiter::RateShare;
pub use registry::Providers;
pub use script::{Script, ScriptModel};
pub use setup::ProviderError;
pub use wire::{WireBody, WireError, wire_body};
