//! Encodes a Chat Completions request. The types borrow from the history to avoid copying it.

use std::borrow::Cow;

use llm_do_runtime::{
    ModelError,
    events::{
        AssistantTurn, BlockContent, Message, Part, ReasoningEffort, ToolChoice, ToolResult,
        UserMessage,
    },
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{
    content::{Content, legal_name, parameters},
    encoder::Encoder,
    history::History,
    vendors::Service,
};

/// The request, apart from its `messages`.
#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Function<Definition<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(flatten)]
    sampling: Option<Value>,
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
        content: Text<'a>,
    },
    User {
        content: Text<'a>,
    },
    Assistant {
        content: Option<Text<'a>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<WireCall<'a>>,
        #[serde(flatten)]
        replayed: Map<String, Value>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: Text<'a>,
    },
}

/// A message's content. It is a plain string whenever possible, because not every server accepts a
/// list of parts.
#[derive(Serialize)]
#[serde(untagged)]
enum Text<'a> {
    Plain(Cow<'a, str>),
    Parts(Vec<Value>),
}

impl Text<'_> {
    fn mark_for_cache(&mut self) {
        if let Self::Plain(text) = self
            && !text.is_empty()
        {
            *self = Self::Parts(vec![json!({ "type": "text", "text": text })]);
        }
        if let Self::Parts(parts) = self
            && let Some(last) = parts.iter_mut().rfind(|part| part["type"] == "text")
        {
            last["cache_control"] = json!({ "type": "ephemeral" });
        }
    }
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

pub(crate) fn encode(encoder: &Encoder<'_>) -> Result<Vec<u8>, ModelError> {
    let Encoder { model, request, quirks, .. } = encoder;
    let service = model.manner.service;
    let mut history = History::encode(encoder, |items, message, turn| {
        match message {
            Message::User(user) => items.push(user_message(user, service)?),
            Message::Assistant(turn) => items.push(assistant_message(encoder, turn)),
            Message::ToolResults(results) => {
                push_results(items, results, service, |id| model.call_id(turn, id))?;
            }
        }
        Ok(())
    })?;
    if !request.instructions.is_empty() {
        history.first =
            Some(WireMessage::System { content: Text::Plain(request.instructions.into()) });
    }
    if service == Service::OpenRouter && quirks.marks_cache && model.name.contains("claude") {
        mark_for_cache(history.first.iter_mut().chain(&mut history.recent));
    }
    // OpenAI's reasoning models reject `max_tokens`, and many other servers ignore the newer
    // `max_completion_tokens`.
    let is_openai = model.manner.is_openai;
    let takes_new_key = is_openai != quirks.swaps_limit_key;
    // Other servers force every reply to match the schema, so the model could not call a tool.
    let can_enforce_schema = quirks.takes_json_schema && (is_openai || request.tools.is_empty());
    let schema =
        request.output_schema.filter(|schema| can_enforce_schema && schema["type"] == "object");
    let body = Body {
        response_format: schema.map(|schema| json!({ "type": "json_schema", "json_schema": { "name": "answer", "schema": schema, "strict": false } })),
        model: &model.name,
        stream: true,
        stream_options: quirks.takes_stream_options.then(|| json!({ "include_usage": true })),
        tools: request.tools.iter().map(|spec| Function { function: Definition { name: spec.name(), description: spec.description(), parameters: parameters(spec) } }).collect(),
        tool_choice: tool_choice(request.tool_choice),
        temperature: request.settings.temperature,
        sampling: request.settings.sampling.as_ref().map(|sampling| crate::json::pruned(json!(sampling))),
        max_tokens: request.settings.max_output_tokens.filter(|_| !takes_new_key),
        max_completion_tokens: request.settings.max_output_tokens.filter(|_| takes_new_key),
        reasoning_effort: request.settings.reasoning_effort,
    };
    history.into_body("messages", &body)
}

/// Places cache markers, since Claude caches a prompt only up to a marker. They go where the
/// Anthropic dialect puts them: on the instructions, on the newest message, and on the last message
/// of the previous request.
fn mark_for_cache<'a, 'b: 'a>(messages: impl DoubleEndedIterator<Item = &'a mut WireMessage<'b>>) {
    let (mut is_end_of_request, mut ends) = (true, 0);
    for message in messages.rev() {
        match message {
            WireMessage::System { content } => content.mark_for_cache(),
            WireMessage::Assistant { .. } => is_end_of_request = true,
            WireMessage::User { content } | WireMessage::Tool { content, .. } => {
                if std::mem::take(&mut is_end_of_request) && ends < 2 {
                    content.mark_for_cache();
                    ends += 1;
                }
            }
        }
    }
}

fn user_message(user: &UserMessage, service: Service) -> Result<WireMessage<'static>, ModelError> {
    let content = match user.to_text() {
        Ok(text) => Text::Plain(text.into()),
        Err(_) => Text::Parts(
            user.parts.iter().map(|part| content_part(part, service)).collect::<Result<_, _>>()?,
        ),
    };
    Ok(WireMessage::User { content })
}

fn content_part(part: &Part, service: Service) -> Result<Value, ModelError> {
    Ok(match Content::of(part)? {
        Content::Text(text) => json!({ "type": "text", "text": text }),
        Content::Image(file) => json!({ "type": "image_url", "image_url": { "url": file.url() } }),
        Content::Pdf(file) if service == Service::Mistral => {
            json!({ "type": "document_url", "document_url": file.url() })
        }
        Content::Pdf(file) => {
            json!({ "type": "file", "file": { "filename": file.name, "file_data": file.url() } })
        }
    })
}

fn assistant_message<'a>(encoder: &Encoder<'_>, turn: &'a AssistantTurn) -> WireMessage<'a> {
    let Encoder { model, quirks, .. } = encoder;
    let (service, mut thinking) = (model.manner.service, None);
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
            // Mistral carries thinking inside `content`, and its non-reasoning models reject it
            // there.
            BlockContent::Reasoning(text) if service == Service::Mistral => {
                thinking =
                    Some(text).filter(|_| quirks.replays_reasoning && turn.model == model.id);
            }
            BlockContent::Reasoning(text) if quirks.replays_reasoning => {
                replayed
                    .extend(data["key"].as_str().map(|key| (key.to_owned(), text.as_str().into())));
                let details =
                    data["reasoning_details"].as_array().filter(|details| !details.is_empty());
                replayed.extend(
                    details.map(|details| ("reasoning_details".into(), details.clone().into())),
                );
            }
            _ => {
                replayed.extend(extra_content.map(|extra| ("extra_content".into(), extra.clone())));
            }
        }
    }
    // DeepSeek wants the key on every turn with a call, even if there was no reasoning.
    if service == Service::DeepSeek && quirks.replays_reasoning && !tool_calls.is_empty() {
        replayed.entry("reasoning_content").or_insert("".into());
    }
    let text = Some(turn.text()).filter(|text| !text.is_empty() || tool_calls.is_empty());
    let content = match thinking {
        Some(thinking) => {
            let thinking =
                json!({ "type": "thinking", "thinking": [{ "type": "text", "text": thinking }] });
            let text = text.map(|text| json!({ "type": "text", "text": text }));
            Some(Text::Parts([thinking].into_iter().chain(text).collect()))
        }
        None => text.map(|text| Text::Plain(text.into())),
    };
    WireMessage::Assistant { content, tool_calls, replayed }
}

/// A tool message holds only text, so files follow in one user message, after all the results.
fn push_results<'a>(
    messages: &mut Vec<WireMessage<'a>>,
    results: &'a [std::sync::Arc<ToolResult>],
    service: Service,
    id_of: impl Fn(&'a str) -> Cow<'a, str>,
) -> Result<(), ModelError> {
    let mut files = Vec::new();
    for result in results {
        messages.push(WireMessage::Tool {
            tool_call_id: id_of(&result.call_id),
            content: Text::Plain(result.flagged_text()),
        });
        for file in &result.attachments {
            files.extend([
                Part::Text(format!("From {}:", result.tool)),
                Part::Attachment(file.clone()),
            ]);
        }
    }
    if !files.is_empty() {
        messages.push(user_message(&UserMessage::new(files), service)?);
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
