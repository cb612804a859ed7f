use llm_do_project::events::{RunId, StepName};
use serde::{Deserialize, Serialize};

/// How a new task reuses an earlier one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rerun {
    /// A run of the earlier task.
    pub of: RunId,
    /// Reuse no reply.
    pub fresh: bool,
    /// Ask the models anew from this step on.
    pub from: Option<StepName>,
    /// Texts to take as the results of these calls.
    pub results: Vec<(StepName, String)>,
    /// Let a call with effects run under the ordinary rules, even if the earlier task has made
    /// another call of its tool, or the same one without success.
    pub repeat_effects: bool,
    /// Execute even the calls with effects that the earlier task has made. This is for a task that
    /// works in a folder of its own, which lacks what they wrote.
    #[doc(hidden)]
    #[serde(default)]
    pub executes_equal_calls: bool,
    /// If the earlier task is no longer stored, calls with effects outside the folder ask.
    #[doc(hidden)]
    #[serde(default)]
    pub asks_if_gone: bool,
    /// A run of each other turn of the earlier task's conversation. Their side effects are not
    /// repeated either, since a call may have moved to another turn.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_turns: Vec<RunId>,
    /// What the earlier task is to the new one.
    #[doc(hidden)]
    pub kind: RerunOf,
}

/// What an earlier task is to the one that reuses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RerunOf {
    /// A task that a person has named. It gives the new one its input and flags.
    Named,
    /// The earlier task of the same row of a batch.
    Row {
        /// The row may start afresh if that task is no longer stored.
        may_be_gone: bool,
    },
    /// A task of another batch or eval, which stays as it is if it has ended for good. It need not be stored any more.
    Other,
}

impl Rerun {
    /// Reuses all that it can of the task of `run`.
    pub fn of(run: &RunId) -> Self {
        Self {
            of: run.clone(),
            fresh: false,
            from: None,
            results: Vec::new(),
            repeat_effects: false,
            executes_equal_calls: false,
            asks_if_gone: false,
            other_turns: Vec::new(),
            kind: RerunOf::Named,
        }
    }
}
