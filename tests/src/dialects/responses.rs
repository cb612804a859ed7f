use serde_json::{Value, json};

use super::{End, OUTPUT_TOKENS, Say, THOUGHT, list, require, tokens};
use crate::server::Request;

pub fn check(body: &Value) -> Result<(), String> {
    require(body["store"] == false, "it would be stored")?;
    let mut functions = list(&body["tools"]).iter().filter(|tool| tool["type"] == "function");
    require(
        functions
            .all(|tool| tool["strict"] == false && tool["parameters"]["properties"].is_object()),
        "a tool is strict, or lacks properties",
    )?;
    let (items, mut open, mut after_reasoning) = (list(&body["input"]), Vec::new(), false);
    for (position, item) in items.iter().enumerate() {
        let kind = item["type"].as_str().unwrap_or("message");
        require(
            !item["id"].is_string()
                || after_reasoning
                || !["message", "function_call"].contains(&kind),
            "an item came without its reasoning",
        )?;
        match kind {
            "reasoning" => {
                require(
                    item["encrypted_content"].is_string() && item["summary"].is_array(),
                    "an item was not found; nothing is stored",
                )?;
                require(
                    items.get(position + 1).is_some_and(|next| next["id"].is_string()),
                    "reasoning came without its following item",
                )?;
                after_reasoning = true;
            }
            "function_call" => {
                require(
                    item["arguments"]
                        .as_str()
                        .is_some_and(|text| serde_json::from_str::<Value>(text).is_ok()),
                    "bad arguments",
                )?;
                open.push(&item["call_id"]);
            }
            "function_call_output" => {
                open.remove(
                    open.iter()
                        .position(|id| **id == item["call_id"])
                        .ok_or("an output answers no call")?,
                );
                after_reasoning = false;
            }
            _ => require(item["role"] != "user" || open.is_empty(), "a call has no output")?,
        }
    }
    require(open.is_empty(), "a call has no output")
}

pub fn item(item: Value) -> [Value; 2] {
    ["added", "done"]
        .map(|stage| json!({ "type": format!("response.output_item.{stage}"), "item": item }))
}

pub fn message(text: &str) -> Vec<Value> {
    let content = json!([{ "type": "output_text", "text": text, "annotations": [] }]);
    let [added, done] = item(
        json!({ "type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content }),
    );
    let words = text
        .split_inclusive(' ')
        .map(|word| json!({ "type": "response.output_text.delta", "delta": word }));
    [added].into_iter().chain(words).chain([done]).collect()
}

/// With no `output`, as some servers send it.
pub fn ending(status: &str, reason: Option<&str>, request: &Request) -> Value {
    let usage = json!({ "input_tokens": tokens(request), "input_tokens_details": { "cached_tokens": tokens(request) / 2 }, "output_tokens": OUTPUT_TOKENS });
    json!({ "type": format!("response.{status}"), "response": { "status": status, "error": null, "incomplete_details": { "reason": reason }, "usage": usage } })
}

pub fn events(say: &Say, request: &Request) -> Vec<Value> {
    let encrypted =
        (request.body["include"][0] == "reasoning.encrypted_content").then_some("sealed");
    let mut events = vec![
        json!({ "type": "keepalive" }),
        json!({ "type": "response.reasoning_summary_text.delta", "delta": THOUGHT }),
    ];
    events.extend(item(
        json!({ "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": encrypted }),
    ));
    events.extend(
        Some(&say.text).filter(|text| !text.is_empty()).into_iter().flat_map(|text| message(text)),
    );
    for (index, (name, args)) in say.calls.iter().enumerate() {
        let id = format!("{}_{index}", request.number);
        events.extend(item(json!({ "type": "function_call", "id": format!("fc_{id}"), "call_id": format!("call_{id}"), "name": name, "arguments": args.to_string() })));
    }
    events.extend(match say.end {
        End::Done => Some(ending("completed", None, request)),
        End::Length => Some(ending("incomplete", Some("max_output_tokens"), request)),
        End::Refusal => Some(ending("incomplete", Some("content_filter"), request)),
        End::Cut => None,
        End::Overloaded => Some(json!({ "type": "response.failed", "response": { "error": { "code": "server_error", "message": "Busy" } } })),
    });
    events
}
