//! Converts a Chat Completions request into the equivalent Responses request.

use std::collections::BTreeMap;

use llm_do_project::events::ReasoningEffort;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    responses::{ReasoningConfig, ResponseRequest, TextConfig},
    sampling::SamplingParameters,
};

/// Its parameters mean what those of a response do.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ChatRequest {
    model: Option<String>,
    #[schemars(length(min = 1))]
    messages: Vec<Map<String, Value>>,
    tools: Option<Vec<Value>>,
    tool_choice: Option<Value>,
    parallel_tool_calls: Option<bool>,
    response_format: Option<Value>,
    reasoning_effort: Option<ReasoningEffort>,
    #[schemars(range(min = 0, max = 2))]
    temperature: Option<f64>,
    #[schemars(range(min = 1))]
    max_tokens: Option<u64>,
    #[schemars(range(min = 1))]
    max_completion_tokens: Option<u64>,
    #[serde(flatten)]
    sampling: SamplingParameters,
    store: Option<bool>,
    metadata: Option<BTreeMap<String, String>>,
    stream: Option<bool>,
    /// With `include_usage`, a last chunk has the usage.
    stream_options: Option<Value>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

/// `{"type": "x", "x": {…}}` as `{"type": "x", …}`.
fn flattened(mut value: Value) -> Value {
    let kind = value["type"].as_str().unwrap_or_default().to_owned();
    if let Some(fields) = value.as_object_mut()
        && let Some(Value::Object(inner)) = fields.get(&kind).cloned()
    {
        fields.shift_remove(&kind);
        fields.extend(inner.into_iter().filter(|(key, _)| key != "type"));
    }
    value
}

fn part(part: Value) -> Value {
    match (part["type"].as_str(), flattened(part.clone())) {
        (Some("image_url"), image) => {
            json!({ "type": "input_image", "image_url": image.get("url").or(image.get("image_url")) })
        }
        (Some("file"), file) => {
            json!({ "type": "input_file", "filename": file["filename"], "file_data": file["file_data"] })
        }
        _ => part,
    }
}

fn items(message: Map<String, Value>) -> Vec<Value> {
    let mut message = Value::Object(message);
    let content = match message["content"].take() {
        Value::Array(parts) => parts.into_iter().map(part).collect(),
        Value::Null => "".into(),
        other => other,
    };
    if message["role"] == "tool" {
        return vec![
            json!({ "type": "function_call_output", "call_id": message["tool_call_id"], "output": content }),
        ];
    }
    let calls = message["tool_calls"].as_array().into_iter().flatten().map(|call| {
        json!({ "type": "function_call", "call_id": call["id"], "name": call["function"]["name"], "arguments": call["function"]["arguments"] })
    });
    [json!({ "role": message["role"], "content": content })].into_iter().chain(calls).collect()
}

impl ChatRequest {
    pub(crate) fn wants_usage(&self) -> bool {
        self.stream_options.as_ref().is_some_and(|options| options["include_usage"] == true)
    }
}

impl From<ChatRequest> for ResponseRequest {
    fn from(chat: ChatRequest) -> Self {
        Self {
            model: chat.model,
            input: chat.messages.into_iter().flat_map(items).collect(),
            tools: chat.tools.map(|tools| tools.into_iter().map(flattened).collect()),
            tool_choice: chat.tool_choice.map(flattened),
            parallel_tool_calls: chat.parallel_tool_calls,
            text: Some(TextConfig {
                format: chat.response_format.map(flattened),
                ..TextConfig::default()
            }),
            reasoning: Some(ReasoningConfig {
                effort: chat.reasoning_effort,
                ..ReasoningConfig::default()
            }),
            temperature: chat.temperature,
            max_output_tokens: chat.max_completion_tokens.or(chat.max_tokens),
            sampling: chat.sampling,
            store: chat.store,
            metadata: chat.metadata,
            stream: chat.stream,
            other: chat.other,
            ..Self::default()
        }
    }
}
