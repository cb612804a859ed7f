//! MCP servers as toolsets, with logins. It is the client of the Model Context Protocol, on rmcp.
//!
//! It is a part of `llm-do-project`, and its items may change in any release.

mod connection;
mod exchange;
mod failure;
mod http;
mod link;
mod listed;
mod listing;
mod lock;
mod names;
mod oauth;
mod old_sse;
mod probe;
mod prompts;
mod questions;
mod request;
mod resources;
mod result;
mod selection;
mod server;
mod settings;
mod start;
mod stdio;
mod tap;
mod task;
mod tool;
mod upkeep;

pub use oauth::{LoginState, McpLogin, PendingLogin};
pub use prompts::McpPrompt;
pub use selection::McpSelection;
pub use server::McpServer;
pub use settings::{McpTimeouts, McpTransport};
