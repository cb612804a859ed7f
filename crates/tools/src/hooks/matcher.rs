//! Which tools a hook is for.

use regex::Regex;

use super::patch;
use crate::claude_names;

/// A hook's `matcher`: nothing or `*` for all, names with `|` or `,` between them, or a regular expression.
#[derive(Clone, Debug)]
pub struct HookMatcher(Kind);

#[derive(Clone, Debug)]
enum Kind {
    All,
    Names(Vec<String>),
    Pattern(Regex),
}

impl HookMatcher {
    /// # Errors
    ///
    /// The matcher is an invalid regular expression.
    pub fn new(text: &str) -> Result<Self, String> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-|, ".contains(letter);
        Ok(Self(match text.trim() {
            "" | "*" => Kind::All,
            text if text.chars().all(is_plain) => {
                Kind::Names(text.split(['|', ',']).map(|name| name.trim().to_owned()).collect())
            }
            text => Kind::Pattern(Regex::new(text).map_err(|error| {
                error
                    .to_string()
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .trim_start_matches("error: ")
                    .to_owned()
            })?),
        }))
    }

    /// Whether the matcher matches a name, such as an agent's.
    pub fn fits(&self, name: &str) -> bool {
        match &self.0 {
            Kind::All => true,
            Kind::Names(names) => names.iter().any(|own| own == name),
            Kind::Pattern(pattern) => pattern.is_match(name),
        }
    }

    /// Whether the matcher matches a tool, by our name, Claude Code's or Codex's.
    pub fn fits_tool(&self, name: &str, alias: Option<&str>) -> bool {
        self.fits(name)
            || claude_names::theirs(name, alias).any(|theirs| self.fits(theirs))
            || patch::stands_for(name, alias) && self.fits(claude_names::PATCH)
    }

    /// Whether the matcher was written for Codex's patches, rather than for any tool.
    pub(super) fn names_patches(&self) -> bool {
        match &self.0 {
            Kind::All => false,
            Kind::Names(_) => self.fits(claude_names::PATCH),
            Kind::Pattern(pattern) => {
                pattern.as_str().contains("patch") && self.fits(claude_names::PATCH)
            }
        }
    }

    /// Whether the matcher could match a tool whose name begins with `prefix`. An MCP server's
    /// tools are known only once it runs.
    pub fn may_fit_one_of(&self, prefix: &str) -> bool {
        match &self.0 {
            Kind::All => true,
            Kind::Names(names) => names.iter().any(|name| name.starts_with(prefix)),
            Kind::Pattern(pattern) => {
                pattern.is_match(&format!("{prefix}tool"))
                    || pattern.as_str().contains(prefix)
                    || prefix.starts_with("mcp__") && pattern.as_str().contains("mcp__.")
            }
        }
    }

    /// The tool's name for the hook's input. That is Claude Code's name, unless the matcher matches
    /// only ours.
    pub(super) fn name_for<'a>(&self, name: &'a str, alias: Option<&'a str>) -> &'a str {
        claude_names::theirs(name, alias).find(|theirs| self.fits(theirs)).unwrap_or(name)
    }
}
