//! Reads one entry of `permissions.deny` or `permissions.ask`, such as `Bash(git push:*)`. Where an
//! entry has no exact equivalent here, it is taken the stricter way.

use std::path::Path;

use llm_do_runtime::{
    events::{HookDecision, Pattern, Rule},
    rules::{DeniedPaths, check_path_pattern},
};
use llm_do_tools::{claude_names, why_no_command_matches};

use super::{
    Folders,
    command_paths::PathUse,
    guard::{Condition, Guard, ToolNames, Wildcard},
    paths,
};
use crate::diagnostic::Diagnostic;

pub(super) const WRITERS: [&str; 2] = ["write_file", "edit_file"];
/// Pairs of Claude Code's parameters of `Bash`, and ours.
const SHELL_PARAMETERS: [(&str, &str); 2] =
    [("run_in_background", "background"), ("dangerouslyDisableSandbox", "unsandboxed")];

/// One entry on its way into the deny rules and the guards.
pub(super) struct Entry<'a> {
    pub(super) deny: &'a mut Vec<Rule>,
    pub(super) guards: &'a mut Vec<Guard>,
    pub(super) source: String,
    pub(super) decision: HookDecision,
    pub(super) folders: &'a Folders,
    /// What `/path` starts at.
    pub(super) anchor: &'a Path,
    /// The file asks for its paths to be kept from all that a command starts.
    pub(super) binds_programs: bool,
}

pub(super) fn rule(tool: &str, pattern: &str) -> Rule {
    Rule::new(tool, Some(Pattern::Glob(pattern.into())))
}

/// The two halves of `name:value`.
pub(super) fn parameter(specifier: &str) -> Option<(&str, &str)> {
    let (name, value) = specifier.split_once(':')?;
    let is_word = name.trim().chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    is_word.then_some((name.trim(), value.trim()))
}

/// The tool of an entry, and what is in its brackets.
pub(super) fn split(text: &str) -> Result<(&str, &str), Diagnostic> {
    let malformed = || {
        Diagnostic::error(format!("`{text}` is not a rule"))
            .with_hint("write it like `Bash(git push *)` or `Read(./.env)`")
    };
    let (tool, specifier) = match text.trim().split_once('(') {
        Some((tool, rest)) => (tool.trim(), rest.strip_suffix(')').ok_or_else(malformed)?.trim()),
        None => (text.trim(), ""),
    };
    if tool.is_empty() || tool.contains(char::is_whitespace) {
        return Err(malformed());
    }
    Ok((tool, specifier))
}

/// Our name for the argument of `Bash` that `specifier` is about, and its value.
pub(super) fn shell_argument(specifier: &str) -> Option<(&str, &str)> {
    let (name, value) = parameter(specifier)?;
    SHELL_PARAMETERS.iter().find(|(theirs, _)| *theirs == name).map(|(_, ours)| (*ours, value))
}

/// The pattern of words that the specifier of `Bash` stands for.
pub(super) fn command_pattern(specifier: &str) -> String {
    let pattern = specifier.strip_prefix("command:").unwrap_or(specifier).trim();
    match pattern.strip_suffix(":*") {
        Some(start) => format!("{start} *"),
        None if pattern.ends_with('*') && !pattern.ends_with(" *") => format!("{pattern} *"),
        None => pattern.into(),
    }
}

pub(super) fn host_pattern(host: &str) -> Wildcard {
    Wildcard::new(host.to_lowercase().trim_end_matches('.'))
}

pub(super) fn skill_pattern(specifier: &str) -> Wildcard {
    Wildcard::new(specifier.trim_end_matches(":*").split(' ').next().unwrap_or_default())
}

impl Entry<'_> {
    pub(super) fn add(mut self, text: &str) -> Result<(), Diagnostic> {
        let (tool, specifier) = split(text)?;
        let ours = claude_names::ours(tool).unwrap_or(tool);
        match (ours, parameter(specifier)) {
            _ if ["", "*"].contains(&specifier) => self.add_whole(tool),
            ("shell", _) => self.add_command(specifier),
            ("read_file" | "list_files" | "grep" | "glob", _) => self.add_path(specifier, true)?,
            ("write_file" | "edit_file", _) => self.add_path(specifier, false)?,
            ("web_fetch", Some(("domain", host))) => {
                self.guard(&[ours], Condition::Host(host_pattern(host)));
            }
            ("load_skill", _) => {
                self.guard(&[ours], Condition::Argument("name".into(), skill_pattern(specifier)));
            }
            (_, Some((name, value))) => {
                self.guard(&[tool], Condition::Argument(name.into(), Wildcard::new(value)));
            }
            _ if claude_names::AGENT_CALLS.contains(&tool) => {
                let names: Vec<_> = specifier.split(',').map(str::trim).collect();
                self.guard(&names, Condition::Always);
            }
            _ => self.add_whole(tool),
        }
        Ok(())
    }

    fn guard(&mut self, tools: &[&str], condition: Condition) {
        let guard = Guard::blocking(self.source.clone(), ToolNames::new(tools), condition);
        self.guards.push(Guard { decision: self.decision, ..guard });
    }

    fn add_whole(&mut self, tool: &str) {
        let ours: &[&str] = match claude_names::ours(tool) {
            // In Claude Code, a rule for `Edit` is one for every tool that changes files.
            Some("edit_file") => &WRITERS,
            Some("read_file") if self.decision == HookDecision::Ask => &["read_file", "grep"],
            Some(ours) => &[ours],
            None => return self.guard(&[tool], Condition::Always),
        };
        if self.decision == HookDecision::Block {
            self.deny.extend(ours.iter().map(|tool| Rule::new(*tool, None)));
        } else {
            self.guard(ours, Condition::Always);
        }
    }

    fn add_command(&mut self, specifier: &str) {
        if let Some((name, value)) = shell_argument(specifier) {
            return self.guard(&["shell"], Condition::Argument(name.into(), Wildcard::new(value)));
        }
        let pattern = command_pattern(specifier);
        // Our own matching sees through `sudo` and `sh -c`, but its `*` stays within a word.
        let has_inner_wildcard = pattern.trim_end_matches([' ', '*']).contains('*');
        if has_inner_wildcard || why_no_command_matches(&pattern, true).is_some() {
            self.guard(&["shell"], Condition::line(&pattern));
        }
        self.guard(&["shell"], Condition::Rule(rule("shell", &pattern)));
    }

    pub(super) fn add_path(&mut self, path: &str, is_read: bool) -> Result<(), Diagnostic> {
        let patterns = self.folders.patterns(path, self.anchor);
        if patterns.is_empty() {
            // No file tool reaches it, but a command might.
            let whole = self.folders.absolute(path, self.anchor).unwrap_or_default();
            for spelling in [path, &whole.to_string_lossy()] {
                let start = spelling.trim_end_matches(['*', '/']);
                let way = if is_read { PathUse::Any } else { PathUse::Change };
                self.guard(&["shell"], Condition::Word(way, Wildcard::new(&format!("{start}*"))));
            }
        }
        for pattern in patterns {
            check_path_pattern(&pattern).map_err(|why| {
                Diagnostic::error(format!("the path `{path}` is a broken glob: {why}"))
            })?;
            if paths::is_of_a_build(&pattern) && !self.binds_programs {
                self.add_path_for_tools(&pattern, is_read);
                continue;
            }
            // A search or a command cannot stop to ask about one file, so reading it is denied.
            if is_read {
                self.deny.push(rule("read_file", &pattern));
            }
            if self.decision == HookDecision::Block {
                self.deny.extend(WRITERS.map(|tool| rule(tool, &pattern)));
            } else {
                self.guard(&WRITERS, Condition::Rule(rule("write_file", &pattern)));
            }
        }
        Ok(())
    }

    /// Keeps the model's own calls from a path, and leaves it to the programs that a command starts.
    /// The sandbox obeys the deny rules for `read_file` and the writers, so these are guards.
    fn add_path_for_tools(&mut self, pattern: &str, is_read: bool) {
        if is_read {
            self.deny.extend(["grep", "glob"].map(|tool| rule(tool, pattern)));
            self.guard(&["read_file", "list_files"], Condition::Rule(rule("read_file", pattern)));
            let paths = DeniedPaths::new(&[rule("read_file", pattern)], &["read_file"]);
            self.guard(&["shell"], Condition::Shows(paths));
        }
        self.guard(&WRITERS, Condition::Rule(rule("write_file", pattern)));
    }
}
