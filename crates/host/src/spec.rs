use llm_do_project::{
    CancelHandle,
    events::{Answerer, Attachment, RunId, RunOptions, StepId},
    runtime::SteerHandle,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{overrides::Overrides, rerun::Rerun};

/// Everything that is needed to start or resume a run. A prompt converts into one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunSpec {
    /// The entry agent. By default it is that of the run that this one follows, or else the project's.
    pub agent: Option<String>,
    /// Such as `{"input": "Hello"}`. Null resumes the run that this one follows.
    pub input: Value,
    /// Files for the input that are already in memory.
    pub attachments: Vec<Attachment>,
    /// The caller's options for the entry agent.
    pub options: Option<RunOptions>,
    /// Changes to the project's settings.
    pub overrides: Overrides,
    /// The stored run that it resumes or, with an input, continues.
    pub follows: Option<RunId>,
    /// The earlier task that it reuses. With a null input, it has that task's input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rerun: Option<Rerun>,
    /// Do not inherit the overrides of that run, nor what answers have allowed in its task.
    pub reset_overrides: bool,
    /// Answers for the calls that wait in that run.
    pub answers: Vec<(StepId, Answer)>,
    /// Who has given those answers. By default it is the embedding program.
    pub answered_by: Answerer,
    /// Only replace that run's conversation with a summary.
    pub compact: bool,
    /// Who is asked for approvals.
    pub approvals: Approvals,
    /// Do not store the run.
    pub no_journal: bool,
    /// If the agent refuses the input, store nothing, and leave the run that this one follows as it was.
    pub forget_if_refused: bool,
    /// It may follow or rerun a run of a program that had another folder or project, or functions
    /// that this host lacks.
    #[doc(hidden)]
    #[serde(skip)]
    pub accepts_changes: bool,
    /// Warnings that the run begins with.
    pub warnings: Vec<String>,
    /// Stops the run, as [`RunHandle::cancel`](crate::RunHandle::cancel) does, for a caller that
    /// needs this before it has the handle.
    #[serde(skip)]
    pub cancel: Option<CancelHandle>,
    /// Steers the run, as [`RunHandle::steer`](crate::RunHandle::steer) does. This handle can also
    /// attach files.
    #[serde(skip)]
    pub steering: Option<SteerHandle>,
}

/// Who is asked when a call needs an approval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Approvals {
    /// The project's approver. If there is none, the run ends.
    #[default]
    Ask,
    /// The project's approver, if there is one. Either way the run waits, for an answer through its
    /// [`RunHandle`](crate::RunHandle) or from another process.
    Wait,
    /// Nobody now. The run pauses, and the run that resumes it is given the answer.
    Defer,
}

/// The answer to a call that waits in a stored run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// It may run.
    Approve,
    /// It may not, for this reason if there is one.
    Deny(Option<String>),
    /// The caller has executed it, with this content and these files as the result.
    Result(Value, Vec<Attachment>),
}

impl RunSpec {
    /// A run on this input.
    pub fn new(input: Value) -> Self {
        Self { input, ..Self::default() }
    }

    /// A run that resumes `run`.
    pub fn resuming(run: &RunId) -> Self {
        Self::default().following(run)
    }

    /// A new task that answers the input of an earlier one again, and reuses what has not changed.
    pub fn rerunning(rerun: Rerun) -> Self {
        Self { rerun: Some(rerun), ..Self::default() }
    }

    /// Makes the input the next of the conversation that `run` is part of.
    #[must_use]
    pub fn following(self, run: &RunId) -> Self {
        Self { follows: Some(run.clone()), ..self }
    }

    /// Answers a call that waits in the run that this one follows.
    #[must_use]
    pub fn answering(mut self, step: StepId, answer: Answer) -> Self {
        self.answers.push((step, answer));
        self
    }

    /// Says who is asked for approvals.
    #[must_use]
    pub fn with_approvals(self, approvals: Approvals) -> Self {
        Self { approvals, ..self }
    }

    /// Whether it goes on with the input of the run before.
    pub(crate) fn resumes(&self) -> bool {
        self.input.is_null() && !self.compact
    }
}

impl From<&str> for RunSpec {
    fn from(prompt: &str) -> Self {
        Self::new(json!({ "input": prompt }))
    }
}
