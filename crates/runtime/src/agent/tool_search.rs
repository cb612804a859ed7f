//! The tool with which a model finds the tools that it has not been sent.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    agent::tool::{Tool, ToolContext},
    call::{
        declaration::declaration,
        output::{ToolError, ToolOutput},
        spec::ToolSpec,
    },
};

pub(crate) const NAME: &str = "tool_search";
const USUAL_RESULTS: u64 = 5;
/// The size limit for the list of available tools in the search tool's description.
const OVERVIEW_BYTES: usize = 1000;
const GIST_CHARS: usize = 200;
/// A match in a tool's name weighs this many times as much as one in its description.
const NAME_WEIGHT: f64 = 3.0;

pub(crate) struct ToolSearch {
    spec: Arc<ToolSpec>,
    tools: Vec<Arc<ToolSpec>>,
    /// The agent can run scripts, so it is told the types of what it finds.
    declares: bool,
}

impl ToolSearch {
    pub(crate) fn new(tools: Vec<Arc<ToolSpec>>, declares: bool) -> Self {
        let description = format!(
            "Finds tools by what they do, or by name. You can call those that it finds from then on. There are: {}",
            overview(&tools)
        );
        let parameters = json!({
            "type": "object",
            "properties": {
                "query": { "type": "string", "minLength": 1, "description": "A few words, or tools' exact names." },
                "max_results": { "type": "integer", "minimum": 1, "maximum": 25, "default": USUAL_RESULTS },
            },
            "required": ["query"],
        });
        let spec = Arc::new(ToolSpec::new(NAME, description, parameters).read_only());
        Self { spec, tools, declares }
    }

    /// The tools that the query names, or else those that have its words, best first. Rare words count for more.
    fn find(&self, query: &str) -> Vec<&ToolSpec> {
        let tools = self.tools.iter().map(|tool| &**tool);
        let is_named = |tool: &&ToolSpec| query.split([' ', ',']).any(|word| word == tool.name());
        let (mut named, others): (Vec<_>, Vec<_>) = tools.partition(is_named);
        if named.len() == query.split([' ', ',']).filter(|word| !word.is_empty()).count() {
            return named;
        }
        let mut scored: Vec<_> = others
            .iter()
            .map(|tool| (0.0, *tool, terms(tool.name()), terms(tool.description())))
            .collect();
        for term in terms(query) {
            let has_it = scored
                .iter()
                .filter(|(.., name, text)| name.contains(&term) || text.contains(&term));
            let rarity = (1.0 + others.len() as f64 / has_it.count().max(1) as f64).ln();
            for (score, _, name, text) in &mut scored {
                *score += rarity
                    * (NAME_WEIGHT * f64::from(name.contains(&term))
                        + f64::from(text.contains(&term)));
            }
        }
        scored.retain(|(score, ..)| *score > 0.0);
        scored
            .sort_by(|one, other| other.0.total_cmp(&one.0).then(one.2.len().cmp(&other.2.len())));
        named.extend(scored.into_iter().map(|(_, tool, ..)| tool));
        named
    }
}

/// Splits `text` into lower-case words without plural endings. `listIssues` gives `list` and
/// `issue`.
fn terms(text: &str) -> BTreeSet<String> {
    let (mut spaced, mut was_lower) = (String::new(), false);
    for letter in text.chars() {
        spaced.extend((was_lower && letter.is_uppercase()).then_some(' '));
        spaced.extend(letter.to_lowercase());
        was_lower = letter.is_lowercase();
    }
    let words =
        spaced.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    words
        .map(|word| {
            if word.len() > 3 { word.trim_end_matches(['s', 'e', 'i', 'y']) } else { word }.into()
        })
        .collect()
}

/// Lists all the tools' names if they are few, and otherwise how many tools each server has.
fn overview(tools: &[Arc<ToolSpec>]) -> String {
    let names = tools.iter().map(|tool| tool.name()).collect::<Vec<_>>().join(", ");
    if names.len() <= OVERVIEW_BYTES {
        return names;
    }
    let mut counts = BTreeMap::<_, usize>::new();
    for tool in tools {
        *counts
            .entry(tool.name().split_once("__").map_or("this project", |(server, _)| server))
            .or_default() += 1;
    }
    let groups = counts.iter().map(|(server, count)| format!("{count} tools of {server}"));
    let groups = groups.collect::<Vec<_>>().join(", ");
    groups[..groups.floor_char_boundary(OVERVIEW_BYTES)].into()
}

#[async_trait]
impl Tool for ToolSearch {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn call(&self, args: Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        let mut found = self.find(args["query"].as_str().unwrap_or_default());
        found.truncate(args["max_results"].as_u64().unwrap_or(USUAL_RESULTS) as usize);
        if found.is_empty() {
            return Ok(ToolOutput::new("No tool has these words. Try others."));
        }
        let line = |tool: &&ToolSpec| {
            format!(
                "\n{}: {:.GIST_CHARS$}",
                tool.name(),
                tool.description().trim().lines().next().unwrap_or_default()
            )
        };
        let mut text =
            format!("You can now call these tools:{}", found.iter().map(line).collect::<String>());
        if self.declares {
            text.push_str("\nIn a script, they are these methods of `tools`:");
            text.extend(found.iter().map(|tool| format!("\n{}", declaration(tool))));
        }
        let found_tools = found.iter().map(|tool| tool.name().to_owned()).collect();
        Ok(ToolOutput { found_tools, ..ToolOutput::new(text) })
    }
}
