//! [`Model`](llm_do_runtime::Model)s: one for each wire dialect, and one that follows a script.
//!
//! A vendor that speaks a known dialect is a row of a table, not code. This crate knows nothing of
//! projects, tools or displays.

mod chat;
mod config;
mod http;
mod registry;
mod script;
mod vendors;

pub use config::{Dialect, ProviderConfig};
pub use registry::{ProviderError, Providers};
pub use script::{Script, ScriptModel};
