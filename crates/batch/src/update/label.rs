//! What a row is made of, as digests.

use std::{borrow::Cow, collections::BTreeMap, num::ParseIntError};

use llm_do_host::{
    project::{events::RunId, journal::digest},
    worktree::text::unix_lines,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use crate::data::{folded, to_text};

/// Half of a SHA-256 is ample to tell apart the rows of one batch.
const DIGITS: usize = 32;

pub(crate) fn short_digest(bytes: &[u8]) -> String {
    let mut digest = digest(bytes);
    digest.truncate(DIGITS);
    digest
}

/// A [`short_digest`] as a number, since a batch keeps several for each row. The default stands for
/// nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "&str")]
pub(crate) struct Digest(u128);

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut start = [0; 16];
        start.copy_from_slice(&Sha256::digest(bytes)[..16]);
        Self(u128::from_be_bytes(start))
    }

    /// The same for an object whose fields are in another order.
    pub(crate) fn of_input(input: &Value) -> Self {
        let mut input = Cow::Borrowed(input);
        if input.as_object().is_none_or(|all| all.len() > 1 || !all.values().all(Value::is_string))
        {
            input.to_mut().sort_all_objects();
        }
        Self::of(&serde_json::to_vec(&input).unwrap_or_default())
    }

    pub(crate) fn of_variables(variables: &BTreeMap<String, String>) -> Self {
        if variables.is_empty() { Self::default() } else { Self::of_input(&json!(variables)) }
    }

    pub(crate) fn is_nothing(&self) -> bool {
        *self == Self::default()
    }

    /// Enough of it to tell whether the data has had an input before.
    pub(crate) fn start(self) -> u64 {
        (self.0 >> 80) as u64
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        format!("{:032x}", digest.0)
    }
}

impl TryFrom<&str> for Digest {
    type Error = ParseIntError;

    fn try_from(hex: &str) -> Result<Self, Self::Error> {
        u128::from_str_radix(hex, 16).map(Self)
    }
}

/// What one row gives its run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Content {
    pub(crate) input: Digest,
    /// Of the variables' values, whether they are from its columns or from `--var`.
    #[serde(skip_serializing_if = "Digest::is_nothing")]
    pub(crate) variables: Digest,
    /// Of the content of the files that its input attaches.
    #[serde(skip_serializing_if = "Digest::is_nothing")]
    pub(crate) attached: Digest,
}

/// What an item's task was begun with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Label {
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
    pub(crate) fn of<'a>(cells: impl Iterator<Item = (&'a String, &'a Value)>) -> Self {
        let line = |(name, cell): (&String, &Value)| {
            let text = unix_lines(to_text(cell).into_owned());
            let text = text.trim();
            let is_plain = text.len() < DIGITS && !text.contains('\n');
            let text = if is_plain { text.into() } else { short_digest(text.as_bytes()) };
            format!("{}\t{text}", folded(name))
        };
        let mut lines: Vec<_> = cells.map(line).collect();
        lines.sort_unstable();
        Self(lines.join("\n").into())
    }

    /// Whether the two differ only in which columns they have.
    pub(crate) fn agree(&self, other: &Self) -> bool {
        let own: BTreeMap<_, _> = self.by_column().collect();
        other.by_column().all(|(column, cell)| own.get(column).is_none_or(|own| *own == cell))
    }

    fn by_column(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split('\n').filter_map(|line| line.split_once('\t'))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `column` is folded.
    pub(crate) fn get(&self, column: &str) -> Option<&str> {
        let mut lines = self.0.split('\n');
        let cell = lines.find_map(|line| line.strip_prefix(column)?.strip_prefix('\t'));
        cell.filter(|cell| !cell.is_empty())
    }
}
