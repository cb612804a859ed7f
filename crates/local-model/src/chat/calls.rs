//! Reads the JSON of tool calls.

use llm_do_runtime::{events::ToolCall, exact_json};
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

/// The calls in a reply without tags. `None` when it is just an answer in JSON, or when words
/// follow the JSON: they may say that it is only an example.
pub(super) fn parse_bare(text: &str) -> Option<Vec<ToolCall>> {
    let has_arguments = ["\"parameters\"", "\"arguments\""].iter().any(|key| text.contains(key));
    let (_, rest) = split_calls(text);
    let has_words = !rest.starts_with(['{', '[']) && rest.contains(char::is_alphabetic);
    (has_arguments && !has_words).then(|| parse(text))
}

/// The calls in one or more objects or lists of them. What is broken becomes a call with a defect.
pub(super) fn parse(text: &str) -> Vec<ToolCall> {
    let (mut calls, broken) = split_calls(text);
    if !broken.is_empty() {
        calls.push(ToolCall::parse("", name_in_broken(broken).unwrap_or_default(), broken));
    }
    calls
}

/// The whole calls that `text` begins with, and the text after them.
fn split_calls(mut text: &str) -> (Vec<ToolCall>, &str) {
    let mut calls = Vec::new();
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, ';' | ','));
        let Ok(Some((first, rest))) = exact_json::split_first(text) else { return (calls, text) };
        match first {
            Value::Array(list) => calls.extend(list.iter().map(from_value)),
            value => calls.push(from_value(&value)),
        }
        text = rest;
    }
}

fn from_value(value: &Value) -> ToolCall {
    let call = value.get("function").filter(|inner| inner.is_object()).unwrap_or(value);
    let name = call["name"].as_str().unwrap_or_default();
    match call.get("arguments").unwrap_or(&call["parameters"]) {
        Value::String(arguments) => exact_json::tool_call("", name, arguments),
        arguments => ToolCall::new("", name, arguments.clone()),
    }
}

fn name_in_broken(text: &str) -> Option<&str> {
    let value = text.split_once("\"name\"")?.1.trim_start().strip_prefix(':')?;
    Some(value.trim_start().strip_prefix('"')?.split_once('"')?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_without_tags_is_not_made_if_words_follow_it() {
        let call = r#"{"name": "delete", "parameters": {"id": 89014103211118510720}}"#;
        assert_eq!(parse_bare(&format!("{call} is how it would look, but I will not.")), None);
        let expected =
            ToolCall::new("", "delete", serde_json::json!({ "id": "89014103211118510720" }));
        assert_eq!(parse_bare(call), Some(vec![expected]));
    }
}
