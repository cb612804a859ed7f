//! The built-in [`Tool`](llm_do_runtime::Tool)s. This crate knows nothing of projects, models or
//! displays: it is handed folders and settings.
//!
//! It is a part of `llm-do-project`, and its items may change in any release.

mod attachments;
mod blocking;
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "parts serve only the sandbox"))]
mod boundary;
pub mod claude_names;
mod command;
mod filesystem;
mod hooks;
mod mcp;
mod paging;
mod process;
mod python;
mod root;
mod sandbox;
mod search;
mod shell;
pub mod text;
mod web;

pub use attachments::{FileAttachments, MAX_ATTACHMENT_BYTES, attachment_from_bytes};
pub use boundary::{Boundary, ProjectPaths, Reader};
pub use command::CommandTool;
pub use filesystem::{Buffers, FileTools, code, filesystem};
pub use hooks::{CommandHook, HookCommand, HookMatcher, HookOwner};
pub use mcp::{
    LoginState, McpLogin, McpPrompt, McpSelection, McpServer, McpTimeouts, McpTransport,
    PendingLogin,
};
pub use process::run_program;
pub use python::{Python, PythonFault, PythonPlan};
#[doc(hidden)]
pub use root::without_dots;
pub use sandbox::CommandLimits;
pub use search::file_search;
pub use shell::{
    SandboxedProgram, SandboxedShells, ShellAccess, Shells, UNSANDBOXED_RULE,
    why_no_command_matches,
};
pub use web::{SearchEngine, web_fetch, web_search};
