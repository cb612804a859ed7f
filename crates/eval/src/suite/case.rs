//! A case that is ready to run.

use std::collections::BTreeMap;

use llm_do_host::project::{events::CannedResult, journal::digest};
use serde_json::Value;

use super::scope::Slot;
use crate::{checks::Check, format::Files};

const NAME_BYTES: usize = 60;

pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) slot: Slot,
    /// The cells of its row that are in its input, if its name does not show them.
    pub(crate) row: Option<String>,
    /// From the project's folder.
    pub(crate) file: String,
    pub(crate) agent: Option<String>,
    /// There is at least one. A case that is no conversation has one, with no checks of its own.
    pub(crate) turns: Vec<Turn>,
    pub(crate) is_conversation: bool,
    /// The answer to check, in place of running the agent.
    pub(crate) answer: Option<String>,
    pub(crate) variables: BTreeMap<String, String>,
    /// A folder's path is absolute here.
    pub(crate) files: Option<Files>,
    pub(crate) canned: Vec<CannedResult>,
    /// The checks that follow its last turn.
    pub(crate) checks: Vec<Check>,
    /// A digest that changes if the case's input or checks do.
    pub(crate) digest: String,
    /// A digest of its files, canned results, later turns and answer, if it has any.
    pub(crate) setup_digest: Option<String>,
}

pub(crate) struct Turn {
    pub(crate) input: Value,
    pub(crate) checks: Vec<Check>,
}

impl Case {
    /// The input of its first turn.
    pub(crate) fn input(&self) -> &Value {
        &self.turns[0].input
    }

    /// The checks of its turns and its own, in the order in which they are applied.
    pub(crate) fn all_checks(&self) -> impl Iterator<Item = &Check> {
        self.turns.iter().flat_map(|turn| &turn.checks).chain(&self.checks)
    }
}

pub(crate) fn default_name(input: &Value) -> String {
    let text = input["input"]
        .as_str()
        .filter(|text| !text.is_empty())
        .map_or_else(|| input.to_string(), String::from);
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let start = &words[..words.floor_char_boundary(NAME_BYTES)];
    if start.len() == words.len() {
        return words;
    }
    // Add a digest, since inputs often begin alike. Numbering them instead would rename cases
    // whenever one is added, and break comparisons.
    format!("{start}… #{}", &digest(text.as_bytes())[..6])
}
