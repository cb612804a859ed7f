//! Which of a server's tools an agent gets.

use std::sync::Arc;

use llm_do_runtime::ToolError;

use crate::{listed::Listed, settings::Settings};

/// The most tools that an error names.
const SHOWN_NAMES: usize = 30;

/// Which of a server's tools an agent gets. Tools are named without the server's name.
#[derive(Clone, Debug, Default)]
pub struct McpSelection {
    has_all: bool,
    /// The agent cannot run without the server, or without a tool in `needed`.
    is_needed: bool,
    needed: Vec<String>,
    wanted: Vec<String>,
    refused: Vec<String>,
}

impl McpSelection {
    /// Every tool.
    pub fn all() -> Self {
        Self { has_all: true, is_needed: true, ..Self::default() }
    }

    /// One tool.
    pub fn one(tool: &str) -> Self {
        Self { is_needed: true, needed: vec![tool.into()], ..Self::default() }
    }

    /// Makes a missing tool, or a server that does not start, a warning instead of an error.
    #[must_use]
    pub fn optional(mut self) -> Self {
        self.wanted.append(&mut self.needed);
        Self { is_needed: false, ..self }
    }

    /// Adds the tools of `other`.
    pub fn add(&mut self, other: Self) {
        self.has_all |= other.has_all;
        self.is_needed |= other.is_needed;
        self.needed.extend(other.needed);
        self.wanted.extend(other.wanted);
        self.refused.extend(other.refused);
    }

    /// Removes a tool, even if another entry selects it.
    pub fn refuse(&mut self, tool: &str) {
        self.refused.push(tool.into());
    }

    /// Whether this has every tool that `other` has.
    pub fn covers(&self, other: &Self) -> bool {
        let has = |tool: &String| {
            (self.has_all || self.named().any(|own| own == tool)) && !self.refused.contains(tool)
        };
        other.named().all(has) && (!other.has_all || self.has_all && self.refused.is_empty())
    }

    fn named(&self) -> impl Iterator<Item = &String> {
        self.needed.iter().chain(&self.wanted)
    }

    pub(crate) fn is_optional(&self) -> bool {
        !self.is_needed
    }

    /// Returns the selected ones among `tools`, and any warnings.
    pub(crate) fn choose<'a>(
        &self,
        server: &Settings,
        tools: &'a [Arc<Listed>],
    ) -> Result<(Vec<&'a Arc<Listed>>, Vec<String>), ToolError> {
        let missing = |name: &String| {
            tools.iter().all(|tool| !tool.is_named(name)).then(|| {
                let names: Vec<_> =
                    tools.iter().take(SHOWN_NAMES).map(|tool| tool.name.as_str()).collect();
                let more = if tools.len() > SHOWN_NAMES { " and more" } else { "" };
                let names = if names.is_empty() { "none".into() } else { names.join(", ") };
                format!(
                    "the MCP server `{}` has no tool `{name}`; it has: {names}{more}",
                    server.name
                )
            })
        };
        if let Some(fault) = self.needed.iter().find_map(missing) {
            return Err(ToolError::new(fault));
        }
        let is_chosen = |tool: &&Arc<Listed>| {
            let comes_unasked =
                self.has_all && (server.offers_resources || !tool.is_for_resources());
            (comes_unasked || self.named().any(|name| tool.is_named(name)))
                && !self
                    .refused
                    .iter()
                    .any(|name| tool.is_named(name) || tool.name.eq_ignore_ascii_case(name))
        };
        Ok((
            tools.iter().filter(is_chosen).collect(),
            self.wanted.iter().chain(&self.refused).filter_map(missing).collect(),
        ))
    }
}
