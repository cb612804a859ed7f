//! The words for a screen that runtime events do not hold.

use llm_do_runtime_events::{
    APPROVE_TOOL, AnswerChannel, Answerer, FailedCommand, Limit, Pattern, Rule, RunError, RunId,
    ToolCall,
};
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

/// Such as `exit code 1 · 2 failed in 0.3s`. It holds the command's text, which is not clean.
pub fn describe_failure(failed: &FailedCommand) -> String {
    let code = format!("exit code {}", failed.exit_code);
    [std::slice::from_ref(&code), &failed.last_lines].concat().join(" · ")
}

/// Such as `approved by ops@build1 on the web`. It holds a client's text, which is not clean.
pub fn describe_answer(approved: bool, answerer: &Answerer) -> String {
    let verb = if approved { "approved" } else { "denied" };
    let who = match (&answerer.user, &answerer.host) {
        (Some(user), Some(host)) => format!(" by {user}@{host}"),
        (Some(user), None) => format!(" by {user}"),
        (None, Some(host)) => format!(" on {host}"),
        (None, None) => String::new(),
    };
    #[expect(clippy::wildcard_enum_match_arm, reason = "the enum is not exhaustive")]
    let place = match answerer.via {
        AnswerChannel::Terminal => " at the terminal",
        AnswerChannel::Command => " with llm-do runs",
        AnswerChannel::Web => " on the web",
        AnswerChannel::Stdin => " through stdin",
        AnswerChannel::Editor => " in an editor",
        AnswerChannel::McpClient => " through an MCP client",
        AnswerChannel::ServerClient => " through a client of the server",
        AnswerChannel::Rule => " by the rule of another answer",
        AnswerChannel::Program => " through the embedding program",
        _ => "",
    };
    let client = answerer.client.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    format!("{verb}{who}{place}{client}")
}

/// The error's message, with the flag or the command that fixes it.
pub(crate) fn explain(error: &RunError, run: &RunId) -> ErrorInfo {
    let mut flags = None;
    let mut hook_reason = None;
    let mut rerun_reason = None;
    let mut needs_answer = false;
    let mut cause = error.to_string();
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
            // A budget spans the task, so a resume with the same one would stop at once.
            flags = match limit {
                Limit::MaxTokens(_) => Some(format!("{} MORE_TOKENS", flag(limit))),
                Limit::MaxCost(_) => Some(format!("{} MORE_USD", flag(limit))),
                Limit::MaxTurns(_)
                | Limit::MaxRepeats { .. }
                | Limit::MaxAgents(_)
                | Limit::Timeout(_) => None,
            };
            (ErrorCode::Limit, Some(format!("raise it with {}", flag(limit))))
        }
        RunError::NeedsApproval {
            hook_reason: of_hook,
            rerun_reason: of_rerun,
            is_rejected,
            ..
        } if of_hook.is_some() || of_rerun.is_some() => {
            hook_reason.clone_from(of_hook);
            rerun_reason.clone_from(of_rerun);
            needs_answer = !is_rejected;
            let fix = if *is_rejected {
                "run it in the approval mode `prompt`, without --reject-all".to_owned()
            } else {
                format!(
                    "answer it at a terminal or, if the run is stored, with `llm-do runs approve {run}`"
                )
            };
            (ErrorCode::NeedsApproval, Some(format!("no allow rule covers that, so {fix}")))
        }
        RunError::NeedsApproval { tool, rule, is_rejected: false, .. }
            if tool == APPROVE_TOOL
                && let Some(Pattern::Exact(reason) | Pattern::Glob(reason)) = rule.pattern() =>
        {
            needs_answer = true;
            cause = format!("the run asks for an approval: {reason:?}");
            let fix =
                format!("answer with `llm-do runs approve {run}` or `llm-do runs deny {run}`");
            (ErrorCode::NeedsApproval, Some(fix))
        }
        RunError::NeedsApproval { rule, .. } => {
            flags = Some(allowing(rule));
            (ErrorCode::NeedsApproval, Some(format!("to let it run, pass {}", allowing(rule))))
        }
        RunError::Toolset(_) => (ErrorCode::ToolsetError, None),
        RunError::Code(_) => (ErrorCode::CodeError, None),
        RunError::Callback(_) => (ErrorCode::OutputError, None),
        RunError::Cancelled | RunError::Internal(_) => (ErrorCode::Internal, None),
    };
    ErrorInfo {
        code,
        flags,
        hook_reason,
        rerun_reason,
        needs_answer,
        message: fix.map(|fix| format!("{cause}; {fix}")).unwrap_or(cause),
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
