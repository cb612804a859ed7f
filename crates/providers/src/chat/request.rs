//! Writes a request's body. It borrows from the history, which is sent whole on every turn.

use std::borrow::Cow;

use llm_do_runtime::{
    ModelError, ModelRequest,
    events::{
        AssistantTurn, BlockContent, Message, Part, ReasoningEffort, ToolChoice, ToolResult,
        UserMessage,
    },
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{
    content::{Content, legal_name, parameters},
    hosted::Hosted,
    vendors::OPENAI_HOST,
};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    messages: Vec<WireMessage<'a>>,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Function<Definition<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<ReasoningEffort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum WireMessage<'a> {
    System {
        content: &'a str,
    },
    User {
        content: Value,
    },
    Assistant {
        content: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<WireCall<'a>>,
        #[serde(flatten)]
        replayed: Map<String, Value>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: Cow<'a, str>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Function<T> {
    function: T,
}

#[derive(Serialize)]
struct Definition<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Cow<'a, Value>,
}

#[derive(Serialize)]
struct WireCall<'a> {
    id: Cow<'a, str>,
    #[serde(flatten)]
    call: Function<Invocation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct Invocation {
    name: String,
    arguments: String,
}

pub(super) fn encode(model: &Hosted, request: &ModelRequest<'_>) -> Result<Vec<u8>, ModelError> {
    let mut messages = Vec::with_capacity(request.messages.len() + 1);
    if !request.instructions.is_empty() {
        messages.push(WireMessage::System { content: request.instructions });
    }
    for (message, turn) in Hosted::with_turns(request.messages) {
        match message {
            Message::User(user) => messages.push(user_message(user)?),
            Message::Assistant(turn) => messages.push(assistant_message(model, turn)),
            Message::ToolResults(results) => {
                push_results(&mut messages, results, |id| model.call_id(turn, id))?
            }
        }
    }
    // OpenAI's reasoning models refuse the old key, and many other servers ignore the new one.
    let is_openai = model.provider.endpoint.host() == OPENAI_HOST
        || model.provider.endpoint.host().ends_with(".azure.com");
    // Other servers bind every reply to the schema, which leaves no way to call a tool.
    let can_bind =
        model.provider.quirks.takes_json_schema && (is_openai || request.tools.is_empty());
    let schema = request.output_schema.filter(|schema| can_bind && schema["type"] == "object");
    let body = Body {
        response_format: schema.map(|schema| json!({ "type": "json_schema", "json_schema": { "name": "answer", "schema": schema, "strict": false } })),
        model: &model.name,
        messages,
        stream: true,
        stream_options: model.provider.quirks.takes_stream_options.then(|| json!({ "include_usage": true })),
        tools: request.tools.iter().map(|spec| Function { function: Definition { name: spec.name(), description: spec.description(), parameters: parameters(spec) } }).collect(),
        tool_choice: tool_choice(request.tool_choice),
        temperature: request.settings.temperature,
        max_tokens: request.settings.max_output_tokens.filter(|_| !is_openai),
        max_completion_tokens: request.settings.max_output_tokens.filter(|_| is_openai),
        reasoning_effort: request.settings.reasoning_effort,
    };
    serde_json::to_vec(&body)
        .map_err(|error| ModelError::fatal(format!("cannot encode the request: {error}")))
}

fn user_message(user: &UserMessage) -> Result<WireMessage<'static>, ModelError> {
    // A plain string wherever it will do: not every server takes parts.
    let content = match user.to_text() {
        Ok(text) => text.into(),
        Err(_) => user.parts.iter().map(content_part).collect::<Result<_, _>>()?,
    };
    Ok(WireMessage::User { content })
}

fn content_part(part: &Part) -> Result<Value, ModelError> {
    Ok(match Content::of(part)? {
        Content::Text(text) => json!({ "type": "text", "text": text }),
        Content::Image(file) => json!({ "type": "image_url", "image_url": { "url": file.url() } }),
        Content::Pdf(file) => {
            json!({ "type": "file", "file": { "filename": file.name, "file_data": file.url() } })
        }
    })
}

fn assistant_message<'a>(model: &Hosted, turn: &'a AssistantTurn) -> WireMessage<'a> {
    let is_own = model.wrote(turn);
    let (mut tool_calls, mut replayed) = (Vec::new(), Map::new());
    for block in &turn.blocks {
        let data = block.provider_data.as_ref().filter(|_| is_own).unwrap_or(&Value::Null);
        let extra_content = data.get("extra_content");
        match &block.content {
            BlockContent::ToolCall(call) => {
                let function =
                    Invocation { name: legal_name(&call.name), arguments: call.args.to_string() };
                tool_calls.push(WireCall {
                    id: model.call_id(Some(turn), &call.id),
                    call: Function { function },
                    extra_content,
                });
            }
            BlockContent::Reasoning(text) if model.provider.quirks.replays_reasoning => {
                replayed
                    .extend(data["key"].as_str().map(|key| (key.to_owned(), text.as_str().into())));
                let details =
                    data["reasoning_details"].as_array().filter(|details| !details.is_empty());
                replayed.extend(
                    details.map(|details| ("reasoning_details".into(), details.clone().into())),
                );
            }
            _ => {
                replayed.extend(extra_content.map(|extra| ("extra_content".into(), extra.clone())))
            }
        }
    }
    let content = Some(turn.text()).filter(|text| !text.is_empty() || tool_calls.is_empty());
    WireMessage::Assistant { content, tool_calls, replayed }
}

/// A tool message holds only text, so files follow in one user message, after all the results.
fn push_results<'a>(
    messages: &mut Vec<WireMessage<'a>>,
    results: &'a [std::sync::Arc<ToolResult>],
    id_of: impl Fn(&'a str) -> Cow<'a, str>,
) -> Result<(), ModelError> {
    let mut files = Vec::new();
    for result in results {
        messages.push(WireMessage::Tool {
            tool_call_id: id_of(&result.call_id),
            content: result.flagged_text(),
        });
        for file in &result.attachments {
            files.extend([
                Part::Text(format!("From {}:", result.tool)),
                Part::Attachment(file.clone()),
            ]);
        }
    }
    if !files.is_empty() {
        messages.push(user_message(&UserMessage::new(files))?);
    }
    Ok(())
}

fn tool_choice(choice: &ToolChoice) -> Option<Value> {
    Some(match choice {
        ToolChoice::Auto => return None,
        ToolChoice::None => "none".into(),
        ToolChoice::Required => "required".into(),
        ToolChoice::Named(name) => json!({ "type": "function", "function": { "name": name } }),
    })
}
