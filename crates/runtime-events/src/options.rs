use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Message, ReasoningEffort, Sampling};

/// The caller's options for the entry agent of one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunOptions {
    /// Added to the agent's instructions.
    pub instructions: Option<String>,
    /// A conversation that comes ahead of the input. Every call in it must have its result.
    pub earlier: Vec<Message>,
    /// Turns that follow the input and have already been taken, each with its results.
    pub later: Vec<Message>,
    /// Tools that the caller runs itself. A call of one pauses the run.
    pub caller_tools: Vec<CallerTool>,
    /// Whether the model may, or must, call a tool.
    pub tool_choice: ToolChoice,
    /// The JSON Schema of the answer, in place of any that the agent has.
    pub output_schema: Option<Value>,
    /// Overrides the agent's temperature.
    pub temperature: Option<f64>,
    /// Overrides the agent's output limit.
    pub max_output_tokens: Option<u64>,
    /// Overrides the agent's reasoning effort.
    pub reasoning_effort: Option<ReasoningEffort>,
    /// The calls of each turn run one after another, in every agent.
    pub one_call_at_a_time: bool,
    /// The input comes from a remote caller, so it cannot attach a file by its path.
    pub is_remote: bool,
    /// Any data that the caller wants to store in the run's first event.
    pub context: Value,
    /// Results that stand in for tools, in every agent. A tool that has one is never executed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub canned: Vec<CannedResult>,
    /// Overrides the agent's sampling settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Box<Sampling>>,
    /// How many calls of its own tools the entry agent's model may make in this run. Any more get an error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tool_calls: Option<u64>,
    /// The caller's W3C trace context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    /// If the model declines this input, the conversation's next input goes on without it, and
    /// without all that came after it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drops_declined_input: bool,
}

/// A prepared result that a call gets instead of running its tool. The first one that matches is
/// used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CannedResult {
    /// The tool's name.
    pub tool: String,
    /// The result matches only a call that has these among its arguments.
    pub args: Map<String, Value>,
    /// The result.
    pub content: Value,
    /// Whether the result is an error.
    pub is_error: bool,
}

impl CannedResult {
    /// A result for the calls of `tool` that have `args`.
    pub fn new(
        tool: impl Into<String>,
        args: Map<String, Value>,
        content: Value,
        is_error: bool,
    ) -> Self {
        Self { tool: tool.into(), args, content, is_error }
    }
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

/// Whether a model may, or must, call a tool. A required call applies only to a run's first
/// request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// The model must not call a tool.
    None,
    /// The model must call a tool.
    Required,
    /// The model must call this tool.
    Named(String),
}
