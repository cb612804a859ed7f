//! Reads a project's files and links them into a ready [`Runtime`]. A program that embeds llm-do
//! needs only this crate, which knows nothing of terminals or displays.
//!
//! The items that docs/library.md shows keep working in later releases. The rest of this crate may
//! change in any release.
//!
//! ```
//! use llm_do_project::{Project, RuntimeEvent};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # std::env::set_current_dir("../../examples/three-ways")?;
//! let project = Project::builder("rater.agent").model("script:offline.yaml").load()?;
//! let on_event = |event: &RuntimeEvent| eprintln!("{event:?}");
//! let answer = project.runtime().run("Nobody can log in.", on_event).await.into_result()?;
//! assert_eq!(answer, "5");
//! # Ok(()) }
//! ```

mod agent_file;
mod agents_md;
mod available_models;
mod builder;
mod config;
mod diagnostic;
#[doc(hidden)]
pub mod document;
mod dotenv;
mod env_file;
mod frontmatter;
mod init;
mod kept_rules;
mod link;
mod manifest;
mod options;
mod origin;
mod project;
mod skills;
mod sources;
mod subagent;
mod workflow_file;

pub use available_models::AvailableModels;
pub use builder::ProjectBuilder;
pub use diagnostic::{Diagnostic, LoadError, Report, Severity};
pub use init::{init, init_coder};
#[doc(hidden)]
pub use kept_rules::KeptRules;
#[doc(hidden)]
pub use link::check_tool_name;
pub use llm_do_journal as journal;
#[doc(hidden)]
pub use llm_do_mcp_client as mcp_client;
#[doc(hidden)]
pub use llm_do_providers as providers;
pub use llm_do_providers::{Listing as ProviderListing, ModelInfo};
pub use llm_do_runtime::{
    self as runtime, CancelHandle, Checkpoint, EventCallback, FnTool, Hook, HookEvent, Outcome,
    RunRequest, Runtime, RuntimeEvent, ToolContext, ToolError, events,
};
#[doc(hidden)]
pub use llm_do_sandbox as sandbox;
pub use llm_do_script::run_engine_if_asked;
#[doc(hidden)]
pub use llm_do_tools as tools;
#[doc(hidden)]
pub use llm_do_tools::{Notice, NotifyError};
#[doc(hidden)]
pub use manifest::EVALS_FOLDER;
pub use project::{Project, default_store};
use serde_json::Value;

/// The JSON Schema of an `.agent` file's frontmatter.
pub fn agent_schema() -> Value {
    schemars::schema_for!(agent_file::Frontmatter).to_value()
}

/// The JSON Schema of `project.json`.
pub fn project_schema() -> Value {
    schemars::schema_for!(manifest::Manifest).to_value()
}

/// The JSON Schema of the user's `config.json`.
pub fn config_schema() -> Value {
    schemars::schema_for!(config::Config).to_value()
}

/// The JSON Schema of the file behind a `script:` model.
pub fn script_schema() -> Value {
    schemars::schema_for!(llm_do_providers::Script).to_value()
}
