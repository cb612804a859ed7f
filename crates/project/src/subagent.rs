//! What is particular to the subagent files of Claude Code.

use std::path::Path;

use serde_json::Value;

use crate::diagnostic::Diagnostic;

pub(crate) const EXTENSION: &str = "md";
pub(crate) const FOLDER: &str = ".claude/agents";

/// The tools of the built-in agent, which a file in [`FOLDER`] has if it lists none.
pub(crate) const DEFAULT_TOOLS: [&str; 8] =
    ["Read", "LS", "Grep", "Glob", "Edit", "Write", "Bash", "Skill"];

/// Claude Code's tools that have no equivalent here.
pub(crate) const LACKING_TOOLS: [&str; 19] = [
    "Agent",
    "AskUserQuestion",
    "EnterPlanMode",
    "ExitPlanMode",
    "LSP",
    "NotebookEdit",
    "NotebookRead",
    "SendMessage",
    "SlashCommand",
    "Task",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskOutput",
    "TaskStop",
    "TaskUpdate",
    "TodoRead",
    "TodoWrite",
    "ToolSearch",
];

/// The tools that an agent may not use in Claude Code's plan mode.
pub(crate) const CHANGING_TOOLS: [&str; 3] = ["Edit", "Write", "Bash"];

/// What one of Claude Code's permission modes restricts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// Nothing. What such a mode approves is not read.
    Unrestricted,
    /// The agent may read, but not change anything.
    Plan,
    /// A call that would be asked about is refused.
    DontAsk,
}

impl Mode {
    const NAMES: [(&str, Self); 7] = [
        ("default", Self::Unrestricted),
        ("manual", Self::Unrestricted),
        ("acceptEdits", Self::Unrestricted),
        ("auto", Self::Unrestricted),
        ("bypassPermissions", Self::Unrestricted),
        ("plan", Self::Plan),
        ("dontAsk", Self::DontAsk),
    ];

    pub(crate) fn parse(name: &str) -> Result<Self, Diagnostic> {
        let known = Self::NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        known.map(|(_, mode)| *mode).ok_or_else(|| {
            Diagnostic::error(format!("there is no permission mode `{name}`"))
                .with_choices(name, Self::NAMES.map(|(name, _)| name))
        })
    }
}

/// The `model` of an agent that uses its caller's.
pub(crate) const INHERIT: &str = "inherit";

const MODELS: [(&str, &str); 4] = [
    ("sonnet", "claude-sonnet-5-6"),
    ("opus", "claude-opus-5-6"),
    ("haiku", "claude-haiku-5-5"),
    ("fable", "claude-fable-5-2"),
];

/// Our id for one of Claude Code's names for a model.
pub(crate) fn model_id(name: &str) -> Option<String> {
    let name = name.trim().to_lowercase();
    let name = name.strip_suffix("[1m]").unwrap_or(&name);
    let short = MODELS.iter().find(|(short, _)| *short == name).map(|(_, model)| *model);
    Some(format!(
        "anthropic:{}",
        short.or((name.starts_with("claude-") && !name.contains(':')).then_some(name))?
    ))
}

/// The folder that has `path` under its [`FOLDER`].
pub(crate) fn repository_of(path: &Path) -> Option<std::path::PathBuf> {
    repository_with(FOLDER, path)
}

/// The folder that has `path` under `folder`, which is one of those in `.claude`.
pub(crate) fn repository_with(folder: &str, path: &Path) -> Option<std::path::PathBuf> {
    let above = |path: &Path| {
        Some(path.ancestors().find(|above| above.ends_with(folder))?.parent()?.parent()?.to_owned())
    };
    above(path).or_else(|| above(&std::path::absolute(path).ok()?))
}

/// The names in a text such as `Read, Grep, Bash(git add:*, git commit:*)`.
pub(crate) fn tool_names(text: &str) -> Vec<Value> {
    let mut depth = 0_u32;
    let names = text.split(move |letter: char| {
        match letter {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (letter == ',' || letter.is_whitespace())
    });
    names.filter(|name| !name.is_empty()).map(Value::from).collect()
}
