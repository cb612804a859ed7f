use std::{
    io,
    path::{Path, PathBuf},
};

use llm_do_runtime_events::RunId;

use crate::FORMAT_VERSION;

/// Why a run cannot be stored, read, resumed or removed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it")]
pub enum JournalError {
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("there is no run `{0}`")]
    NotFound(String),
    #[error("`{prefix}` is the start of {count} runs' ids; give more of the id")]
    Ambiguous { prefix: String, count: usize },
    #[error("{} is damaged at line {line}: {why}", path.display())]
    Damaged { path: PathBuf, line: u64, why: String },
    #[error(
        "{} has format version {version}, and this llm-do reads up to {FORMAT_VERSION}; upgrade llm-do",
        path.display()
    )]
    Newer { path: PathBuf, version: u64 },
    #[error("the attachment {} has been changed since it was stored", .0.display())]
    ChangedAttachment(PathBuf),
    #[error("the history {} has been changed since it was stored", .0.display())]
    ChangedHistory(PathBuf),
    #[error("{} belongs to another user, and only its owner can answer or cancel the runs in it", .0.display())]
    NotOwner(PathBuf),
    #[error("a run with the id {0} is stored already")]
    Exists(RunId),
    #[error("this log of runs keeps no notes, so it cannot store that")]
    NoNotes,
    #[error("the run {0} is still running")]
    Alive(RunId),
    #[error("another process is resuming the run {0}")]
    Claimed(RunId),
    #[error("the run {run} has been resumed already, as {by}")]
    Resumed { run: RunId, by: RunId },
    #[error(
        "the run {0} has been resumed already, by a run that is not stored, and resuming it again could repeat what that one did"
    )]
    ResumedOffRecord(RunId),
    #[error("another process has locked the stored runs; try again in a moment")]
    Busy,
}

pub(crate) type Result<T, E = JournalError> = std::result::Result<T, E>;

/// Builds the closure for `map_err` that names the action and the path.
pub(crate) fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> JournalError {
    move |source| JournalError::Io { action, path: path.to_owned(), source }
}
