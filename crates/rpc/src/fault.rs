//! Why a request of the client fails, and the error that the protocol has for that.

use llm_do_host::{
    HostError, Loss,
    project::{LoadError, ToolError, events::MalformedStepName, journal::JournalError},
};
use llm_do_jsonrpc::Error;
use serde_json::json;
use tokio::task::JoinError;

use crate::protocol::{FaultData, FaultKind, VERSION};

/// The code of every error that JSON-RPC has none for. Its `data` tells them apart.
const OTHER: i32 = -32000;

/// What a client sends may be of any length, so a message repeats only its start.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("llm-do has no method `{0:.100}`")]
    NoMethod(String),
    #[error("{0:.500}")]
    BadParams(String),
    #[error("a request's id is a whole number, which no other open request has")]
    BadId,
    #[error("the first request must be an `initialize` that succeeds")]
    NotInitialized,
    #[error(
        "the client speaks version {0} of the protocol, and this llm-do version {VERSION}; install the library and the binary together"
    )]
    OtherVersion(u32),
    #[error("no project {0} is open")]
    NoProject(u64),
    #[error("a project {0} is open already")]
    ProjectIsOpen(u64),
    #[error("a project is a path or at least one agent, and not both")]
    NoSource,
    #[error("two functions are named `{0}`; give each its own name")]
    SameName(String),
    #[error("`{0}` must be above 0")]
    NotAboveZero(&'static str),
    #[error("`{0}` and `{1}` exclude each other")]
    Both(&'static str, &'static str),
    #[error("`{0}` needs `{1}`")]
    Needs(&'static str, &'static str),
    #[error("`threshold` is a share, from 0 to 1")]
    BadThreshold,
    #[error("`run_id` must be 32 random digits in lower-case hexadecimal")]
    BadRunId,
    #[error(
        "`{0}` is not the whole id of a run, which has 32 digits; `llm-do runs list --json` has it"
    )]
    PartOfId(String),
    #[error("`scope` is empty; give the id of whoever the runs are for, or leave it out")]
    EmptyScope,
    #[error(transparent)]
    BadStep(#[from] MalformedStepName),
    #[error("there is no input: give a prompt, or set `entry.args` in project.json")]
    NoInput,
    #[error("this project takes no input from its caller, since its `allow_cli_input` is false")]
    TakesNoInput,
    #[error(
        "the input has `attachments`, which would read files of this machine; if the program means that, give them as the option `attachments`"
    )]
    AttachmentsInInput,
    #[error(
        "the task has its answer, which was not asked for in this output type; resume it without one, or rerun it"
    )]
    OtherOutput,
    #[error("`data` and `out` must be files, since stdin and stdout have the protocol")]
    NoFile,
    #[error("an answer to a stored run is `approve` or `deny`")]
    NoDecision,
    #[error("{count} calls wait, so name the one that is meant: {listed}")]
    SeveralCalls { count: usize, listed: String },
    #[error("the command has started this run, so approve it with `llm-do runs approve`")]
    NotOfAProgram,
    #[error("the task had its answer before the cancel reached it")]
    TooLate,
    #[error(
        "the task has stopped at a call that needs an approval, and a next turn would drop that call; answer it and resume the task first"
    )]
    WouldDropCall,
    #[error("the request was cancelled")]
    Cancelled,
    #[error("the function's call has ended, so it can ask for nothing more")]
    CallHasEnded,
    #[error("{0}")]
    Call(ToolError),
    #[error(transparent)]
    Project(#[from] LoadError),
    #[error("{0}")]
    BadFunction(String),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Files(#[from] llm_do_host::ChangesError),
    #[error(transparent)]
    Many(#[from] llm_do_batch::Error),
    #[error("internal error: {0}")]
    Panicked(#[from] JoinError),
}

impl From<JournalError> for Fault {
    fn from(error: JournalError) -> Self {
        Self::Host(error.into())
    }
}

impl Fault {
    fn kind(&self) -> FaultKind {
        match self {
            Self::NoMethod(_)
            | Self::BadParams(_)
            | Self::BadId
            | Self::NotInitialized
            | Self::OtherVersion(_)
            | Self::NoProject(_)
            | Self::ProjectIsOpen(_)
            | Self::NotAboveZero(_)
            | Self::Both(..)
            | Self::Needs(..)
            | Self::BadThreshold
            | Self::BadRunId
            | Self::EmptyScope
            | Self::BadStep(_)
            | Self::NoInput
            | Self::TakesNoInput
            | Self::AttachmentsInInput
            | Self::OtherOutput
            | Self::NoFile
            | Self::NoDecision
            | Self::SeveralCalls { .. } => FaultKind::Usage,
            Self::NoSource | Self::SameName(_) | Self::BadFunction(_) | Self::Project(_) => {
                FaultKind::InvalidProject
            }
            Self::PartOfId(_) => FaultKind::NoSuchRun,
            Self::NotOfAProgram => FaultKind::Mismatch,
            Self::TooLate | Self::WouldDropCall | Self::Files(_) => FaultKind::Conflict,
            Self::Cancelled | Self::CallHasEnded => FaultKind::Cancelled,
            Self::Call(error) if error.is_refusal() => FaultKind::Denied,
            Self::Call(error) if error.has_unknown_outcome() => FaultKind::UnknownOutcome,
            Self::Call(_) => FaultKind::Failed,
            Self::Host(error) => kind_of(error),
            Self::Many(llm_do_batch::Error::Storage(_)) => FaultKind::Storage,
            Self::Many(_) => FaultKind::Usage,
            Self::Panicked(_) => FaultKind::Internal,
        }
    }
}

fn kind_of(error: &HostError) -> FaultKind {
    match error {
        HostError::NoSuchRun(JournalError::NotFound(_) | JournalError::Ambiguous { .. })
        | HostError::NoLastRun(_) => FaultKind::NoSuchRun,
        HostError::NeedsProgram { .. }
        | HostError::LacksFunctions { .. }
        | HostError::OtherProject(_)
        | HostError::OtherScope(_) => FaultKind::Mismatch,
        _ if error.is_race() => FaultKind::Conflict,
        HostError::NotWaiting { .. }
        | HostError::NothingWaits { .. }
        | HostError::NotRunning(_)
        | HostError::AlreadyCompleted(_)
        | HostError::StillRunning(_)
        | HostError::NotEnded(_)
        | HostError::NoResponse(_)
        | HostError::Lost(Loss::Continued(_))
        | HostError::ShuttingDown => FaultKind::Conflict,
        HostError::Log(_)
        | HostError::NoSuchRun(_)
        | HostError::Lost(_)
        | HostError::LastRunUnreadable(_)
        | HostError::UnreadableOverrides(..)
        | HostError::Remote(_) => FaultKind::Storage,
        _ => FaultKind::Usage,
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let code = match fault {
            Fault::NoMethod(_) => Self::NO_METHOD,
            Fault::BadParams(_) => Self::INVALID_PARAMS,
            Fault::BadId => Self::INVALID_REQUEST,
            _ => OTHER,
        };
        let data = Some(json!(FaultData { kind: fault.kind() }));
        Self { code, message: fault.to_string(), data }
    }
}
