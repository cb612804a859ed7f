//! Tool calls that a model writes as text, as it does when its server does not parse them.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::{call::spec::ToolSpec, events::ToolCall, exact_json};

const OPEN: &str = "<tool_call>";
const CLOSE: &str = "</tool_call>";
/// Enough characters to hold the start of a call, up to the end of the longest tool name.
const OPENING_CHARS: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    name: String,
    #[serde(alias = "parameters")]
    arguments: Value,
    #[serde(rename = "type")]
    _type: Option<String>,
    #[serde(rename = "id")]
    _id: Option<String>,
}

/// Whether `start` could be the beginning of a text that [`parse`] accepts.
pub(super) fn may_begin(start: &str, tools: &[Arc<ToolSpec>]) -> bool {
    if tools.is_empty() || !start.starts_with(['<', '{', '[']) {
        return false;
    }
    let letters = start.chars().take(OPENING_CHARS).filter(|letter| !letter.is_whitespace());
    let start: String = letters.collect();
    let start = start.strip_prefix('[').unwrap_or(&start);
    let agrees = |opening: &str| start.starts_with(opening) || opening.starts_with(start);
    [OPEN, r#"{"arguments":"#, r#"{"type":"function""#].into_iter().any(agrees)
        || tools.iter().any(|tool| agrees(&format!(r#"{{"name":"{}""#, tool.name())))
}

/// The calls, if `text` is nothing but whole calls of `tools`, bare or each in its tags.
pub(super) fn parse(text: &str, tools: &[Arc<ToolSpec>]) -> Option<Vec<ToolCall>> {
    let (mut rest, mut calls) = (text.trim(), Vec::new());
    if !may_begin(rest, tools) {
        return None;
    }
    while !rest.is_empty() {
        let json = rest.strip_prefix(OPEN).unwrap_or(rest);
        let (first, after) = exact_json::split_first(json).ok()??;
        let written = match first {
            Value::Array(items) => items,
            one => vec![one],
        };
        for item in written {
            calls.push(call_of(item, tools)?);
        }
        rest = after.trim_start();
        rest = rest.strip_prefix(CLOSE).unwrap_or(rest).trim_start();
    }
    (!calls.is_empty()).then_some(calls)
}

fn call_of(item: Value, tools: &[Arc<ToolSpec>]) -> Option<ToolCall> {
    let Written { name, arguments, .. } = serde_json::from_value(item).ok()?;
    let call = match arguments {
        Value::String(text) => exact_json::tool_call("", name, &text),
        arguments => ToolCall::new("", name, arguments),
    };
    (call.defect.is_none() && tools.iter().any(|tool| tool.name() == call.name)).then_some(call)
}

/// The tool that `text` seems meant to call, where that is likely but not certain: the call is
/// broken, is in a code fence, or is in its tags among other words.
pub(crate) fn looks_like_a_call<'a>(text: &str, tools: &'a [Arc<ToolSpec>]) -> Option<&'a str> {
    let text = text.trim();
    let fenced = text.strip_prefix("```").map(|rest| rest.trim_start_matches("json").trim_start());
    let tagged = text.find(OPEN).map(|at| &text[at..]);
    let call =
        [fenced, Some(text), tagged].into_iter().flatten().find(|text| may_begin(text, tools))?;
    let has_arguments = tagged.is_some() || call.contains(r#""arguments""#);
    let mut names = tools.iter().map(|tool| tool.name());
    names.find(|name| has_arguments && call.contains(&format!(r#""{name}""#)))
}
