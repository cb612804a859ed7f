//! [`Model`](llm_do_runtime::Model)s: one for each wire dialect, and one that follows a script.
//!
//! A vendor that speaks a known dialect is a row of a table, not code. This crate knows nothing of
//! projects, tools or displays.
//!
//! It is a part of `llm-do-project`, and its items may change in any release.

mod anthropic;
mod chat;
mod config;
mod content;
mod dispatch;
mod gemini;
mod hosted;
mod http;
mod json;
mod prices;
mod registry;
mod responses;
mod script;
mod vendors;

pub use config::{Dialect, ModelConfig, Price, ProviderConfig};
pub use registry::{ProviderError, Providers};
pub use script::{Script, ScriptModel};
