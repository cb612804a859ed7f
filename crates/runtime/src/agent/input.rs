//! The input that an agent takes.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{agent::toolset::ToolsetContext, call::output::ToolError};

/// Makes an agent's message of its input, in place of the input as JSON.
#[async_trait]
pub trait Prompter: Send + Sync {
    /// The message. An error says that the input is not what the agent takes.
    async fn prompt(
        &self,
        input: &Value,
        context: &ToolsetContext,
    ) -> Result<Vec<PromptPart>, ToolError>;
}

/// A piece of what a [`Prompter`] makes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PromptPart {
    /// Words.
    Text(String),
    /// The path of a file. Whoever wrote the input is taken to have named it.
    File(String),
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
