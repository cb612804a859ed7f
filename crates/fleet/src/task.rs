//! A task is one input for an agent, and all the runs that it takes to get the answer. Its id is that of its first run.

use std::collections::BTreeMap;

use llm_do_host::{
    Answer, FLEET_MARK, RunSpec,
    project::{
        events::{Answerer, Rule, RunId, StepId, Usage},
        journal::{Header, Status},
    },
};
use serde::{Deserialize, Serialize};

use crate::log::State;

pub(crate) fn task_key(task: &RunId) -> String {
    format!("tasks/{task}")
}

/// While this object exists, every run that a worker starts for the task, or for the detached job, is cancelled at once.
pub(crate) fn cancel_key(id: &str) -> String {
    format!("cancels/{id}")
}

/// All that a worker needs. It is in the store, so Temporal sees only its id.
#[derive(Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) spec: RunSpec,
    pub(crate) variant: Variant,
    /// The digests of the sender's copy of the project.
    pub(crate) files: BTreeMap<String, String>,
    /// The sender's working folder and project. The runs are listed under them, so that `last` finds them.
    pub(crate) sender: (String, String),
    pub(crate) queue: String,
    /// The detached batch or eval that it is a part of.
    pub(crate) job: Option<String>,
    pub(crate) budget: Option<SharedBudget>,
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

/// The budget that the tasks of one batch or eval share.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SharedBudget {
    pub(crate) id: RunId,
    pub(crate) max_tokens: Option<u64>,
    pub(crate) max_cost_usd: Option<f64>,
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
}

/// What a worker notes in each of its runs' headers.
#[derive(Serialize, Deserialize)]
pub(crate) struct Mark {
    pub(crate) task: RunId,
    /// When Temporal handed out the attempt, by its own clock.
    pub(crate) attempt_ms: u64,
}

impl Mark {
    pub(crate) fn of(run: &Header) -> Option<Self> {
        Self::deserialize(run.origin.extra.get(FLEET_MARK)?).ok()
    }
}

impl State {
    /// Whether a worker should resume the run automatically, because only the loss of a worker
    /// stopped it.
    pub(crate) fn was_cut_off(&self) -> bool {
        self.was_terminated || matches!(self.info.status, Status::Running | Status::Interrupted)
    }
}
