//! Why a command about stored runs has failed.

use std::{io, path::PathBuf};

use llm_do_eval::export::ExportError;
use llm_do_host::{ChangesError, HostError};
use llm_do_project::{
    events::{RunId, StepId},
    journal::JournalError,
};
use llm_do_ui_display::short_id;

use crate::error::CommandError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum RunsError {
    #[error(transparent)]
    Ledger(#[from] llm_do_batch::Error),
    #[error("the run {0} is not running: it has been cancelled already")]
    CancelledAlready(String),
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Changes(#[from] ChangesError),
    #[error(transparent)]
    Export(#[from] ExportError),
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A variable for logging or telemetry is wrong.
    #[error("{0}")]
    Setting(String),
    #[error("cannot {action} {}: {source}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
    #[error("only the owner of the runs can undo one, and not from a process that a run started")]
    MayNotUndo,
    #[error("a chat with --no-journal keeps no record of its changes")]
    ChatNotStored,
    #[error("the run {} is still running; export it once it has ended", short_id(.0))]
    StillRunning(RunId),
    #[error(
        "there is no collector to send it to; set OTEL_EXPORTER_OTLP_ENDPOINT, as in http://localhost:4318"
    )]
    NoCollector,
    #[error("{0} waits for a yes or a no, so leave --answer out")]
    TakesNoValues(StepId),
    #[error("{error}\nGive --answer an object with these fields: {fields}")]
    UnfitValues { error: Box<HostError>, fields: String },
    #[error(
        "`{name}` does not wait in the run {run}; it may have been answered already. These wait:{listed}"
    )]
    NoSuchCall { name: String, run: String, listed: String },
    #[error(
        "{step} was another waiting call before the last answer; name the run in place of `last`. These wait in the run {run}:{listed}"
    )]
    AmbiguousCall { step: StepId, run: String, listed: String },
    #[error("{count} calls wait in the run {run}; name those to answer, or pass --all:{listed}")]
    SeveralCalls { count: usize, run: String, listed: String },
}
