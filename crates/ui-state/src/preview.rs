//! Short, clean forms of outside text and of numbers.

use llm_do_ui_adapter::TokenUsage;
use serde_json::Value;

use crate::{clean, width::clip};

/// More than any preview shows. Cutting the source here first makes a preview's cost independent of
/// its size.
const SOURCE_BYTES: usize = 8 * 1024;
const MAX_DETAIL_LINES: usize = 20;
const MAX_CODE_LINES: usize = 200;
const MAX_DETAIL_COLUMNS: usize = 400;

fn head(text: &str) -> &str {
    &text[..text.floor_char_boundary(SOURCE_BYTES)]
}

/// `text` on one clean line of at most `columns`.
pub fn one_line(text: &str, columns: usize) -> String {
    clip(&clean(head(text)).split_whitespace().collect::<Vec<_>>().join(" "), columns)
}

/// The part of a result that a person would look at first.
pub fn gist(result: &Value, columns: usize) -> String {
    match result {
        Value::String(text) => one_line(text, columns),
        Value::Array(items) if items.is_empty() => "nothing".into(),
        Value::Array(items) => {
            let labels: Vec<_> = items.iter().take(columns).map(label).collect();
            one_line(&labels.join(", "), columns)
        }
        _ => {
            let mut texts = ["error", "content", "stdout", "stderr"]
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

/// Like [`gist`], for an error. A long one keeps its last line, where a command or a traceback says
/// what went wrong.
pub fn error_gist(result: &Value, columns: usize) -> String {
    // A command that ran out of time says so in `stderr`, whatever it has printed.
    let Some(text) = result.as_str().or(result["stderr"].as_str()) else {
        return gist(result, columns);
    };
    match text.trim_end().rsplit_once('\n') {
        Some((start, last)) if text.len() > columns => {
            format!("{} {}", one_line(start, columns / 2), one_line(last, columns / 2))
        }
        _ => one_line(text, columns),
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
pub fn first_lines(text: &str) -> Vec<String> {
    lines_up_to(text, MAX_DETAIL_LINES)
}

/// The same for a script, whose start alone would not tell what it does.
pub fn code_lines(code: &str) -> Vec<String> {
    lines_up_to(code, MAX_CODE_LINES)
}

fn lines_up_to(text: &str, most: usize) -> Vec<String> {
    let mut source = text.lines();
    let shown = source.by_ref().take(most);
    let mut lines: Vec<_> =
        shown.map(|line| clip(&clean(head(line)), MAX_DETAIL_COLUMNS)).collect();
    match source.count() {
        0 => {}
        more => lines.push(format!("… {more} more lines")),
    }
    lines
}

/// [`first_lines`] of a string, or of indented JSON.
pub fn detail(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => first_lines(text),
        // Show the end of a traceback, which has the error.
        _ if let Some(lines) = value["traceback"].as_array() => {
            let lines = lines[lines.len().saturating_sub(MAX_DETAIL_LINES - 1)..]
                .iter()
                .filter_map(Value::as_str);
            first_lines(
                &["Traceback (most recent call last):"]
                    .into_iter()
                    .chain(lines)
                    .collect::<Vec<_>>()
                    .join("\n"),
            )
        }
        _ => first_lines(&format!("{value:#}")),
    }
}

/// Such as `1.2s`.
pub fn duration(ms: u64) -> String {
    match ms {
        0..1000 => format!("{ms}ms"),
        1000..60_000 => format!("{}.{}s", ms / 1000, ms % 1000 / 100),
        _ => format!("{}m{:02}s", ms / 60_000, ms % 60_000 / 1000),
    }
}

/// Such as `$0.0031`. A cost above zero never reads as zero.
pub fn cost(usd: Option<f64>) -> String {
    match usd {
        Some(usd) if usd >= 1.0 => format!("${usd:.2}"),
        Some(usd) if usd >= 0.0001 => format!("${usd:.4}"),
        Some(usd) if usd >= 0.000_001 => format!("${usd:.6}").trim_end_matches('0').into(),
        Some(usd) if usd > 0.0 => "<$0.000001".into(),
        Some(_) => "$0".into(),
        None => "-".into(),
    }
}

/// Such as `1200 in · 45 out · $0.0031`; `None` if nothing was used.
pub fn usage_words(usage: &TokenUsage) -> Option<String> {
    let (read, written) = (usage.input_tokens, usage.output_tokens);
    let tokens = (read > 0 || written > 0).then(|| format!("{read} in · {written} out"));
    let price = match usage.cost_usd {
        Some(usd) => (usd > 0.0).then(|| cost(Some(usd))),
        None => tokens.is_some().then(|| "cost unknown".into()),
    };
    tokens.into_iter().chain(price).reduce(|tokens, price| format!("{tokens} · {price}"))
}

/// Such as `2 steps`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
