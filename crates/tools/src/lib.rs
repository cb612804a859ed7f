//! The built-in [`Tool`](llm_do_runtime::Tool)s. This crate knows nothing of projects, models or
//! displays: it is handed folders and settings.
//!
//! It is a part of `llm-do-project`, and its items may change in any release.

mod attachments;
mod blocking;
pub mod claude_names;
mod code_calls;
mod command;
mod filesystem;
mod hooks;
mod lock;
mod paging;
mod python;
mod results;
mod root;
mod search;
mod shell;
mod walk_errors;
mod web;
mod word;

pub use attachments::{FileAttachments, MAX_ATTACHMENT_BYTES, attachment_from_bytes};
pub use code_calls::{CodeCalls, CodeRequest};
pub use command::CommandTool;
pub use filesystem::{Buffers, FileTools, code, filesystem};
pub use hooks::{
    CommandHook, HookCommand, HookDialect, HookMatcher, HookOwner, HookProgram, HookTrigger,
    Notice, NotificationHook, NotifyError,
};
pub use python::{Python, PythonFault, PythonPlan};
pub use search::file_search;
pub use shell::{
    SandboxedProgram, SandboxedShells, ShellAccess, Shells, UNSANDBOXED_RULE,
    why_no_command_matches,
};
pub use web::{SearchEngine, web_fetch, web_search};
