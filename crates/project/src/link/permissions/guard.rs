//! One restriction from another program's file, as a hook.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use llm_do_runtime::{
    Hook, HookEvent, ToolError, ToolSpec, async_trait,
    events::{HookDecision, HookOutcome, Rule},
    rules::DeniedPaths,
};
use llm_do_tools::claude_names;
use serde_json::Value;

use super::command_paths::PathUse;

/// A pattern in which `*` is any text, and nothing else is special.
#[derive(Debug)]
pub(super) struct Wildcard(Option<GlobMatcher>);

impl Wildcard {
    pub(super) fn new(pattern: &str) -> Self {
        let mut glob = pattern.split('*').map(globset::escape).collect::<Vec<_>>().join("*");
        while glob.contains("**") {
            glob = glob.replace("**", "*");
        }
        let glob = GlobBuilder::new(&glob).backslash_escape(false).build();
        Self(glob.ok().map(|glob| glob.compile_matcher()))
    }

    /// A pattern that could not be compiled matches everything, so that its guard fails closed.
    pub(super) fn matches(&self, text: &str) -> bool {
        self.0.as_ref().is_none_or(|glob| glob.is_match(text))
    }

    pub(super) fn matches_argument(&self, args: &Value, name: &str) -> bool {
        args.get(name).is_some_and(|value| {
            self.matches(&value.as_str().map_or_else(|| value.to_string(), String::from))
        })
    }
}

/// Tools, by our names or by Claude Code's, with wildcards.
#[derive(Debug)]
pub(in crate::link) struct ToolNames(Vec<Wildcard>);

impl ToolNames {
    pub(super) fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut patterns = Vec::new();
        for name in names {
            let name = name.as_ref();
            patterns.push(Wildcard::new(name));
            if name.strip_prefix("mcp__").is_some_and(|server| !server.contains("__")) {
                patterns.push(Wildcard::new(&format!("{name}__*")));
            }
            if claude_names::AGENT_CALLS.contains(&name) {
                patterns.push(Wildcard::new("agent_call"));
            }
        }
        Self(patterns)
    }

    /// For a list in which a name with a pattern, such as `Bash(rm *)`, means the whole tool.
    pub(in crate::link) fn of_whole_tools(names: &[String]) -> Self {
        Self::new(names.iter().map(|name| name.split('(').next().unwrap_or(name)))
    }

    pub(in crate::link) fn covers(&self, tool: &ToolSpec) -> bool {
        self.covers_name(tool.name(), tool.alias())
    }

    pub(super) fn covers_name(&self, name: &str, alias: Option<&str>) -> bool {
        let mut names = [name].into_iter().chain(claude_names::theirs(name, alias));
        names.any(|name| self.0.iter().any(|pattern| pattern.matches(name)))
    }
}

/// Which calls of its tools a guard is about.
#[derive(Debug)]
pub(super) enum Condition {
    Always,
    /// Those of all but these tools.
    Except(ToolNames),
    /// Those that a person would be asked about.
    WouldAsk,
    /// Those that may change something.
    MayChange,
    /// Those that our own rule covers.
    Rule(Rule),
    /// Command lines that have a match of one of these, where `*` may span words.
    Line(Vec<Wildcard>),
    /// Command lines that use a word that matches this.
    Word(PathUse, Wildcard),
    /// Command lines that print one of these paths.
    Shows(DeniedPaths),
    /// URLs with such a host.
    Host(Wildcard),
    /// Calls with such a value for this argument.
    Argument(String, Wildcard),
}

impl Condition {
    pub(super) fn line(pattern: &str) -> Self {
        Self::Line(line_patterns(pattern))
    }
}

/// Patterns for the commands that match `pattern` from the start of any word on.
pub(super) fn line_patterns(pattern: &str) -> Vec<Wildcard> {
    let pattern = words_of(pattern);
    let ends = [pattern.as_str()].into_iter().chain(pattern.strip_suffix(" *"));
    let patterns = ends.flat_map(|end| [format!("* {end}"), format!("*/{end}")]);
    patterns.map(|pattern| Wildcard::new(&pattern)).collect()
}

/// The words of a command with one space between them, and without their quotes.
fn words_of(command: &str) -> String {
    command.replace(['"', '\'', '\\'], "").split_whitespace().collect::<Vec<_>>().join(" ")
}

pub(super) fn line_matches(patterns: &[Wildcard], line: &str) -> bool {
    let commands = line.split([';', '&', '|', '\n', '(', ')', '`']).chain([line]);
    // A redirection is no part of the command that a pattern describes.
    let bare = commands.clone().filter_map(|command| command.split_once(['<', '>']));
    let bare = bare.map(|(before, _)| before.strip_suffix(" 2").unwrap_or(before));
    commands.chain(bare).any(|command| {
        let words = format!(" {}", words_of(command));
        patterns.iter().any(|pattern| pattern.matches(&words))
    })
}

/// The host of a URL in its normal form.
pub(super) fn host_of(url: &str) -> &str {
    let authority = url.split('/').nth(2).unwrap_or_default();
    let address = authority.rsplit('@').next().unwrap_or(authority);
    let with_port = address.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    with_port.map_or(address, |(host, _)| host).trim_end_matches('.')
}

#[derive(Debug)]
pub(super) struct Guard {
    /// What the file says, such as `permissions.deny: Bash(rm *)`.
    pub(super) source: String,
    pub(super) decision: HookDecision,
    /// The one agent that it is for, if it is not for all.
    pub(super) agent: Option<String>,
    pub(super) tools: ToolNames,
    pub(super) condition: Condition,
}

impl Guard {
    pub(super) fn blocking(source: String, tools: ToolNames, condition: Condition) -> Self {
        Self { source, decision: HookDecision::Block, agent: None, tools, condition }
    }
}

#[async_trait]
impl Hook for Guard {
    fn name(&self) -> &str {
        &self.source
    }

    fn follows_review(&self) -> bool {
        true
    }

    fn matches(&self, event: &HookEvent<'_>) -> bool {
        let Some(((tool, call), reviewed)) = event.call.zip(event.reviewed) else { return false };
        if self.agent.as_ref().is_some_and(|agent| *agent != event.scope.agent)
            || !self.tools.covers(tool)
        {
            return false;
        }
        match &self.condition {
            Condition::Always => true,
            Condition::Except(others) => !others.covers(tool),
            Condition::WouldAsk => reviewed.would_ask,
            Condition::MayChange => !reviewed.is_read_only,
            Condition::Word(way, pattern) => {
                way.words_in(&reviewed.subject()).iter().any(|word| pattern.matches(word))
            }
            Condition::Shows(paths) => {
                let is_covered = |word: &String| {
                    paths.covering(Path::new(word.trim_start_matches("./"))).is_some()
                };
                PathUse::Show.words_in(&reviewed.subject()).iter().any(is_covered)
            }
            Condition::Rule(rule) => reviewed.is_covered_by(rule),
            Condition::Line(patterns) => line_matches(patterns, &reviewed.subject()),
            Condition::Host(pattern) => pattern.matches(host_of(&reviewed.subject())),
            Condition::Argument(name, pattern) => pattern.matches_argument(&call.args, name),
        }
    }

    async fn run(&self, _: &HookEvent<'_>) -> Result<HookOutcome, ToolError> {
        let mut outcome = HookOutcome::default();
        outcome.decision = Some(self.decision);
        outcome.reason = Some(format!("`{}` covers it", self.source));
        Ok(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_in_a_line_spans_words() {
        for (pattern, line, expected) in [
            ("git * main", "git push -f origin main", true),
            ("git * main", "cd x && /usr/bin/git  merge 'main' 2>&1", true),
            ("git * main", "git push origin maintenance", false),
            ("git * main", "legit push main", false),
            ("* --force *", "git push origin --force", true),
            ("curl * | sh", "curl -s x | sh", true),
        ] {
            let patterns = line_patterns(pattern);
            assert_eq!(line_matches(&patterns, line), expected, "{pattern} on {line}");
        }
    }

    #[test]
    fn a_host_is_without_its_user_port_and_last_dot() {
        assert_eq!(host_of("https://me:pw@corp.test.:8443/a@b"), "corp.test");
    }
}
