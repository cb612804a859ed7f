use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An approval rule: `tool`, `tool(pattern)` or `tool(=exact text)`. The tool's name may hold `*`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    tool: String,
    pattern: Option<Pattern>,
}

/// Which of a tool's calls a [`Rule`] is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// The calls whose path, command or other subject matches this pattern.
    Glob(String),
    /// The calls whose subject is exactly this text.
    Exact(String),
}

impl Rule {
    /// A rule about some of a tool's calls, or all of them.
    pub fn new(tool: impl Into<String>, pattern: Option<Pattern>) -> Self {
        Self { tool: tool.into(), pattern }
    }

    /// The tool's name, in which `*` is any text.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// `None` for all of the tool's calls.
    pub fn pattern(&self) -> Option<&Pattern> {
        self.pattern.as_ref()
    }
}

/// Text that is not a [`Rule`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a rule like `write_file`, `shell(git diff *)` or `github__*`")]
pub struct MalformedRule(String);

impl FromStr for Rule {
    type Err = MalformedRule;

    fn from_str(text: &str) -> Result<Self, MalformedRule> {
        let malformed = || MalformedRule(text.to_owned());
        let (tool, pattern) = match text.trim().split_once('(') {
            Some((tool, rest)) => {
                (tool.trim_end(), Some(rest.strip_suffix(')').ok_or_else(malformed)?))
            }
            None => (text.trim(), None),
        };
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"_-*".contains(&byte);
        if tool.is_empty()
            || !tool.bytes().all(is_name)
            || pattern.is_some_and(|pattern| pattern.trim().is_empty())
        {
            return Err(malformed());
        }
        let pattern = pattern.map(|pattern| match pattern.strip_prefix('=') {
            Some(exact) => Pattern::Exact(exact.to_owned()),
            None => Pattern::Glob(pattern.trim().to_owned()),
        });
        Ok(Self::new(tool, pattern))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pattern {
            None => f.write_str(&self.tool),
            Some(Pattern::Glob(glob)) => write!(f, "{}({glob})", self.tool),
            Some(Pattern::Exact(text)) => write!(f, "{}(={text})", self.tool),
        }
    }
}

impl TryFrom<String> for Rule {
    type Error = MalformedRule;

    fn try_from(text: String) -> Result<Self, MalformedRule> {
        text.parse()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}
