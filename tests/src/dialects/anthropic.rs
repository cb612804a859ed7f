use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Value, json};

use super::{End, OUTPUT_TOKENS, Say, THOUGHT, list, require, tokens};
use crate::server::Request;

const MARKER: &str = r#","cache_control":{"type":"ephemeral"}"#;

/// A signature is tied to the system prompt, the tools and the messages before it.
pub fn signature(body: &Value, position: usize) -> String {
    let prefix = json!([body["system"], body["tools"], list(&body["messages"])[..position]])
        .to_string()
        .replace(MARKER, "");
    format!("{:x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(prefix))
}

pub fn check(body: &Value) -> Result<(), String> {
    require(
        body["max_tokens"].is_u64() && body.to_string().matches(MARKER).count() < 4,
        "no max_tokens, or no marker is left for a gateway",
    )?;
    require(
        body["thinking"]["budget_tokens"].as_u64() < body["max_tokens"].as_u64(),
        "the budget is not below max_tokens",
    )?;
    require(
        body["thinking"].is_null()
            || body["thinking"]["type"] == "disabled"
            || body["temperature"].is_null(),
        "temperature while reasoning",
    )?;
    let mut open: Vec<&Value> = Vec::new();
    for (position, message) in list(&body["messages"]).iter().enumerate() {
        let blocks = list(&message["content"]);
        require(
            !blocks.is_empty() && (position > 0 || message["role"] == "user"),
            "an empty message, or the user is not first",
        )?;
        let results: Vec<_> = blocks
            .iter()
            .take_while(|block| block["type"] == "tool_result")
            .map(|block| &block["tool_use_id"])
            .collect();
        require(
            results == std::mem::take(&mut open),
            "the results do not come first, one for each tool_use",
        )?;
        for block in &blocks[results.len()..] {
            let is_legal = |id: &str| {
                !id.is_empty()
                    && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
            };
            match block["type"].as_str().unwrap_or_default() {
                "tool_use"
                    if block["input"].is_object() && block["id"].as_str().is_some_and(is_legal) =>
                {
                    open.push(&block["id"])
                }
                "tool_use" | "tool_result" => return Err(format!("a bad block: {block}")),
                "thinking" => require(
                    block["signature"] == signature(body, position),
                    "Invalid `signature` in `thinking` block",
                )?,
                "text" => require(
                    block["text"].as_str().is_some_and(|text| !text.trim().is_empty()),
                    "blank text",
                )?,
                _ => {}
            }
        }
    }
    require(open.is_empty(), "a tool_use has no result")
}

/// A message of these blocks, each with its deltas.
pub fn message(
    blocks: Vec<(Value, Vec<Value>)>,
    stop_reason: &str,
    request: &Request,
) -> Vec<Value> {
    let cached = tokens(request) / 2;
    let usage = json!({ "input_tokens": tokens(request) - cached, "cache_read_input_tokens": cached, "output_tokens": 1 });
    let mut events = vec![
        json!({ "type": "message_start", "message": { "usage": usage } }),
        json!({ "type": "ping" }),
    ];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.extend(
            deltas.iter().map(
                |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta }),
            ),
        );
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let usage = json!({ "output_tokens": OUTPUT_TOKENS, "input_tokens": null });
    events.extend([
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]);
    events
}

pub fn events(say: &Say, request: &Request) -> Vec<Value> {
    let signature = signature(&request.body, list(&request.body["messages"]).len());
    let thinking = vec![
        json!({ "type": "thinking_delta", "thinking": THOUGHT }),
        json!({ "type": "signature_delta", "signature": signature }),
    ];
    let words = say
        .text
        .split_inclusive(' ')
        .map(|word| json!({ "type": "text_delta", "text": word }))
        .collect();
    let mut blocks = vec![
        (json!({ "type": "thinking", "thinking": "" }), thinking),
        (json!({ "type": "text", "text": "" }), words),
    ];
    for (index, (name, args)) in say.calls.iter().enumerate() {
        let input = (*args != json!({}))
            .then(|| json!({ "type": "input_json_delta", "partial_json": args.to_string() }));
        blocks.push((json!({ "type": "tool_use", "id": format!("toolu_{}_{index}", request.number), "name": name, "input": {} }), input.into_iter().collect()));
    }
    let reason = match say.end {
        End::Length => "max_tokens",
        End::Refusal => "refusal",
        _ => "end_turn",
    };
    let mut events = message(blocks, reason, request);
    events
        .truncate(events.len() - if matches!(say.end, End::Cut | End::Overloaded) { 2 } else { 0 });
    events.extend((say.end == End::Overloaded).then(|| json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } })));
    events
}
