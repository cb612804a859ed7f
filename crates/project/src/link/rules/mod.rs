//! Finds approval rules that can never match. A misspelt deny rule would protect nothing.

pub(super) mod arguments;

use llm_do_runtime::{
    events::{Pattern, Rule},
    rules::{ArgumentRuleError, check_argument_rule, check_path_pattern},
};
use llm_do_tools::{UNSANDBOXED_RULE, why_no_command_matches};

use super::{catalogue::Catalogue, tool_source::ToolSource};
use crate::diagnostic::Diagnostic;

const PATH_TOOLS: [&str; 6] =
    ["read_file", "write_file", "edit_file", "list_files", "grep", "glob"];
const COMMAND_TOOLS: [&str; 2] = ["shell", UNSANDBOXED_RULE];
/// Tools that only come with a toolset, or that this machine may lack.
const OTHER_TOOLS: [&str; 13] = [
    "run_script",
    "read_result",
    "approve",
    "step",
    "load_skill",
    "tool_search",
    "shell",
    UNSANDBOXED_RULE,
    "shell_output",
    "shell_stop",
    "agent_create",
    "agent_call",
    "web_search",
];

/// The built-in tools whose rules match one thing, each with the argument that holds it, and then
/// its other arguments.
const SUBJECTS: [(&[&str], &str, &str); 10] = [
    (&["read_file"], "path", "offset max_chars start_line max_lines unmasked"),
    (&["write_file"], "path", "content"),
    (&["edit_file"], "path", "old_text new_text replace_all"),
    (&["list_files"], "path", "pattern"),
    (&["glob"], "path", "pattern max_results"),
    (&["grep"], "path", "pattern glob ignore_case literal context files_only max_results"),
    (&COMMAND_TOOLS, "command", "timeout background unsandboxed"),
    (&["web_fetch"], "url", "offset max_chars"),
    (&["web_search"], "query", ""),
    (&["agent_call"], "agent", "input attachments"),
];

fn matches_nothing(rule: &Rule, why: &str) -> Diagnostic {
    Diagnostic::error(format!("the rule `{rule}` matches nothing: {why}"))
}

/// A deny rule that misses the calls that it is meant for is an error, since they would run. An
/// allow rule that does only leads to a question.
fn graded(fault: Diagnostic, is_deny: bool) -> Diagnostic {
    if is_deny { fault } else { fault.into_warning() }
}

pub(super) fn check(rule: &Rule, is_deny: bool, catalogue: &Catalogue) -> Result<(), Diagnostic> {
    let tool = rule.tool();
    if let Some(Pattern::Glob(pattern)) = rule.pattern() {
        check_conditions(rule, pattern, is_deny, catalogue)
            .map_err(|fault| graded(fault, is_deny))?;
        if PATH_TOOLS.contains(&tool) && !catalogue.is_projects_own(tool) || tool == "*_file" {
            check_path(rule, pattern, is_deny)?;
        } else if let Some(why) =
            why_no_command_matches(pattern, is_deny).filter(|_| COMMAND_TOOLS.contains(&tool))
        {
            let hint = format!(
                "write a rule for each command, or `{tool}(={pattern})` for exactly this line"
            );
            return Err(graded(matches_nothing(rule, why).with_hint(hint), is_deny));
        }
    }
    // What is in a toolset of Python is known only once an agent opens it.
    let may_be_pythons = !catalogue.has_name(tool) && catalogue.has_python_toolsets();
    if may_be_pythons
        || tool.contains('*')
        || OTHER_TOOLS.contains(&tool)
        || catalogue.source_of(tool).is_ok()
    {
        return Ok(());
    }
    if catalogue.has_name(tool) {
        let fault = matches_nothing(rule, "it names a toolset")
            .with_hint("name its tools; those of an MCP server are `server__*`");
        return Err(graded(fault, is_deny));
    }
    // The user's settings may have deny rules for the tools of other projects.
    let choices = catalogue.single_names().chain(OTHER_TOOLS);
    Err(matches_nothing(rule, "there is no such tool").with_choices(tool, choices).into_warning())
}

fn check_conditions(
    rule: &Rule,
    pattern: &str,
    is_deny: bool,
    catalogue: &Catalogue,
) -> Result<(), Diagnostic> {
    let tool = rule.tool();
    if let Some((_, subject, others)) = SUBJECTS.iter().find(|(tools, ..)| tools.contains(&tool)) {
        // A project's own file tool takes conditions like any other.
        let is_built_in = !PATH_TOOLS.contains(&tool) || !catalogue.is_projects_own(tool);
        let Some((name, value)) = pattern.split_once('=').filter(|_| is_built_in) else {
            return Ok(());
        };
        let hint = match name.trim().trim_end_matches('?') {
            name if name == *subject => format!("write `{tool}({value})`"),
            name if !others.split_whitespace().any(|other| other == name) => return Ok(()),
            "unsandboxed" => {
                format!("write `{UNSANDBOXED_RULE}` for the commands that leave the sandbox")
            }
            name => {
                format!("they match only its `{subject}`; a `PreToolUse` hook can test `{name}`")
            }
        };
        return Err(matches_nothing(rule, "rules for this tool name no argument").with_hint(hint));
    }
    let Ok(ToolSource::Tools(tools)) = catalogue.source_of(tool) else { return Ok(()) };
    match check_argument_rule(rule, is_deny, tools.iter().map(|tool| &**tool.spec())) {
        // A program's tool may have a subject of its own, which only a call reveals.
        Ok(()) | Err(ArgumentRuleError::NotJson(_)) => Ok(()),
        Err(error) => Err(Diagnostic::error(error.to_string())),
    }
}

fn check_path(rule: &Rule, pattern: &str, is_deny: bool) -> Result<(), Diagnostic> {
    if let Err(why) = check_path_pattern(pattern) {
        let hint =
            format!("for a name with `[`, `{{` or `\\` in it, write `{}(={pattern})`", rule.tool());
        return Err(Diagnostic::error(format!("the rule `{rule}` has a broken glob: {why}"))
            .with_hint(hint));
    }
    let why = match pattern {
        // It may name a secret that is attached from elsewhere, or that is under `shell.read_paths`.
        _ if !is_deny && rule.tool() == "read_file" && !pattern.contains(['*', '~']) => {
            return Ok(());
        }
        _ if pattern.starts_with('/') || pattern.starts_with("~/") => "its path is absolute",
        _ if pattern.split('/').any(|part| part == "..") => "its path has `..` in it",
        _ => return Ok(()),
    };
    Err(graded(matches_nothing(rule, why).with_hint("write it from the toolset's root"), is_deny))
}
