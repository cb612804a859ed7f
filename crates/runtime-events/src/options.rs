use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Message, ReasoningEffort};

/// What the caller of one run asks of its entry agent, beyond the input.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunOptions {
    /// Added to the agent's instructions.
    pub instructions: Option<String>,
    /// A conversation that comes ahead of the input. Every call in it must have its result.
    pub earlier: Vec<Message>,
    /// Turns on this input that have been taken already, each with its results.
    pub later: Vec<Message>,
    /// Tools that the caller runs itself. A call of one pauses the run.
    pub caller_tools: Vec<CallerTool>,
    /// Whether the model may, or must, call a tool.
    pub tool_choice: ToolChoice,
    /// The JSON Schema of the answer, in place of any that the agent has.
    pub output_schema: Option<Value>,
    /// In place of the agent's own.
    pub temperature: Option<f64>,
    /// In place of the agent's own.
    pub max_output_tokens: Option<u64>,
    /// In place of the agent's own.
    pub reasoning_effort: Option<ReasoningEffort>,
    /// The calls of each turn run one after another, in every agent.
    pub one_call_at_a_time: bool,
    /// The input comes from someone who must not name files on this machine.
    pub is_remote: bool,
    /// Whatever the caller wants to find again in the run's first event.
    pub context: Value,
}

/// A tool that a run's caller executes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallerTool {
    /// The name that the model calls it by.
    pub name: String,
    /// What the model is told that it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

impl CallerTool {
    /// A tool of this name, description and schema.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }
}

/// Whether a model may, or must, call a tool. A must holds only for a run's first request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// As it likes.
    #[default]
    Auto,
    /// It may not.
    None,
    /// It must call one.
    Required,
    /// It must call this one.
    Named(String),
}
