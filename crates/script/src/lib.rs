//! Runs JavaScript whose calls are steps: the scripts that a model writes, and saved workflows.
//!
//! The code runs in `engine`, a sealed child process that knows nothing of the run. `session` talks
//! with it by the messages of `protocol`, and makes its calls through the runtime, which records them.
//! `run_script` and `workflow` are the two tools that start a session.
//!
//! It is a part of `llm-do-project`, and its items may change in any release.

mod engine;
mod failure;
mod limits;
mod process;
mod protocol;
mod run_script;
mod session;
mod timers;
mod workflow;

pub use process::{check_syntax, run_engine_if_asked};
pub use run_script::RunScript;
pub use workflow::{
    Library, ModelChoice, Workflow, WorkflowName, WorkflowTool,
    agent::DEFAULT_AGENT,
    file::{SourceError, WorkflowFile},
};
