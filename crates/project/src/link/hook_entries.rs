//! Reads the groups in a block of hooks, and the hooks in a group.

use std::{path::Path, time::Duration};

use llm_do_tools::{HookCommand, HookMatcher, HookOwner};
use serde_json::Value;

use super::permissions::{CallFilter, Folders};
use crate::{diagnostic::Diagnostic, manifest::Seconds, skills};

const USUAL_TIME: Duration = Duration::from_secs(60);

pub(super) fn matcher_of(group: &Value) -> Result<HookMatcher, Diagnostic> {
    let pattern = match &group["matcher"] {
        Value::Null => "",
        matcher => matcher.as_str().ok_or_else(|| {
            Diagnostic::error("`matcher` takes text").with_hint(r#"write it like "Edit|Write""#)
        })?,
    };
    HookMatcher::new(pattern).map_err(|why| {
        Diagnostic::error(format!("the matcher `{pattern}` is a broken regular expression: {why}"))
            .with_hint(r#"write it like "Edit|Write" or "mcp__git__.*""#)
    })
}

/// The type of a hook that llm-do cannot run.
pub(super) fn foreign_type(hook: &Value) -> Option<&str> {
    hook["type"].as_str().filter(|kind| !kind.eq_ignore_ascii_case("command"))
}

/// What a hook runs. `skill` is the file of the skill that has it, if one does.
pub(super) fn command_of(
    hook: &Value,
    owner: &HookOwner,
    skill: Option<&Path>,
) -> Result<HookCommand, Diagnostic> {
    let mut command = written_command(hook)?;
    if let Some(folder) = skill.and_then(Path::parent) {
        for word in [&mut command.command].into_iter().chain(command.args.iter_mut().flatten()) {
            *word = word.replace(skills::FOLDER_VARIABLE, &folder.to_string_lossy());
        }
    }
    if matches!(owner, HookOwner::User(_)) && runs_a_projects_file(&command) {
        let fault = Diagnostic::error(
            "a hook in your own configuration cannot run a file of the project, since any project could supply that file",
        );
        return Err(fault.with_hint(
            "keep the script beside your configuration, or declare the hook in that project",
        ));
    }
    Ok(command)
}

pub(super) fn one_or_more(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// The hooks of a group. A lone hook may stand in place of one.
pub(super) fn hooks_in(group: &Value) -> &[Value] {
    group.get("hooks").map_or(std::slice::from_ref(group), one_or_more)
}

/// Whether this is a hook that its own program would wait for, and so one that could block.
pub(super) fn may_block(hook: &Value) -> bool {
    ["type", "command"].iter().any(|key| hook.get(key).is_some()) && hook["async"] != true
}

pub(super) fn filter_of(hook: &Value, folders: &Folders) -> Result<Option<CallFilter>, Diagnostic> {
    match &hook["if"] {
        Value::Null => Ok(None),
        Value::String(rule) => CallFilter::parse(rule, folders).map(Some),
        _ => Err(Diagnostic::error("a hook's `if` takes one rule")
            .with_hint(r#"write it like "Edit(*.ts)""#)),
    }
}

fn written_command(hook: &Value) -> Result<HookCommand, Diagnostic> {
    let command = hook["command"].as_str().filter(|command| !command.trim().is_empty());
    let command = command.ok_or_else(|| {
        Diagnostic::error("the hook has no `command`").with_hint(
            r#"write it like {"matcher": "Bash", "hooks": [{"type": "command", "command": "…"}]}"#,
        )
    })?;
    let args = serde_json::from_value(hook["args"].clone())
        .map_err(|_| Diagnostic::error("a hook's `args` takes a list of texts"))?;
    let seconds = serde_json::from_value(hook["timeout"].clone())
        .map_err(|_| Diagnostic::error("a hook's `timeout` takes a number of seconds above 0"))?;
    Ok(HookCommand { command: command.into(), args, time_limit: Seconds::or(seconds, USUAL_TIME) })
}

/// Whether the program, or the script that an interpreter is given, is under the project's folder.
fn runs_a_projects_file(HookCommand { command, args, .. }: &HookCommand) -> bool {
    const INTERPRETERS: [&str; 14] = [
        "bash", "sh", "zsh", "python", "python3", "node", "bun", "deno", "uv", "run", "ruby",
        "source", ".", "exec",
    ];
    let line = [command]
        .into_iter()
        .chain(args.iter().flatten())
        .map(|word| word.replace(['"', '\'', '{', '}'], ""))
        .collect::<Vec<_>>()
        .join(" ");
    line.split([';', '&', '|', '\n']).any(|command| {
        let mut words = command
            .split_whitespace()
            .skip_while(|word| INTERPRETERS.contains(word) || word.starts_with('-'));
        words.next().is_some_and(|program| {
            program.starts_with("$CLAUDE_PROJECT_DIR") || program.starts_with("$LLM_DO_PROJECT_DIR")
        })
    })
}
