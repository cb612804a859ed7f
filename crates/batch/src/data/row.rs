//! A row of a data set, and its columns.

use std::path::PathBuf;

use serde_json::{Map, Value};

/// One row, as the data has it.
pub struct Row {
    /// Such as `line 4`.
    pub place: String,
    /// The cells by column name. In a table they are all text.
    pub cells: Map<String, Value>,
    /// How its cells were written.
    pub kind: Kind,
}

/// Where a row is from.
#[derive(Clone, PartialEq, Eq)]
pub enum Kind {
    /// JSON, whose values have their types.
    Json,
    /// A table. With semicolons between its cells, `1.234` may mean over a thousand.
    Table {
        /// Whether the separator is a semicolon.
        has_semicolons: bool,
    },
    /// A text file in a folder.
    Text,
    /// An image or a PDF in a folder, at this absolute path.
    Attachment(PathBuf),
}

/// The columns that are looked for. They tell a table's header from a title above it.
#[derive(Clone, Default)]
pub struct Wanted {
    /// The required columns.
    pub required: Vec<String>,
    /// The columns that are used if they are present.
    pub optional: Vec<String>,
    /// What to do if a required one is missing.
    pub hint: &'static str,
}

/// What is known of a data set once it has been read.
#[derive(Default)]
pub struct Outline {
    /// The names of its columns, in order.
    pub columns: Vec<String>,
    /// How many rows it has.
    pub rows: usize,
    /// The data was not plain UTF-8, so its owner's spreadsheet needs a byte-order mark in the
    /// output.
    pub needs_mark: bool,
}

/// Normalises a column's name, ignoring letter case and the separators between its words.
pub(crate) fn folded(name: &str) -> String {
    let is_gap = |letter: &char| letter.is_whitespace() || "_-\u{feff}\u{200b}".contains(*letter);
    name.chars().filter(|letter| !is_gap(letter)).flat_map(char::to_lowercase).collect()
}

impl Row {
    /// The name and the value of the cell in the column `name`, however that is spelt here.
    pub fn cell(&self, name: &str) -> Option<(&String, &Value)> {
        self.cells.get_key_value(name).or_else(|| {
            let name = folded(name);
            self.cells.iter().find(|(column, _)| folded(column) == name)
        })
    }

    /// That cell as text.
    ///
    /// # Errors
    ///
    /// The row has no such cell.
    pub fn text(&self, name: &str) -> Result<String, String> {
        let (_, value) = self.cell(name).ok_or_else(|| {
            format!("it has no `{name}`, only {}", quoted_list(self.cells.keys()))
        })?;
        let text = to_text(value);
        Ok(if matches!(self.kind, Kind::Table { .. }) { text.trim().into() } else { text })
    }
}

/// A value as a cell shows it.
pub(crate) fn to_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The start of `text`, for a message.
pub(crate) fn start_of(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(60)];
    format!("{}{}", start.replace('\n', " "), if start.len() < text.len() { "…" } else { "" })
}

pub(super) fn quoted_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names = names.into_iter().take(20).map(|name| format!("`{}`", start_of(name.as_ref())));
    names.reduce(|list, name| format!("{list}, {name}")).unwrap_or_else(|| "nothing".into())
}
