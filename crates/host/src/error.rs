use llm_do_project::{
    events::{RunId, StepId},
    journal::JournalError,
};

/// Why a run cannot be started, answered or cancelled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it")]
pub enum HostError {
    #[error(transparent)]
    Log(#[from] JournalError),
    #[error("there is no agent named `{0}`")]
    NoSuchAgent(String),
    #[error("this host keeps no runs, so it has no run {0}")]
    NoLog(RunId),
    #[error("the flags of the run {0} cannot be read: {1}")]
    UnreadableOverrides(RunId, serde_json::Error),
    #[error(
        "the call {step} of the run {run} does not wait for that answer; it may have been answered already"
    )]
    NotWaiting { run: RunId, step: StepId },
    #[error(
        "this run waits for the output of a client's function; send that to the server, or add a prompt"
    )]
    NeedsResult,
    #[error("the run {0} is not running")]
    NotRunning(RunId),
    #[error(
        "the process of the run {0} does not respond; it may be suspended, or of an older release"
    )]
    NoResponse(RunId),
    #[error(
        "this command was started by a run, and a run may not answer approvals; answer from your own terminal"
    )]
    StartedByRun,
    #[error("the host is shutting down")]
    ShuttingDown,
    #[error("{0}")]
    BadInput(String),
    #[error("{0}")]
    Remote(String),
}
