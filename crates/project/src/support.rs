//! Helpers that llm-do's higher crates share with this one. They are not part of the stable API.

pub use llm_do_providers::RateShare;
pub use llm_do_tools::{
    Buffers, FileAttachments, LoginState, MAX_ATTACHMENT_BYTES, McpPrompt, McpServer, McpTransport,
    SandboxedShells, attachment_from_bytes, run_program, text,
};

pub use crate::document::{Document, UnknownKeys};

/// The folder of a project's eval files.
pub const EVALS_FOLDER: &str = "evals";
