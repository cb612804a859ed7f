//! Tool calls that run ahead of an agent's first model turn.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    agent::{
        tool::Tool,
        toolset::{ToolSource, Toolset},
    },
    events::ToolCall,
    history::record,
};

/// A tool call that runs before the first model turn. The model reads its result ahead of the
/// input.
#[derive(Clone)]
pub struct BeforeStep {
    pub(crate) source: ToolSource,
    tool: String,
    args: Value,
}

impl BeforeStep {
    /// A call of `tool`, which the model need not be offered.
    ///
    /// An argument whose whole value is `$name` takes that field of the input, and is left out if
    /// the input has none. Nothing is spliced into a string. `$$name` stands for the text `$name`.
    pub fn new(tool: Arc<dyn Tool>, args: Value) -> Self {
        Self { tool: tool.spec().name().to_owned(), source: ToolSource::Tool(tool), args }
    }

    /// A call of the named tool in `toolset`. The name is looked up once the toolset has been
    /// opened.
    pub fn of_toolset(toolset: Arc<dyn Toolset>, tool: impl Into<String>, args: Value) -> Self {
        Self { source: ToolSource::Toolset(toolset), tool: tool.into(), args }
    }

    /// The input field that `text` refers to, if it has the form `$name`.
    pub fn field_named_by(text: &str) -> Option<&str> {
        text.strip_prefix('$').filter(|name| {
            name.starts_with(|first: char| first.is_alphabetic() || first == '_')
                && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
        })
    }

    pub(crate) fn to_call(&self, position: usize, input: &Value) -> ToolCall {
        let args = fill(&self.args, input).unwrap_or_default();
        ToolCall::new(record::before_call_id(position), &self.tool, args)
    }
}

fn fill(template: &Value, input: &Value) -> Option<Value> {
    Some(match template {
        Value::String(text) => match BeforeStep::field_named_by(text) {
            Some(field) => input.get(field)?.clone(),
            None => {
                let escaped = text.strip_prefix('$');
                escaped
                    .filter(|rest| BeforeStep::field_named_by(rest).is_some())
                    .unwrap_or(text)
                    .into()
            }
        },
        Value::Array(items) => items.iter().filter_map(|item| fill(item, input)).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter_map(|(key, field)| Some((key.clone(), fill(field, input)?)))
            .collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) => template.clone(),
    })
}
