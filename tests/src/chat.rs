//! A Chat Completions server that refuses what the real ones refuse, and the replies that it sends.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::server::{Request, Response, Server};

pub fn server(respond: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Server {
    Server::start(move |request| match check(&request.body) {
        Ok(()) => respond(request),
        Err(fault) => Response::json(
            400,
            json!({ "error": { "message": fault, "type": "invalid_request_error" } }),
        ),
    })
}

/// Sends these in turn, and the last one from then on.
pub fn replying(responses: impl Into<Vec<Response>>) -> Server {
    let responses = responses.into();
    server(move |request| responses[request.number.min(responses.len() - 1)].clone())
}

pub fn check(body: &Value) -> Result<(), String> {
    let legal = |name: &Value| {
        let name = name.as_str().unwrap_or_default();
        let is_legal = (1..=64).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        is_legal.then_some(()).ok_or(format!("illegal tool name {name:?}"))
    };
    let mut offered = HashSet::new();
    for function in body["tools"].as_array().into_iter().flatten().map(|tool| &tool["function"]) {
        legal(&function["name"])?;
        if !offered.insert(&function["name"]) || !function["parameters"]["properties"].is_object() {
            return Err(format!("the tool {} is repeated or lacks properties", function["name"]));
        }
    }
    let (mut used, mut open) = (HashSet::new(), HashSet::new());
    for message in body["messages"].as_array().ok_or("no messages")? {
        if message["role"] == "tool" {
            open.take(&message["tool_call_id"]).ok_or("a result answers no open call")?;
        } else if !open.is_empty() {
            break;
        }
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            legal(&call["function"]["name"])?;
            let arguments = call["function"]["arguments"]
                .as_str()
                .and_then(|text| serde_json::from_str::<Value>(text).ok());
            arguments.filter(Value::is_object).ok_or("a call's arguments are not a JSON object")?;
            if call["id"] == "" || call["type"] != "function" || !used.insert(&call["id"]) {
                return Err(format!(
                    "the call {call} has no type, or an id that is empty or taken"
                ));
            }
            open.insert(&call["id"]);
        }
    }
    if open.is_empty() { Ok(()) } else { Err(format!("the calls {open:?} have no result")) }
}

pub fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] })
}

pub fn content(text: &str) -> Value {
    delta(json!({ "content": text }))
}

pub fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }] })
}

pub fn usage(prompt_tokens: u64, completion_tokens: u64) -> Value {
    json!({ "choices": [], "usage": { "prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens } })
}

/// These events, then `[DONE]`.
pub fn events(events: impl IntoIterator<Item = Value>) -> Response {
    events.into_iter().fold(Response::stream(), Response::event).done()
}

/// An answer, a word at a time.
pub fn text(text: &str) -> Response {
    events(text.split_inclusive(' ').map(content).chain([finish("stop"), usage(10, 5)]))
}

/// A turn of well-formed calls.
pub fn calls(calls: &[(&str, Value)]) -> Response {
    let deltas = calls.iter().enumerate().map(|(index, (name, args))| {
        let function = json!({ "name": name, "arguments": args.to_string() });
        delta(json!({ "tool_calls": [{ "index": index, "id": format!("call_{index}"), "function": function }] }))
    });
    events(deltas.chain([finish("tool_calls"), usage(10, 5)]))
}
