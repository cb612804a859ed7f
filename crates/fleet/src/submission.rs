//! What a sender stores for the workers. A submission begins a task, or resumes one with other
//! flags. Its id is that of the first run that a worker starts for it.

use std::collections::BTreeMap;

use llm_do_host::{
    Answer, Overrides, RunSpec,
    project::{
        events::{Answerer, Rule, RunId, StepId, Usage},
        journal::digest,
        runtime::BudgetLimits,
    },
};
use serde::{Deserialize, Serialize};

pub(crate) fn submission_key(id: &RunId) -> String {
    format!("tasks/{id}")
}

/// The id of the submission that resumes `run` with other flags. Two senders arrive at the same
/// one, so only one of them can make it.
pub(crate) fn resuming(run: &RunId) -> RunId {
    digest(format!("resume {run}").as_bytes())[..32].into()
}

/// While this object exists, every run that a worker starts for the submission, or for the detached
/// job, is stopped at once.
pub(crate) fn cancel_key(id: &str) -> String {
    format!("cancels/{id}")
}

/// All that a worker needs. It is in the store, so Temporal sees only its id.
#[derive(Serialize, Deserialize)]
pub(crate) struct Submission {
    pub(crate) spec: RunSpec,
    /// Under its new name, a worker that knows nothing of groups and notes refuses the submission,
    /// where it would otherwise ignore a budget or a cancel.
    #[serde(rename = "loads_as", alias = "variant")]
    pub(crate) variant: Variant,
    /// The digests of the sender's copy of the project.
    pub(crate) files: BTreeMap<String, String>,
    /// The sender's working folder and project. The runs are listed under them, so that `last` finds them.
    pub(crate) sender: (String, String),
    pub(crate) queue: String,
    /// The detached batch or eval that it is a part of.
    pub(crate) job: Option<String>,
    /// The batch or the eval whose budget it draws on.
    #[serde(default)]
    pub(crate) group: Option<String>,
    /// That budget, in a submission that was stored before there were groups.
    #[serde(default, skip_serializing)]
    pub(crate) budget: Option<InlineBudget>,
}

/// Where a submission is queued. Reading only this saves parsing its attachments.
#[derive(Deserialize)]
pub(crate) struct Address {
    pub(crate) queue: String,
    pub(crate) job: Option<String>,
}

/// How a worker is to load its project for a task.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Variant {
    /// The model for every agent.
    pub model: Option<String>,
    /// The fallback models for every agent.
    pub fallback_models: Vec<String>,
    /// An eval's judge stands in for the project's agents.
    pub is_judge: bool,
}

/// A batch's budget, with what each worker has spent of it under `budgets/ID/`.
#[derive(Deserialize)]
pub(crate) struct InlineBudget {
    pub(crate) id: RunId,
    #[serde(flatten)]
    pub(crate) limits: BudgetLimits,
    pub(crate) spent_before: Usage,
}

/// The answers for a run that has stopped. A run gets them once; a call that they leave out is asked for again.
#[derive(Serialize, Deserialize)]
pub(crate) struct Answers {
    /// Random, so that two people's equal answers are told apart.
    pub(crate) sender: RunId,
    pub(crate) answers: Vec<(StepId, Answer)>,
    /// Who has given them. An earlier release does not say.
    #[serde(default)]
    pub(crate) answered_by: Option<Answerer>,
    /// What is allowed for the rest of the task.
    pub(crate) allow: Vec<Rule>,
    /// The other flags that change for the rest of the task.
    #[serde(default)]
    pub(crate) flags: Overrides,
}
