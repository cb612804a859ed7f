//! The words for a screen that runtime events do not hold.

use llm_do_runtime_events::{Limit, Rule, RunError, ToolCall};
use serde_json::Value;

use crate::{ErrorCode, ErrorInfo};

const MAX_SUBJECT_CHARS: usize = 80;
/// The arguments that best say what a call is about, best first.
const SUBJECT_ARGUMENTS: [&str; 8] =
    ["command", "query", "url", "pattern", "path", "agent", "name", "input"];

/// What a call with these arguments is about, in one short line: its path, command or query.
pub fn subject_of(args: &Value) -> String {
    let telling = SUBJECT_ARGUMENTS.iter().find_map(|name| args.get(name)?.as_str());
    let any_text = || args.as_object()?.values().find_map(Value::as_str);
    let words = telling.or_else(any_text).unwrap_or_default().split_whitespace();
    let mut letters = words.flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let mut subject: String = letters.by_ref().take(MAX_SUBJECT_CHARS).collect();
    subject.extend(letters.next().map(|_| '…'));
    subject
}

pub(crate) fn title(call: &ToolCall) -> String {
    format!("{} {}", call.name, subject_of(&call.args)).trim_end().to_owned()
}

/// The error's message, with the flag that fixes it.
pub(crate) fn explain(error: &RunError) -> ErrorInfo {
    let (code, fix) = match error {
        RunError::InvalidProject(_) => (ErrorCode::InvalidProject, None),
        RunError::InvalidInput(_) => (ErrorCode::InvalidInput, None),
        RunError::Model(_) => (ErrorCode::ModelError, None),
        RunError::ContextOverflow(_) => {
            (ErrorCode::ContextOverflow, Some("give it less input, or use a larger model".into()))
        }
        RunError::InvalidOutput(_) => (ErrorCode::InvalidOutput, None),
        RunError::Refusal(_) => (ErrorCode::Refusal, None),
        RunError::Limit(limit) => {
            (ErrorCode::Limit, Some(format!("raise it with {}", flag(limit))))
        }
        RunError::NeedsApproval { rule, .. } => {
            (ErrorCode::NeedsApproval, Some(format!("to let it run, pass {}", allowing(rule))))
        }
        RunError::Toolset(_) => (ErrorCode::ToolsetError, None),
        RunError::Code(_) => (ErrorCode::CodeError, None),
        RunError::Callback(_) => (ErrorCode::OutputError, None),
        RunError::Cancelled | RunError::Internal(_) => (ErrorCode::Internal, None),
    };
    let flags =
        if let RunError::NeedsApproval { rule, .. } = error { Some(allowing(rule)) } else { None };
    ErrorInfo {
        code,
        flags,
        message: fix.map_or_else(|| error.to_string(), |fix| format!("{error}; {fix}")),
    }
}

fn allowing(rule: &Rule) -> String {
    format!("--allow {}", quoted(&rule.to_string()))
}

fn flag(limit: &Limit) -> &'static str {
    match limit {
        Limit::MaxTurns(_) => "--max-turns",
        Limit::MaxRepeats { .. } => "--max-repeats",
        Limit::MaxTokens(_) => "--max-tokens",
        Limit::MaxCost(_) => "--max-cost",
        Limit::MaxAgents(_) => "--max-agents",
        Limit::Timeout(_) => "--timeout",
    }
}

/// Quotes `word` for a shell. The rule holds a model's text, and the user will paste it into a
/// command.
fn quoted(word: &str) -> String {
    let is_plain = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
