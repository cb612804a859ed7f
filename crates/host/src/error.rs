use std::path::PathBuf;

use llm_do_project::{
    events::{RunId, StepId},
    journal::{Header, JournalError, Origin, ProgramMark, Status},
    providers::WireError,
    runtime::StepNameError,
};

const LIST_HINT: &str = "`llm-do runs list` shows the stored runs";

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
    #[error("{0}; {LIST_HINT}")]
    NoSuchRun(JournalError),
    #[error("no stored run was started in {}; {LIST_HINT}", .0.display())]
    NoLastRun(PathBuf),
    #[error("{0}; that may be the last run, so name the run that you mean")]
    LastRunUnreadable(JournalError),
    #[error("cannot tell the current folder: {0}")]
    NoCurrentFolder(std::io::Error),
    #[error("the flags of the run {0} cannot be read: {1}")]
    UnreadableOverrides(RunId, serde_json::Error),
    #[error(
        "the call {step} of the run {run} does not wait for that answer; it may have been answered already"
    )]
    NotWaiting { run: RunId, step: StepId },
    #[error(
        "the run {} waits for no approval: {why}; `llm-do runs list --waiting` shows those that do",
        short(run)
    )]
    NothingWaits { run: RunId, why: WhyNothingWaits },
    #[error("{0} waits for a yes or a no, and takes no values")]
    TakesNoValues(StepId),
    #[error("{step} asks: {question}\nThe answer does not fit: {fault}")]
    UnfitValues { step: StepId, question: String, fault: String, fields: String },
    #[error(
        "this run waits for the output of a client's function; send that to the server, or add a prompt"
    )]
    NeedsResult,
    #[error(
        "this run also waits for the output of a client's function, so answer it through the server"
    )]
    AlsoNeedsResult,
    #[error("the run {0} is not running")]
    NotRunning(RunId),
    #[error("the run {0} is not running: its status is completed")]
    AlreadyCompleted(RunId),
    #[error("the run {0} is still running; `llm-do runs replay {short} --follow` watches it", short = short(.0))]
    StillRunning(RunId),
    #[error("the run {id} has not ended; `llm-do resume {id}` with no prompt waits for it", id = short(.0))]
    NotEnded(RunId),
    #[error(
        "the run {id} is queued or running, so its flags cannot change; `llm-do resume {id}` alone waits for it",
        id = short(.0)
    )]
    FlagsAreFixed(RunId),
    #[error(
        "the run {} has been cancelled, and a cancel is final; add a prompt to continue its conversation, or start a new run",
        short(.0)
    )]
    Cancelled(RunId),
    #[error(
        "a rerun or a batch has started the task of the run {} anew, so resuming it could do its work twice",
        short(.0)
    )]
    Replaced(RunId),
    #[error(
        "the run {} needs {} of the program that began it, so only that program can go on with it",
        short(run),
        parts_of(program)
    )]
    NeedsProgram { run: RunId, program: ProgramMark },
    #[error(
        "the run {} had {}, which this program does not give it; give the same tools, or accept the change",
        short(run),
        functions(names)
    )]
    LacksFunctions { run: RunId, names: Vec<String> },
    #[error(
        "the run {} is of the agent `{}` of another project or folder ({}); go on with it from there, or accept the change",
        short(&.0.run_id),
        .0.agent,
        place_of(&.0.origin)
    )]
    OtherProject(Box<Header>),
    #[error("the run {} was begun with another `scope`, so it is not this client's", short(.0))]
    OtherScope(RunId),
    #[error(
        "the program that began the run {} resumes it, so flags here would have no effect; answer without them",
        short(.0)
    )]
    FlagsForProgram(RunId),
    #[error("the run {} has no input to answer again", short(.0))]
    NothingToRerun(RunId),
    #[error(
        "an earlier release stored the run {} without its requests, so no reply can be reused; pass --fresh to ask the models anew, which repeats none of its effects outside the folder",
        short(.0)
    )]
    RequestsNotRecorded(RunId),
    #[error(transparent)]
    Step(#[from] StepNameError),
    #[error("there is no request {number}: the task has made {count}, numbered from 1")]
    NoSuchRequest { number: usize, count: usize },
    #[error("the request {0} has no body to show: {1}")]
    NoBody(usize, WireError),
    #[error("only a rerun can be a dry run")]
    NotARerun,
    #[error("a rerun begins where its earlier task began, so it cannot follow another run")]
    RerunFollows,
    #[error(transparent)]
    Lost(#[from] Loss),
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
    #[error("{} is no longer there; if the project has moved, name its new place with --project", .0.display())]
    ProjectGone(PathBuf),
    #[error("{flag} {}: {source}", path.display())]
    BadPath { flag: &'static str, path: PathBuf, source: std::io::Error },
    #[error("{0}")]
    BadInput(String),
    #[error("a fleet keeps its runs in an object store, so set LLM_DO_STORE=s3://bucket/prefix")]
    NoFleet,
    #[error(
        "the built-in agent works on this machine's files, so it cannot run on a fleet; name a project"
    )]
    CoderOnFleet,
    #[error("files cannot be sent to a worker")]
    FilesStayHere,
    #[error("{0}")]
    Remote(Box<dyn std::error::Error + Send + Sync>),
}

fn functions(names: &[String]) -> String {
    format!("the function{} `{}`", if names.len() == 1 { "" } else { "s" }, names.join("`, `"))
}

fn parts_of(program: &ProgramMark) -> String {
    match (program.has_agents, &program.functions[..]) {
        (false, []) => "the settings".into(),
        (true, []) => "the agents".into(),
        (true, names) => format!("the agents and {}", functions(names)),
        (false, names) => functions(names),
    }
}

fn place_of(origin: &Origin) -> String {
    match origin.project.as_str() {
        "" => origin.folder.clone(),
        project => format!("{project}, from {}", origin.folder),
    }
}

impl HostError {
    /// Whether another process has got to the run first, so that its task is worth another look.
    #[doc(hidden)]
    pub fn is_race(&self) -> bool {
        matches!(
            self,
            Self::Cancelled(_)
                | Self::Replaced(_)
                | Self::FlagsAreFixed(_)
                | Self::Log(
                    JournalError::Alive(_)
                        | JournalError::Claimed(_)
                        | JournalError::Resumed { .. }
                        | JournalError::ResumedOffRecord(_)
                        | JournalError::NotFound(_)
                )
        )
    }
}

/// Why a run has no call to answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it")]
pub enum WhyNothingWaits {
    #[error("it has been answered or resumed already, as {}", short(.0))]
    ResumedAs(RunId),
    #[error("it has been answered or resumed already")]
    Resumed,
    #[error("any call that did has been answered already")]
    Answered,
    #[error("its status is completed, so any call that did has been answered already")]
    Completed,
    #[error("no worker has begun it")]
    NotBegun,
    #[error("it has been cancelled")]
    Cancelled,
    #[error(
        "its status is {0}, so `llm-do resume` would ask again, and `llm-do runs cancel` ends it for good"
    )]
    Status(Status),
}

/// Why nobody can tell what a task has done.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Loss {
    #[error("the run {0} has been removed, or kept no journal")]
    Missing(RunId),
    #[error("{0}")]
    Damaged(String),
    #[error("{}", JournalError::ResumedOffRecord(.0.clone()))]
    ResumedOffRecord(RunId),
    #[error("the run {0} was given another prompt before it had ended")]
    Continued(RunId),
}

impl Loss {
    /// The loss that `error`, met in reading `run`, stands for. An error that says only that the log
    /// could not be asked is given back.
    pub(crate) fn of(run: &RunId, error: HostError) -> Result<Self, HostError> {
        match error {
            HostError::Lost(loss) => Ok(loss),
            HostError::Log(JournalError::NotFound(_)) => Ok(Self::Missing(run.clone())),
            HostError::Log(
                error @ (JournalError::Damaged { .. }
                | JournalError::ChangedAttachment(_)
                | JournalError::ChangedHistory(_)),
            ) => Ok(Self::Damaged(error.to_string())),
            error => Err(error),
        }
    }
}

/// As much of an id as a person needs.
pub(crate) fn short(run: &RunId) -> &str {
    &run.as_str()[..run.as_str().floor_char_boundary(8)]
}
