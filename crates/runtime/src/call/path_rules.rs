//! What the pattern of a rule means for paths. `rules` matches one call; a tool that walks a whole
//! folder uses [`DeniedPaths`].

use std::path::Path;

use globset::{Glob, GlobBuilder, GlobSet};

use crate::{
    call::wildcards::is_for,
    events::{Pattern, Rule},
};

fn is_literal(pattern: &str) -> bool {
    !pattern.contains(['*', '?', '[', '{', '\\'])
}

/// Removes a leading `./` and a trailing `/`.
pub(super) fn trimmed(pattern: &str) -> &str {
    pattern.trim_start_matches("./").trim_end_matches('/')
}

/// Expands `pattern` to globs. A rule that matches a folder also covers its contents. An allow rule
/// does so only if it has no wildcard or ends in `/`, so that `reports/*` does not allow
/// subfolders.
fn globs(pattern: &str, to_allow: bool) -> Result<Vec<Glob>, globset::Error> {
    let own = if matches!(trimmed(pattern), "" | ".") { "**" } else { trimmed(pattern) };
    let covers_content = !to_allow || is_literal(own) || pattern.ends_with('/');
    let content = format!("{own}/**");
    let folder = own.strip_suffix("/**").filter(|_| !to_allow);
    let all = [own].into_iter().chain(covers_content.then_some(&*content)).chain(folder);
    all.map(|glob| GlobBuilder::new(glob).literal_separator(true).build()).collect()
}

pub(super) fn matches(pattern: &str, path: &str, to_allow: bool) -> bool {
    match globs(pattern, to_allow) {
        Ok(globs) => globs.iter().any(|glob| glob.compile_matcher().is_match(path)),
        Err(_) => pattern == path,
    }
}

/// Checks that `pattern` is a valid pattern for paths.
///
/// # Errors
///
/// It is not a glob.
pub fn check_path_pattern(pattern: &str) -> Result<(), String> {
    globs(pattern, false).map(drop).map_err(|error| error.kind().to_string())
}

/// The paths that a run's deny rules forbid to some tools.
#[derive(Clone, Debug, Default)]
pub struct DeniedPaths {
    rules: Vec<(Rule, GlobSet)>,
}

impl DeniedPaths {
    /// Collects the rules in `deny` that apply to any of `tools`.
    pub fn new(deny: &[Rule], tools: &[&str]) -> Self {
        let compile = |rule: &Rule| {
            let literal = |text: &str| globs(&globset::escape(text), false);
            let globs = match rule.pattern() {
                None => globs("**", false),
                Some(Pattern::Exact(text)) => literal(text),
                Some(Pattern::Glob(glob)) => globs(glob, false).or_else(|_| literal(glob)),
            };
            // A rule that cannot be compiled denies everything, rather than nothing.
            let set = globs.and_then(GlobSet::new).or_else(|_| GlobSet::new(Glob::new("**")));
            (rule.clone(), set.unwrap_or_default())
        };
        let is_for_them = |rule: &&Rule| tools.iter().any(|tool| is_for(rule, tool));
        Self { rules: deny.iter().filter(is_for_them).map(compile).collect() }
    }

    /// Whether no deny rule applies to those tools.
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// The rule that covers `path`, which is relative to the tool's root. The root itself is the
    /// empty path.
    pub fn covering(&self, path: &Path) -> Option<&Rule> {
        self.rules.iter().find(|(_, globs)| globs.is_match(path)).map(|(rule, _)| rule)
    }

    /// The paths that rules name literally, with no wildcard. They need not exist.
    pub fn named(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().filter_map(|(rule, _)| match rule.pattern()? {
            Pattern::Exact(text) => Some(trimmed(text)),
            Pattern::Glob(glob) => {
                Some(trimmed(glob.trim_end_matches("/**"))).filter(|path| is_literal(path))
            }
        })
    }
}
