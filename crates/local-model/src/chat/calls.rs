//! Reads the JSON of tool calls.

use llm_do_runtime::events::ToolCall;
use serde_json::Value;

/// How a call without tags starts, spaces aside. Llama 3 writes them so.
const BARE_STARTS: [&str; 3] = [r#"{"name":"#, r#"[{"name":"#, r#"{"type":"function""#];

/// Whether a reply that starts with `text` may be a call without tags. `None` until that is known.
pub(super) fn starts_bare_call(text: &str) -> Option<bool> {
    // Bounds the work on a reply of endless spaces.
    const WITHIN: usize = 64;
    let start: String = text.chars().take(WITHIN).filter(|c| !c.is_whitespace()).collect();
    if BARE_STARTS.iter().any(|known| start.starts_with(known)) {
        return Some(true);
    }
    let undecided =
        text.len() < WITHIN && BARE_STARTS.iter().any(|known| known.starts_with(&start));
    (!undecided).then_some(false)
}

/// The calls in a reply without tags. `None` when it is just an answer in JSON.
pub(super) fn parse_bare(text: &str) -> Option<Vec<ToolCall>> {
    let has_arguments = ["\"parameters\"", "\"arguments\""].iter().any(|key| text.contains(key));
    has_arguments.then(|| parse(text))
}

/// The calls in one or more objects or lists of them. What is broken becomes a call with a defect.
pub(super) fn parse(mut text: &str) -> Vec<ToolCall> {
    let mut calls = Vec::new();
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, ';' | ','));
        let mut values = serde_json::Deserializer::from_str(text).into_iter();
        match values.next() {
            None => return calls,
            Some(Ok(Value::Array(list))) => calls.extend(list.iter().map(from_value)),
            Some(Ok(value)) => calls.push(from_value(&value)),
            Some(Err(_)) => {
                calls.push(ToolCall::parse("", name_in_broken(text).unwrap_or_default(), text));
                return calls;
            }
        }
        text = &text[values.byte_offset()..];
    }
}

fn from_value(value: &Value) -> ToolCall {
    let call = value.get("function").filter(|inner| inner.is_object()).unwrap_or(value);
    let name = call["name"].as_str().unwrap_or_default();
    match call.get("arguments").unwrap_or(&call["parameters"]) {
        Value::String(arguments) => ToolCall::parse("", name, arguments),
        arguments => ToolCall::new("", name, arguments.clone()),
    }
}

fn name_in_broken(text: &str) -> Option<&str> {
    let value = text.split_once("\"name\"")?.1.trim_start().strip_prefix(':')?;
    Some(value.trim_start().strip_prefix('"')?.split_once('"')?.0)
}
