//! The input that an agent takes.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{agent::toolset_context::ToolsetContext, call::output::ToolError};

/// Turns an agent's input into its user message. Without a prompter, the model reads the input as
/// JSON.
#[async_trait]
pub trait Prompter: Send + Sync {
    /// Builds the message. An error means that the input is invalid for this agent.
    async fn prompt(
        &self,
        input: &Value,
        context: &ToolsetContext,
    ) -> Result<Vec<PromptPart>, ToolError>;
}

/// One part of the message that a [`Prompter`] builds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PromptPart {
    /// Text.
    Text(String),
    /// The path of a file to attach. The same access rules apply as if the input's author had
    /// attached it.
    File(String),
}

/// The error for an input that the prompter of `agent` has refused.
pub(crate) fn unsuited(agent: &str, why: &ToolError) -> ToolError {
    ToolError::new(format!("the input does not suit the agent `{agent}`: {why}"))
}

pub(crate) fn default_schema() -> Value {
    json!({
        "type": "object",
        "properties": {
            "input": { "type": "string", "description": "The task, with all that is needed to do it." },
            "attachments": { "type": "array", "items": { "type": "string" }, "description": "Paths of project files to attach." },
        },
        "required": ["input"],
        "additionalProperties": false,
    })
}

pub(crate) fn attachment_paths(input: &Value) -> Vec<&str> {
    input["attachments"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}
