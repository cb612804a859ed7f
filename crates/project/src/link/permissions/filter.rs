//! One of Claude Code's rules as a test of a call's arguments, for a hook's `if` and a skill's
//! `disallowed-tools`. An `entry` sees a call only once its tool has reviewed it, which is too late
//! for a hook that comes before that.

use std::path::{Path, PathBuf};

use llm_do_runtime::{
    ToolSpec,
    rules::{DeniedPaths, check_path_pattern},
};
use llm_do_sandbox::paths::without_dots;
use llm_do_tools::claude_names;
use serde_json::Value;

use super::{
    Folders,
    entry::{self, WRITERS},
    guard::{ToolNames, Wildcard, host_of, line_matches, line_patterns},
};
use crate::diagnostic::Diagnostic;

pub(in crate::link) struct CallFilter {
    tools: ToolNames,
    test: Test,
}

enum Test {
    Always,
    Line(Vec<Wildcard>),
    Path(DeniedPaths),
    Host(Wildcard),
    Argument(String, Wildcard),
}

impl CallFilter {
    pub(in crate::link) fn parse(text: &str, folders: &Folders) -> Result<Self, Diagnostic> {
        let (tool, specifier) = entry::split(text)?;
        let ours = claude_names::ours(tool).unwrap_or(tool);
        let mut tools =
            if ours == "edit_file" { ToolNames::new(WRITERS) } else { ToolNames::new([ours]) };
        let argument =
            |(name, value): (&str, &str)| Test::Argument(name.into(), Wildcard::new(value));
        let test = match (ours, entry::parameter(specifier)) {
            _ if ["", "*"].contains(&specifier) => Test::Always,
            ("shell", _) => match entry::shell_argument(specifier) {
                Some(named) => argument(named),
                None => Test::Line(line_patterns(&entry::command_pattern(specifier))),
            },
            ("read_file" | "list_files" | "grep" | "glob" | "write_file" | "edit_file", _) => {
                Test::Path(paths_of(specifier, folders)?)
            }
            ("web_fetch", Some(("domain", host))) => Test::Host(entry::host_pattern(host)),
            ("load_skill", _) => Test::Argument("name".into(), entry::skill_pattern(specifier)),
            (_, Some(named)) => argument(named),
            _ if claude_names::AGENT_CALLS.contains(&tool) => {
                tools = ToolNames::new(specifier.split(',').map(str::trim));
                Test::Always
            }
            _ => Test::Always,
        };
        Ok(Self { tools, test })
    }

    /// Whether it is about the shell, and so about what background commands print.
    pub(in crate::link) fn is_for_the_shell(&self) -> bool {
        self.tools.covers_name("shell", None)
    }

    pub(in crate::link) fn covers(&self, tool: &ToolSpec, args: &Value) -> bool {
        let text = |name: &str| args[name].as_str().unwrap_or_default();
        self.tools.covers(tool)
            && match &self.test {
                Test::Always => true,
                Test::Line(patterns) => line_matches(patterns, text("command")),
                Test::Path(paths) => spellings(tool.folder(), text("path"))
                    .iter()
                    .any(|path| paths.covering(path).is_some()),
                Test::Host(pattern) => {
                    // Only the tool puts a URL in its normal form, so an odd one counts as a match.
                    let url = text("url").to_lowercase().replace(['?', '#'], "/");
                    let host = host_of(&url);
                    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-".contains(&byte);
                    host.is_empty()
                        || url.contains('\\')
                        || !host.bytes().all(is_plain)
                        || pattern.matches(host)
                }
                Test::Argument(name, pattern) => pattern.matches_argument(args, name),
            }
    }
}

fn paths_of(specifier: &str, folders: &Folders) -> Result<DeniedPaths, Diagnostic> {
    let mut rules = Vec::new();
    for pattern in folders.patterns(specifier, &folders.project) {
        check_path_pattern(&pattern).map_err(|why| {
            Diagnostic::error(format!("the path `{specifier}` is a broken glob: {why}"))
        })?;
        rules.push(entry::rule("read_file", &pattern));
    }
    Ok(DeniedPaths::new(&rules, &["read_file"]))
}

/// `path` from the tool's `root`: as it is written, and with its symbolic links resolved.
fn spellings(root: Option<&Path>, path: &str) -> Vec<PathBuf> {
    let root = root.unwrap_or(Path::new(""));
    let real_root = root.canonicalize().unwrap_or_else(|_| root.into());
    let written = without_dots(&real_root.join(path));
    // A file that is about to be written has only its folders so far.
    let real = written.ancestors().find_map(|above| {
        let mut real = above.canonicalize().ok()?;
        real.extend(written.strip_prefix(above).ok()?);
        Some(real)
    });
    let whole = real.iter().chain([&written]);
    whole.filter_map(|path| path.strip_prefix(&real_root).ok()).map(PathBuf::from).collect()
}
