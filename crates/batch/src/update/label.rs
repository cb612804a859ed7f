//! What a row is made of, as digests.

use std::collections::BTreeMap;

use llm_do_host::project::{events::RunId, journal::digest};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::data::{folded, to_text};

/// Half of a SHA-256, which is ample to tell apart the rows of one batch.
const DIGITS: usize = 32;

pub(crate) fn short_digest(bytes: &[u8]) -> String {
    let mut digest = digest(bytes);
    digest.truncate(DIGITS);
    digest
}

/// The same for an object whose fields are in another order.
pub(crate) fn digest_of_input(input: &Value) -> String {
    let mut input = input.clone();
    input.sort_all_objects();
    short_digest(input.to_string().as_bytes())
}

/// Empty if there are none.
pub(crate) fn digest_of_variables(variables: &BTreeMap<String, String>) -> String {
    if variables.is_empty() {
        String::new()
    } else {
        digest_of_input(&serde_json::json!(variables))
    }
}

/// What one row gives its run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Content {
    pub(crate) input: String,
    /// Of the variables' values, whether they are from its columns or from `--var`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) variables: String,
    /// Of the content of the files that its input attaches.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) attached: String,
}

/// What an item's task was begun with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Label {
    #[serde(flatten)]
    pub(crate) content: Content,
    /// The id of its [`Basis`](super::basis::Basis).
    pub(crate) basis: String,
    /// Its row's cells. Any column may be named as the key later, when the row itself is gone.
    pub(crate) cells: Cells,
    /// Set if the task takes the place of an earlier one of this item.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) redoes: Option<Redo>,
}

/// How an item's task takes the place of its earlier one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Redo {
    /// A run of the earlier task, unless that was never stored.
    pub(crate) of: Option<RunId>,
    pub(crate) is_fresh: bool,
    pub(crate) had_effects: bool,
}

/// A row's cells: a line for each, with its column's folded name, a tab and its text. A long text is
/// there as its digest. It is one string, since a batch keeps this for all its rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Cells(Box<str>);

impl Cells {
    pub(crate) fn of(cells: &Map<String, Value>) -> Self {
        let line = |(name, cell): (&String, &Value)| {
            let text = to_text(cell);
            let text = text.trim();
            let is_plain = text.len() < DIGITS && !text.contains('\n');
            let text = if is_plain { text.into() } else { short_digest(text.as_bytes()) };
            format!("{}\t{text}", folded(name))
        };
        let mut lines: Vec<_> = cells.iter().map(line).collect();
        lines.sort_unstable();
        Self(lines.join("\n").into())
    }

    /// `column` is folded.
    pub(crate) fn get(&self, column: &str) -> Option<&str> {
        let mut lines = self.0.split('\n');
        let cell = lines.find_map(|line| line.strip_prefix(column)?.strip_prefix('\t'));
        cell.filter(|cell| !cell.is_empty())
    }
}
