//! Finds approval rules that can never match. A misspelt deny rule would protect nothing.

use llm_do_runtime::{
    events::{Pattern, Rule},
    support::check_path_pattern,
};
use llm_do_tools::{UNSANDBOXED_RULE, why_no_command_matches};

use super::catalogue::Catalogue;
use crate::diagnostic::Diagnostic;

const PATH_TOOLS: [&str; 6] =
    ["read_file", "write_file", "edit_file", "list_files", "grep", "glob"];
const COMMAND_TOOLS: [&str; 2] = ["shell", UNSANDBOXED_RULE];
/// Tools that only come with a toolset, or that this machine may lack.
const OTHER_TOOLS: [&str; 9] = [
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

fn matches_nothing(rule: &Rule, why: &str) -> Diagnostic {
    Diagnostic::error(format!("the rule `{rule}` matches nothing: {why}")).into_warning()
}

pub(super) fn check(rule: &Rule, is_deny: bool, catalogue: &Catalogue) -> Result<(), Diagnostic> {
    let tool = rule.tool();
    if let Some(Pattern::Glob(pattern)) = rule.pattern() {
        if PATH_TOOLS.contains(&tool) && !catalogue.is_projects_own(tool) || tool == "*_file" {
            check_path(rule, pattern)?;
        } else if let Some(why) =
            why_no_command_matches(pattern, is_deny).filter(|_| COMMAND_TOOLS.contains(&tool))
        {
            let hint = format!(
                "write a rule for each command, or `{tool}(={pattern})` for exactly this line"
            );
            return Err(matches_nothing(rule, why).with_hint(hint));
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
    Err(match catalogue.has_name(tool) {
        true => matches_nothing(rule, "it names a toolset")
            .with_hint("name its tools; those of an MCP server are `server__*`"),
        false => matches_nothing(rule, "there is no such tool")
            .with_choices(tool, catalogue.single_names().chain(OTHER_TOOLS)),
    })
}

fn check_path(rule: &Rule, pattern: &str) -> Result<(), Diagnostic> {
    if let Err(why) = check_path_pattern(pattern) {
        let hint =
            format!("for a name with `[`, `{{` or `\\` in it, write `{}(={pattern})`", rule.tool());
        return Err(Diagnostic::error(format!("the rule `{rule}` has a broken glob: {why}"))
            .with_hint(hint));
    }
    let why = match pattern {
        _ if pattern.starts_with('/') || pattern.starts_with("~/") => "its path is absolute",
        _ if pattern.split('/').any(|part| part == "..") => "its path has `..` in it",
        _ => return Ok(()),
    };
    Err(matches_nothing(rule, why).with_hint("write it from the toolset's root"))
}
