//! Why a request of the editor fails, and the error code that the protocol has for that.

use std::path::PathBuf;

use agent_client_protocol_schema::{
    MethodDispatchError,
    v1::{ErrorCode, SessionId},
};
use llm_do_host::{
    HostError,
    project::{LoadError, ToolError, events::RunError, journal::JournalError},
};
use llm_do_jsonrpc::Error;
use tokio::task::JoinError;

/// What an editor sends may be of any length, so a message repeats only its start.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("this session is still answering a prompt; wait for that, or cancel it")]
    Busy,
    #[error("llm-do has no method `{0:.100}`")]
    NoMethod(String),
    #[error("{:.500}", .0.to_string())]
    BadParams(MethodDispatchError),
    #[error("`cwd` must be the absolute path of a folder, and {} is not", .0.display())]
    BadFolder(PathBuf),
    #[error("that is not a `cursor` of this list")]
    BadCursor,
    #[error("llm-do takes only MCP servers on stdio, HTTP or SSE")]
    UnsupportedServer,
    #[error("the prompt is empty")]
    EmptyPrompt,
    #[error("llm-do cannot take this block: a prompt may have text, images, links and files")]
    UnsupportedBlock,
    #[error("the data of `{0:.100}` is not base64")]
    NotBase64(String),
    #[error("{0}")]
    BadAttachment(ToolError),
    #[error("there is no session `{:.100}`", .0.0)]
    NoSession(SessionId),
    #[error("this project takes no prompts, since its `allow_cli_input` is false")]
    TakesNoPrompts,
    #[error(transparent)]
    Project(#[from] LoadError),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Store(#[from] JournalError),
    #[error(transparent)]
    Run(RunError),
    #[error(transparent)]
    Panicked(#[from] JoinError),
}

impl Fault {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Busy => ErrorCode::InvalidRequest,
            Self::NoMethod(_) => ErrorCode::MethodNotFound,
            Self::BadParams(_)
            | Self::BadFolder(_)
            | Self::BadCursor
            | Self::UnsupportedServer
            | Self::EmptyPrompt
            | Self::UnsupportedBlock
            | Self::NotBase64(_)
            | Self::BadAttachment(_)
            | Self::Run(RunError::InvalidInput(_)) => ErrorCode::InvalidParams,
            Self::NoSession(_) => ErrorCode::ResourceNotFound,
            Self::TakesNoPrompts
            | Self::Project(_)
            | Self::Host(_)
            | Self::Store(_)
            | Self::Run(_)
            | Self::Panicked(_) => ErrorCode::InternalError,
        }
    }
}

impl From<MethodDispatchError> for Fault {
    fn from(error: MethodDispatchError) -> Self {
        match error {
            MethodDispatchError::UnknownMethod { method } => Self::NoMethod(method),
            other => Self::BadParams(other),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::new(fault.code().into(), fault.to_string())
    }
}
