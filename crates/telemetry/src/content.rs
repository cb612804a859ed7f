//! Messages, in the form that the GenAI conventions give them. Files are named, and never sent.

use llm_do_runtime_events::{
    AssistantTurn, BlockContent, Part, StopReason, ToolResult, UserMessage,
};
use serde_json::{Value, json};

pub(crate) fn text(content: &str) -> Value {
    json!({ "type": "text", "content": content })
}

pub(crate) fn of_user(message: &UserMessage) -> Value {
    let part = |part: &Part| match part {
        Part::Text(content) => text(content),
        Part::Attachment(file) => text(&format!("[{} ({})]", file.name, file.media_type)),
    };
    json!({ "role": "user", "parts": message.parts.iter().map(part).collect::<Value>() })
}

pub(crate) fn of_result(result: &ToolResult) -> Value {
    json!({ "role": "tool", "parts": [{ "type": "tool_call_response", "id": result.call_id, "response": result.text() }] })
}

pub(crate) fn finish_reason(turn: &AssistantTurn) -> &'static str {
    match turn.stop {
        StopReason::Length => "length",
        StopReason::Filtered => "content_filter",
        _ if turn.tool_calls().next().is_some() => "tool_call",
        _ => "stop",
    }
}

pub(crate) fn of_turn(turn: &AssistantTurn) -> Value {
    let parts = turn.blocks.iter().filter_map(|block| match &block.content {
        BlockContent::Text(content) | BlockContent::Refusal(content) => Some(text(content)),
        BlockContent::Reasoning(content) => Some(json!({ "type": "reasoning", "content": content })),
        BlockContent::ToolCall(call) => Some(json!({ "type": "tool_call", "id": call.id, "name": call.name, "arguments": call.args })),
        BlockContent::Opaque => None,
    });
    json!({ "role": "assistant", "parts": parts.collect::<Value>(), "finish_reason": finish_reason(turn) })
}
