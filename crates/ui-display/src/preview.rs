//! Short, clean forms of outside text and of numbers.

use serde_json::Value;

use crate::{clean, width::clip};

/// More than any preview shows. Cutting here first keeps a preview's cost apart from its source's size.
const SOURCE_BYTES: usize = 8 * 1024;
const MAX_DETAIL_LINES: usize = 20;
const MAX_DETAIL_COLUMNS: usize = 400;

fn head(text: &str) -> &str {
    &text[..text.floor_char_boundary(SOURCE_BYTES)]
}

/// `text` on one clean line of at most `columns`.
pub(crate) fn one_line(text: &str, columns: usize) -> String {
    clip(&clean(head(text)).split_whitespace().collect::<Vec<_>>().join(" "), columns)
}

/// The part of a result that a person would look at first.
pub(crate) fn gist(result: &Value, columns: usize) -> String {
    match result {
        Value::String(text) => one_line(text, columns),
        Value::Array(items) if items.is_empty() => "nothing".into(),
        Value::Array(items) => {
            let labels: Vec<_> = items.iter().take(columns).map(label).collect();
            one_line(&labels.join(", "), columns)
        }
        _ => {
            let mut texts = ["content", "stdout", "stderr"]
                .into_iter()
                .filter_map(|key| result.get(key)?.as_str());
            match texts.find(|text| !text.is_empty()) {
                Some(text) => one_line(text, columns),
                None if result["exit_code"].is_number() => {
                    format!("exit code {}", result["exit_code"])
                }
                None => one_line(&result.to_string(), columns),
            }
        }
    }
}

fn label(item: &Value) -> String {
    let name = ["path", "title", "name"].iter().find_map(|key| item.get(key)?.as_str());
    match (name.or(item.as_str()), item.get("start_line")) {
        (Some(name), Some(line)) => format!("{}:{line}", head(name)),
        (Some(name), None) => head(name).to_owned(),
        (None, _) => item.to_string(),
    }
}

/// The first lines of `text`, and how many more there are.
pub(crate) fn first_lines(text: &str) -> Vec<String> {
    let mut source = text.lines();
    let shown = source.by_ref().take(MAX_DETAIL_LINES);
    let mut lines: Vec<_> =
        shown.map(|line| clip(&clean(head(line)), MAX_DETAIL_COLUMNS)).collect();
    match source.count() {
        0 => {}
        more => lines.push(format!("… {more} more lines")),
    }
    lines
}

/// [`first_lines`] of a string, or of indented JSON.
pub(crate) fn detail(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => first_lines(text),
        _ => first_lines(&format!("{value:#}")),
    }
}

pub(crate) fn duration(ms: u64) -> String {
    match ms {
        0..1000 => format!("{ms}ms"),
        1000..60_000 => format!("{}.{}s", ms / 1000, ms % 1000 / 100),
        _ => format!("{}m{:02}s", ms / 60_000, ms % 60_000 / 1000),
    }
}
