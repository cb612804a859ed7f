//! Maps between other programs' names for tools and ours. Subagent files and hooks use
//! Claude Code's and Codex's.

/// Pairs of Claude Code's name and ours. Where it has two names for one of our tools, the usual one
/// comes first.
pub const TOOLS: [(&str, &str); 14] = [
    ("Read", "read_file"),
    ("LS", "list_files"),
    ("Grep", "grep"),
    ("Glob", "glob"),
    ("Edit", "edit_file"),
    ("MultiEdit", "edit_file"),
    ("Write", "write_file"),
    ("Bash", "shell"),
    ("BashOutput", "shell_output"),
    ("KillShell", "shell_stop"),
    ("KillBash", "shell_stop"),
    ("WebFetch", "web_fetch"),
    ("WebSearch", "web_search"),
    ("Skill", "load_skill"),
];

/// Claude Code's names for the tool that calls a subagent.
pub const AGENT_CALLS: [&str; 2] = ["Task", "Agent"];

/// Codex's name for the one tool with which it writes and edits files.
pub const PATCH: &str = "apply_patch";

/// Our name for the tool that Claude Code calls `name`.
pub fn ours(name: &str) -> Option<&'static str> {
    TOOLS.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(name)).map(|(_, ours)| *ours)
}

/// Claude Code's names for our tool `name`, which has this
/// [alias](llm_do_runtime::ToolSpec::alias).
pub fn theirs<'a>(name: &'a str, alias: Option<&'a str>) -> impl Iterator<Item = &'a str> {
    let known = TOOLS
        .iter()
        .filter(move |(_, ours)| *ours == name && alias.is_none())
        .map(|(theirs, _)| *theirs);
    let is_agent = alias == Some(AGENT_CALLS[0]);
    alias.into_iter().chain(is_agent.then_some(AGENT_CALLS[1])).chain(known)
}
