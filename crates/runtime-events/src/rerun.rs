//! What events say about a task that reruns an earlier one.

use std::{collections::BTreeSet, fmt, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{MessageId, RunId, StepId, ToolResult, UserMessage};

/// What a rerun starts from. It holds all that keeps a side effect from happening twice, so the
/// rerun can be resumed and rerun in turn after the earlier task has been removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RerunRecord {
    /// The newest run of the earlier task.
    pub of: RunId,
    /// No reply is reused.
    #[serde(default)]
    pub is_fresh: bool,
    /// The models are asked anew from this step of the earlier task on.
    #[serde(default)]
    pub from: Option<(RunId, StepOrRequest)>,
    /// The user accepts that side effects may happen again.
    #[serde(default)]
    pub repeats_effects: bool,
    /// Code that may have effects of its own runs again without a question.
    #[serde(default)]
    pub enters_code: bool,
    /// The names of the code that was watched whenever those tasks ran it, and had no effect of its own.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub harmless_code: BTreeSet<String>,
    /// The tools whose code is known to have changed since a result of theirs was recorded.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub changed_tools: BTreeSet<String>,
    /// The results that the user has given in place of those of the earlier task.
    #[serde(default)]
    pub given: Vec<GivenResult>,
    /// What the earlier task, and those that it reran, have done outside the folder or been denied.
    #[serde(default)]
    pub effects: Vec<Effect>,
    /// Another task with the same input is not on record, so that list may lack something.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_unknown_effects: bool,
    /// The messages that steered the earlier task, each after that many replies of its entry agent.
    #[serde(default)]
    pub steering: Vec<(usize, Arc<UserMessage>)>,
}

impl RerunRecord {
    /// A rerun of the task of `run` that knows nothing of it yet.
    pub fn new(of: RunId) -> Self {
        Self {
            of,
            is_fresh: false,
            from: None,
            repeats_effects: false,
            enters_code: false,
            harmless_code: BTreeSet::new(),
            changed_tools: BTreeSet::new(),
            given: Vec::new(),
            effects: Vec::new(),
            has_unknown_effects: false,
            steering: Vec::new(),
        }
    }
}

/// A call, by its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallMade {
    /// The agent that made it.
    pub agent: String,
    /// The tool's name.
    pub tool: String,
    /// The arguments, before any hook changed them.
    pub args: Value,
    /// A hash of the calls that lead to it. It tells equal calls apart.
    pub place: u64,
    /// For a step that runs a function of its code: a hash of the call that it is in. Its arguments are
    /// only a name, and do not say what the function does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<u64>,
}

/// A call that is not to be made again without thought.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    /// The call.
    pub call: CallMade,
    /// What came of it.
    pub outcome: EffectOutcome,
}

/// What came of an [`Effect`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EffectOutcome {
    /// The tool returned this, and hooks then saw it.
    Returned(Arc<ToolResult>),
    /// The model got this.
    Finished(Arc<ToolResult>),
    /// The tool called agents, so its result is only as current as they are.
    CalledAgents,
    /// A person said no.
    Denied,
}

/// A result that the user has given for a call of the earlier task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GivenResult {
    /// The step that it was given for.
    pub step_id: StepId,
    /// That step's call.
    pub call: CallMade,
    /// The earlier task had no equal call, so this one is known by its content wherever it is made.
    pub is_only_one: bool,
    /// The result.
    pub text: String,
}

/// A tool call or a model request of one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum StepOrRequest {
    /// A tool call.
    Step(StepId),
    /// A model request.
    Request(MessageId),
}

impl fmt::Display for StepOrRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Step(id) => id.fmt(f),
            Self::Request(id) => id.fmt(f),
        }
    }
}

/// How a person names a step: `s3` or `m2`, or `5f0c:s3` where a task has several runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepName {
    /// The start of the id of the step's run.
    pub run: Option<String>,
    /// Its id in that run.
    pub id: StepOrRequest,
}

/// The text is not a [`StepName`].
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a step's id, such as `s3`; `llm-do runs show RUN` gives the ids")]
pub struct MalformedStepName(String);

impl FromStr for StepName {
    type Err = MalformedStepName;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim().to_ascii_lowercase();
        let (run, id) = name.split_once(':').map_or((None, &*name), |(run, id)| (Some(run), id));
        let step = id.parse().map(StepOrRequest::Step);
        match step.or_else(|_| id.parse().map(StepOrRequest::Request)) {
            Ok(id) if run != Some("") => Ok(Self { run: run.map(String::from), id }),
            _ => Err(MalformedStepName(text.into())),
        }
    }
}

impl fmt::Display for StepName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.run {
            Some(run) => write!(f, "{run}:{}", self.id),
            None => self.id.fmt(f),
        }
    }
}

/// Where the result of a call that was not executed is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ResultSource {
    /// An earlier task made the same call.
    Recorded,
    /// The user has given it.
    Given,
}

/// Why a rerun asks a model anew, or does not take a call's result from the earlier task.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The user wants no reply reused.
    Fresh,
    /// The user wants the models asked anew from an earlier step on.
    FromStep,
    /// The earlier task's requests are not on record.
    NotRecorded,
    /// The earlier task made no such call of this agent.
    NewAgentCall,
    /// The model or its provider has changed.
    Model,
    /// The agent's instructions have changed.
    Instructions,
    /// Its tools have changed.
    Tools,
    /// Its settings or its output schema have changed.
    Settings,
    /// Its input or an attachment has changed.
    Input,
    /// The result of this tool has changed.
    Result(String),
    /// An earlier reply of the same agent call has changed.
    EarlierReply,
    /// The earlier task got no reply to this request.
    NoReply,
    /// A call of this tool executes under the ordinary rules.
    Executes(String),
    /// This tool had effects outside the folder in the earlier task, by other calls.
    DifferentCall(String),
    /// This tool has effects outside the folder, and a task that is not on record may have called it.
    MayHaveBeenCalled(String),
    /// A call of this tool has effects outside the folder, and may follow from a given result.
    AfterGivenResult(String),
    /// This code runs again from its start, and may have effects of its own.
    Code(String),
    /// A person denied this call of this tool in the earlier task.
    WasDenied(String),
    /// Code that is resumed has called this tool with effects before, and has not come to that call
    /// again.
    ChangedCall(String),
    /// Code that is to be resumed has had this effect of its own.
    OwnEffect(String),
}

impl Reason {
    /// The reason in words, for a request or a call of `agent`.
    pub fn describe(&self, agent: &str) -> String {
        match self {
            Self::Fresh => "no reply is to be reused".into(),
            Self::FromStep => "the models are asked anew from the chosen step on".into(),
            Self::NotRecorded => "the earlier task's requests are not on record".into(),
            Self::NewAgentCall => format!("`{agent}` has an input that it did not have before"),
            Self::Model => format!("the model of `{agent}` changed"),
            Self::Instructions => format!("the instructions of `{agent}` changed"),
            Self::Tools => format!("the tools of `{agent}` changed"),
            Self::Settings => format!("the settings of `{agent}` changed"),
            Self::Input => format!("the input of `{agent}` changed"),
            Self::Result(tool) => format!("the result that `{agent}` got from `{tool}` changed"),
            Self::EarlierReply => format!("an earlier reply of `{agent}` changed"),
            Self::NoReply => format!("`{agent}` got no reply to this request before"),
            Self::Executes(tool) => format!("`{tool}` is executed"),
            Self::DifferentCall(tool) => format!(
                "`{tool}` had effects in the earlier task, and this call is not one that it made"
            ),
            Self::MayHaveBeenCalled(tool) => {
                format!(
                    "another task with this input is not on record, and may have called `{tool}`"
                )
            }
            Self::AfterGivenResult(tool) => {
                format!("`{tool}` has real effects, and this task goes by a result that was given")
            }
            Self::Code(name) => {
                format!("the code of `{name}` runs again, and may repeat effects of its own")
            }
            Self::ChangedCall(tool) => format!(
                "the resumed code called `{tool}` with other arguments before, so this may repeat that call"
            ),
            Self::OwnEffect(what) => format!(
                "its code would run again from its start, and has had an effect outside a step: {what}. \
                 Resume with --repeat-effects to accept a repeat, or declare the function `@repeatable` if none does harm. \
                 Wrap the effect in `ctx.step` to have it only once in later tasks"
            ),
            Self::WasDenied(tool) => {
                format!("this call of `{tool}` was denied in the earlier task")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_named_with_or_without_its_run() {
        for (typed, read) in [("s3", "s3"), (" M2 ", "m2"), ("5F0c:s10", "5f0c:s10")] {
            assert_eq!(typed.parse::<StepName>().unwrap().to_string(), read);
        }
    }

    #[test]
    fn anything_else_is_no_step() {
        for typed in ["", "3", "s", ":s3", "a1", "s3:5f0c"] {
            assert!(typed.parse::<StepName>().is_err(), "{typed}");
        }
    }
}
