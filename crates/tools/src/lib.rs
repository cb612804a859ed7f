//! The built-in [`Tool`](llm_do_runtime::Tool)s. This crate knows nothing of projects, models or
//! displays: it is handed folders and settings.
//!
//! It is a part of `llm-do-project`, and its items may change in any release.

mod attachments;
mod blocking;
mod command;
mod filesystem;
mod mcp;
mod paging;
mod process;
mod python;
mod root;
mod search;
mod shell;
pub mod text;
mod web;

pub use attachments::{FileAttachments, MAX_ATTACHMENT_BYTES, attachment_from_bytes};
pub use command::CommandTool;
pub use filesystem::{FileTools, filesystem};
pub use mcp::{McpServer, McpTimeouts, McpTransport};
pub use python::{Python, PythonFault, PythonPlan};
pub use search::file_search;
pub use shell::{ShellAccess, Shells};
pub use web::{SearchEngine, web_fetch, web_search};
