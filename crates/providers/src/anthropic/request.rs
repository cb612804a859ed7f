//! Encodes a request in the Anthropic Messages dialect.

use llm_do_runtime::{
    ModelError,
    events::{
        AssistantTurn, BlockContent, Message, ReasoningEffort, ServerTool, ServerToolType,
        ToolChoice, ToolResult,
    },
};
use serde_json::{Value, json};

use super::{KEY, schema};
use crate::{
    content::{Content, legal_name, parameters},
    encoder::Encoder,
    history::History,
    json::pruned,
    names::{always_thinks, claude_version},
    recipient::Recipient,
    vendors::Service,
};

const MIN_THINKING_BUDGET: u64 = 1024;
/// Vertex takes the version of the API in the body.
const VERTEX_VERSION: &str = "vertex-2023-10-16";

pub(super) fn signature(block: &Value) -> Option<&str> {
    match block["type"].as_str()? {
        "thinking" => Some(block["signature"].as_str().unwrap_or_default()),
        "redacted_thinking" => block["data"].as_str(),
        _ => None,
    }
}

/// `paused` is the turn so far, which is empty unless the API has paused it.
pub(crate) fn encode(
    encoder: &Encoder<'_>,
    paused: Option<&AssistantTurn>,
    container: &Value,
) -> Result<Vec<u8>, ModelError> {
    let Encoder { model, request, quirks, .. } = encoder;
    let (settings, version) = (request.settings, claude_version(&model.name));
    let is_vertex = model.manner.service == Service::Vertex;
    let mut history = History::encode(encoder, |items, message, turn| {
        let (role, content): (_, Vec<_>) = match message {
            Message::User(user) => (
                "user",
                user.parts
                    .iter()
                    .map(|part| Content::of(part).map(block))
                    .collect::<Result<_, _>>()?,
            ),
            Message::Assistant(turn) => ("assistant", assistant_blocks(model, turn)),
            Message::ToolResults(results) => (
                "user",
                results
                    .iter()
                    .map(|result| tool_result(model, turn, result))
                    .collect::<Result<_, _>>()?,
            ),
        };
        items.push(Value::from_iter([("role", Value::from(role)), ("content", content.into())]));
        Ok(())
    })?;
    let mut system: Vec<_> = Some(request.instructions)
        .filter(|text| !text.is_empty())
        .map(|text| block(Content::Text(text.into())))
        .into_iter()
        .collect();
    // Place three cache markers: on the instructions and on the last two user messages. The API
    // allows four, and a gateway may add its own. The marker on the second to last message finds
    // the previous request's cache entry, however many blocks have been added since.
    let asked = history.recent.iter_mut().rev().filter(|message| message["role"] == "user").take(2);
    let ends = asked
        .filter_map(|message| message["content"].as_array_mut()?.last_mut())
        .chain(system.last_mut());
    ends.filter(|_| quirks.marks_cache)
        .for_each(|block| block["cache_control"] = json!({ "type": "ephemeral" }));
    if let Some(paused) = paused.filter(|paused| !paused.blocks.is_empty()) {
        history
            .recent
            .push(json!({ "role": "assistant", "content": assistant_blocks(model, paused) }));
    }

    let longest = if version.is_some_and(|version| version < (3, 7)) { 4096 } else { 32_000 };
    let max_tokens = settings
        .max_output_tokens
        .unwrap_or(request.output_room.unwrap_or(longest).clamp(1, longest));
    let (thinking, effort) = thinking(settings.reasoning_effort, &model.name, max_tokens)?;
    let format = request
        .output_schema
        .filter(|_| version.is_some_and(|version| version >= (4, 5)))
        .and_then(schema::for_structured_output);
    let output_config = pruned(
        json!({ "effort": effort, "format": format.map(|schema| json!({ "type": "json_schema", "schema": schema })) }),
    );
    let own_tools = request.tools.iter().map(|spec| json!({ "name": spec.name(), "description": spec.description(), "input_schema": schema::as_one_object(parameters(spec)) }));
    let body = pruned(json!({
        "model": (!is_vertex).then_some(&model.name),
        "anthropic_version": is_vertex.then_some(VERTEX_VERSION),
        "max_tokens": max_tokens,
        "stream": true,
        "system": system,
        "tools": own_tools.chain(settings.server_side_tools.iter().map(server_tool)).collect::<Value>(),
        "tool_choice": tool_choice(request.tool_choice),
        "temperature": settings.temperature,
        // Claude models accept `temperature` or `top_p`, but not both.
        "top_p": settings.sampling().top_p.filter(|_| settings.temperature.is_none()),
        "stop_sequences": settings.sampling().stop,
        "thinking": thinking,
        "output_config": Some(output_config).filter(|config| *config != json!({})),
        "container": container,
    }));
    history.into_body("messages", &body)
}

/// Returns the `thinking` setting and the effort to send with it. Older models take a token budget
/// instead of an effort.
fn thinking(
    effort: Option<ReasoningEffort>,
    model: &str,
    max_tokens: u64,
) -> Result<(Value, Option<&'static str>), ModelError> {
    let version = claude_version(model);
    let (name, budget) = match effort {
        None => return Ok((Value::Null, None)),
        Some(ReasoningEffort::None) if always_thinks(model) => {
            return Ok((Value::Null, Some("low")));
        }
        Some(ReasoningEffort::None) => return Ok((json!({ "type": "disabled" }), None)),
        Some(ReasoningEffort::Minimal) => ("low", MIN_THINKING_BUDGET),
        Some(ReasoningEffort::Low) => ("low", 2048),
        Some(ReasoningEffort::Medium) => ("medium", 8192),
        Some(ReasoningEffort::High) => ("high", 16_384),
        Some(ReasoningEffort::XHigh) if version > Some((4, 6)) => ("xhigh", 24_000),
        Some(_) => ("max", 24_000),
    };
    if version.is_some_and(|version| version >= (4, 6)) {
        return Ok((json!({ "type": "adaptive", "display": "summarized" }), Some(name)));
    }
    if max_tokens <= MIN_THINKING_BUDGET {
        return Err(ModelError::fatal(format!(
            "this model needs a `max_output_tokens` above {MIN_THINKING_BUDGET} to think"
        )));
    }
    Ok((
        json!({ "type": "enabled", "budget_tokens": budget.min(max_tokens / 4 * 3).max(MIN_THINKING_BUDGET) }),
        None,
    ))
}

fn server_tool(tool: &ServerTool) -> Value {
    let version = match tool.tool_type {
        ServerToolType::WebSearch => "20250305",
        ServerToolType::WebFetch => "20250910",
        _ => "20250825",
    };
    let name = tool.tool_type.name();
    pruned(json!({
        "type": format!("{name}_{version}"),
        "name": name,
        "max_uses": tool.max_uses,
        "allowed_domains": tool.allowed_domains,
        "blocked_domains": tool.blocked_domains,
    }))
}

fn block(content: Content<'_>) -> Value {
    let (kind, file) = match content {
        // The API refuses blank text.
        Content::Text(text) => {
            return json!({ "type": "text", "text": if text.trim().is_empty() { "(empty)" } else { &text } });
        }
        Content::Image(file) => ("image", file),
        Content::Pdf(file) => ("document", file),
    };
    json!({ "type": kind, "source": { "type": "base64", "media_type": file.media_type, "data": file.base64 } })
}

fn tool_result(
    model: &Recipient,
    turn: Option<&AssistantTurn>,
    result: &ToolResult,
) -> Result<Value, ModelError> {
    let content = [Ok(Content::Text(result.text()))]
        .into_iter()
        .chain(result.attachments.iter().map(Content::of_file));
    let content: Value = content.map(|content| content.map(block)).collect::<Result<_, _>>()?;
    Ok(
        json!({ "type": "tool_result", "tool_use_id": model.call_id(turn, &result.call_id), "content": content, "is_error": result.is_error }),
    )
}

fn assistant_blocks(model: &Recipient, turn: &AssistantTurn) -> Vec<Value> {
    let rejected = model.rejected_signatures();
    let blocks = turn.blocks.iter().filter_map(|block| match (&block.content, model.own_data(turn, block, KEY)) {
        (BlockContent::ToolCall(call), _) => {
            Some(json!({ "type": "tool_use", "id": model.call_id(Some(turn), &call.id), "name": legal_name(&call.name), "input": call.args }))
        }
        (BlockContent::Text(text), _) if text.trim().is_empty() => None,
        (_, Some(raw)) => (!signature(raw).is_some_and(|signature| turn.is_rebased || rejected.contains(signature))).then(|| raw.clone()),
        (BlockContent::Text(text), None) => Some(json!({ "type": "text", "text": text })),
        (_, None) => None,
    });
    blocks.collect()
}

fn tool_choice(choice: &ToolChoice) -> Option<Value> {
    Some(match choice {
        ToolChoice::Auto => return None,
        ToolChoice::None => json!({ "type": "none" }),
        ToolChoice::Required => json!({ "type": "any" }),
        ToolChoice::Named(name) => json!({ "type": "tool", "name": name }),
    })
}
