//! Reads a project's files and links them into a ready [`Runtime`]. A program that embeds llm-do
//! needs only this crate, which knows nothing of terminals or displays.
//!
//! ```no_run
//! use llm_do_project::{Project, RuntimeEvent};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let project = Project::builder("examples/handbook").load()?;
//! let on_event = |event: &RuntimeEvent| eprintln!("{event:?}");
//! let answer = project.runtime().run("When is payday?", on_event).await.into_result()?;
//! # Ok(()) }
//! ```

mod agent_file;
mod diagnostic;
mod document;
mod init;
mod link;
mod manifest;
mod origin;
mod project;
mod recorder;
mod sources;

pub use diagnostic::{Diagnostic, LoadError, Report, Severity};
pub use init::init;
pub use llm_do_journal as journal;
pub use llm_do_runtime::{
    self as runtime, CancelHandle, Checkpoint, EventCallback, FnTool, Outcome, RunRequest, Runtime,
    RuntimeEvent, ToolContext, ToolError, events,
};
pub use project::{Project, ProjectBuilder, default_store};
pub use recorder::{Recorder, reopen};
use serde_json::Value;

/// The JSON Schema of an `.agent` file's frontmatter.
pub fn agent_schema() -> Value {
    schemars::schema_for!(agent_file::Frontmatter).to_value()
}

/// The JSON Schema of `project.json`.
pub fn project_schema() -> Value {
    schemars::schema_for!(manifest::Manifest).to_value()
}

/// The JSON Schema of the file behind a `script:` model.
pub fn script_schema() -> Value {
    schemars::schema_for!(llm_do_providers::Script).to_value()
}
