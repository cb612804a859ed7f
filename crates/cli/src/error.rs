//! Why a command cannot begin its work.

use std::path::PathBuf;

use llm_do_host::{ChangesError, HostError};
use llm_do_project::LoadError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CommandError {
    #[error("there is no folder to keep runs in: set LLM_DO_HOME")]
    NoStateFolder,
    #[cfg(not(feature = "fleet"))]
    #[error(
        "this build of llm-do has no fleet; use the release archive, or build with `cargo install --locked --path crates/cli --features fleet`"
    )]
    NoFleetBuiltIn,
    #[cfg(feature = "fleet")]
    #[error("{0}")]
    Fleet(Box<dyn std::error::Error + Send + Sync>),
    #[error("{0}; {1}")]
    WithHint(Box<CommandError>, &'static str),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Project(#[from] LoadError),
    #[error(transparent)]
    Changes(Box<ChangesError>),
    #[error("--result cannot read {}: {source}; to begin a text with @, write @@", path.display())]
    ResultFile { path: PathBuf, source: std::io::Error },
    #[error("--result takes text, and {} is not text", .0.display())]
    ResultIsNotText(PathBuf),
    #[error(
        "a rerun has the earlier task's input; to attach another file, give the prompt again too"
    )]
    AttachmentWithoutPrompt,
    #[error("there is no project at `{0}`; to begin a chat with a prompt, pass `--chat -p PROMPT`")]
    PromptAsProject(String),
    #[error(
        "-p runs the built-in agent, and takes no project or further word such as `{0}`; put the prompt in quotes, or run a project with `llm-do PATH PROMPT`"
    )]
    WordAfterPrompt(String),
    #[error(
        "cannot attach to {job}: {source}; that works only on the machine and in the folder that it was sent from"
    )]
    NoSuchJob { job: String, source: std::io::Error },
    #[error(
        "`llm-do resume {job}` only collects the work, with the flags that it was sent with; to change them for what has stopped, run its own command again with the new flags: {command}"
    )]
    FlagsForJob { job: String, command: String },
}

impl From<ChangesError> for CommandError {
    fn from(error: ChangesError) -> Self {
        Self::Changes(Box::new(error))
    }
}
