//! A row of a data set.

use std::{borrow::Cow, fmt, path::PathBuf};

use llm_do_host::{project::runtime::exact_json, worktree::text};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    names::{column_for, is_same_name, path_in_answer, position_of, quoted_list, status_column},
    spelling::Spelling,
};

/// One row, as the data has it. A reader fills the same one again and again, which saves it an
/// allocation for each cell.
pub struct Row {
    /// Where it is, for a message.
    pub place: Place,
    /// How many rows come before it, bad ones included.
    pub position: usize,
    /// How its cells were written.
    pub kind: Kind,
    pub(super) names: Vec<String>,
    pub(super) values: Vec<Value>,
    /// The cells that a workbook would hold as a formatted number, by their columns.
    pub(super) numbers: Vec<(usize, SheetNumber)>,
    /// The columns that have no name of their own. Their empty cells do not count.
    pub(super) nameless: Vec<usize>,
    /// How each column writes its numbers, where its cells show that.
    pub(super) spellings: Vec<Option<Spelling>>,
    pub(super) usual_spelling: Spelling,
    /// Whether `names` has changed since [`Self::look_at_names`].
    pub(super) has_new_names: bool,
    status: Option<usize>,
    attachments: Option<usize>,
}

/// Where a row is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// The line of a text file on which it begins.
    Line(usize),
    /// Its number in a JSON array.
    Item(usize),
    /// Its number in a sheet or a Parquet file.
    Row(usize),
    /// The path of a file in a folder.
    File(String),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Item(number) => write!(f, "item {number}"),
            Self::Row(number) => write!(f, "row {number}"),
            Self::File(path) => f.write_str(path),
        }
    }
}

/// Where a row is from.
#[derive(Clone, PartialEq, Eq)]
pub enum Kind {
    /// JSON or Parquet, which programs write, so that every character counts.
    Exact,
    /// A table that people type in, where spaces around a cell and the kind of line break do not.
    Table,
    /// A text or Word file in a folder.
    Text,
    /// An image or a PDF in a folder, at this absolute path.
    Attachment(PathBuf),
    /// A file in a folder that cannot be read, and why.
    Unreadable(String),
}

/// A cell as a workbook holds it: a number, and the format that says what it stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SheetNumber {
    pub(crate) value: f64,
    pub(crate) format: NumberFormat,
    pub(crate) meaning: Meaning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum NumberFormat {
    Code(Cow<'static, str>),
    /// The number of a format for dates or times that each user sees in their own region's way.
    Regional(u8),
}

impl From<&'static str> for NumberFormat {
    fn from(code: &'static str) -> Self {
        Self::Code(code.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Meaning {
    Number,
    Date,
    DateTime,
    Time,
    Duration,
}

impl SheetNumber {
    /// A workbook counts time in days, and this is its number for 1 January 1970.
    pub(crate) const UNIX_EPOCH: f64 = 25_569.0;
    pub(crate) const MS_IN_A_DAY: f64 = 86_400_000.0;
}

impl Row {
    pub(super) fn new(kind: Kind, names: Vec<String>) -> Self {
        Self {
            place: Place::Line(0),
            position: 0,
            kind,
            values: vec![Value::Null; names.len()],
            names,
            numbers: Vec::new(),
            nameless: Vec::new(),
            spellings: Vec::new(),
            usual_spelling: Spelling::Usual,
            has_new_names: true,
            status: None,
            attachments: None,
        }
    }

    pub(crate) fn from_cells(cells: Map<String, Value>) -> Self {
        Self::new(Kind::Exact, Vec::new()).with_cells(cells)
    }

    /// A row like this one that has `cells`, which were made from its own.
    #[must_use]
    pub fn with_cells(&self, cells: Map<String, Value>) -> Self {
        let (names, values): (Vec<_>, Vec<_>) = cells.into_iter().unzip();
        let spelling = |value: &Value| {
            let is_source = |own: &Value| own.as_str().map(str::trim) == value.as_str();
            let sources = self.values.iter().zip(&self.spellings);
            sources.filter(|(own, _)| is_source(own)).find_map(|(_, spelling)| *spelling)
        };
        let mut row = Self::new(self.kind.clone(), names);
        row.spellings = values.iter().map(spelling).collect();
        row.usual_spelling = self.usual_spelling;
        row.values = values;
        row.look_at_names();
        row
    }

    /// Finds the columns that every row is asked for.
    pub(super) fn look_at_names(&mut self) {
        self.status = status_column(&self.names);
        self.attachments = position_of("attachments", &self.names);
        self.has_new_names = false;
    }

    pub(super) fn set_text(&mut self, column: usize, text: &str) {
        set_text(&mut self.values[column], text);
    }

    /// The cells by their columns' names.
    pub fn cells(&self) -> impl Iterator<Item = (&String, &Value)> {
        let is_left_out =
            |at: usize| self.nameless.contains(&at) && to_text(&self.values[at]).is_empty();
        let all = self.names.iter().zip(&self.values).enumerate();
        all.filter(move |(at, _)| !is_left_out(*at)).map(|(_, cell)| cell)
    }

    /// A copy of [`cells`](Self::cells).
    pub fn to_map(&self) -> Map<String, Value> {
        self.cells().map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    pub(crate) fn sheet_numbers(&self) -> impl Iterator<Item = (&String, &SheetNumber)> {
        self.numbers.iter().map(|(at, number)| (&self.names[*at], number))
    }

    /// The cell of the column `attachments`, and that column's name.
    pub(crate) fn attachments(&self) -> Option<(&String, &Value)> {
        self.attachments.map(|at| (&self.names[at], &self.values[at]))
    }

    pub(crate) fn spelling_of(&self, column: &str) -> Spelling {
        let own = position_of(column, &self.names).and_then(|at| *self.spellings.get(at)?);
        own.unwrap_or(self.usual_spelling)
    }

    /// The value that `name` stands for, however that is spelt here, and the name of its column.
    /// `a.b` may be the field `b` of the cell `a`.
    pub fn cell(&self, name: &str) -> Option<(&String, Cow<'_, Value>)> {
        let inside =
            |(at, path): (usize, &str)| Some((&self.names[at], field_at(&self.values[at], path)?));
        let own = |name| column_for(name, &self.names).and_then(inside);
        if self.status.is_none() || path_in_answer(name).is_some() {
            return own(name);
        }
        // A batch's JSON lines have the data's own columns inside `data` and `input`. As in a table, those
        // keep their names, and the batch's own fields can be had with `run.` in front.
        let within = |holder| inside((position_of(holder, &self.names)?, name));
        within("data")
            .or_else(|| own(name))
            .or_else(|| own(name.strip_prefix("run.")?))
            .or_else(|| within("input"))
            .or_else(|| within("output"))
    }

    /// The text of [`cell`](Self::cell).
    pub(crate) fn text_if_any(&self, name: &str) -> Option<Cow<'_, str>> {
        let text = match self.cell(name)?.1 {
            Cow::Borrowed(value) => to_text(value),
            Cow::Owned(value) => to_text(&value).into_owned().into(),
        };
        Some(match text {
            _ if self.kind != Kind::Table => text,
            Cow::Borrowed(text) if !text.contains('\r') => text.trim().into(),
            text => text::unix_lines(text.trim().into()).into(),
        })
    }

    pub(crate) fn borrowed_text(&self, name: &str) -> Result<Cow<'_, str>, String> {
        if let Kind::Unreadable(why) = &self.kind {
            return Err(why.clone());
        }
        let text = self.text_if_any(name);
        if text.as_ref().is_none_or(|text| text.is_empty()) || path_in_answer(name).is_some() {
            self.check_is_answered()?;
        }
        text.ok_or_else(|| format!("it has no `{name}`, only {}", quoted_list(&self.names)))
    }

    /// The cell `name` as text.
    ///
    /// # Errors
    ///
    /// The row has no such cell, or an earlier batch has failed to fill it.
    pub fn text(&self, name: &str) -> Result<String, String> {
        self.borrowed_text(name).map(Cow::into_owned)
    }

    /// Refuses a row of a batch's output that has not completed. What it has of an answer is old.
    pub(crate) fn check_is_answered(&self) -> Result<(), String> {
        let Some(at) = self.status.filter(|&at| self.values[at] != "completed") else {
            return Ok(());
        };
        let name = &self.names[at];
        let is_taken = self.cell(name).is_some_and(|(column, _)| column != name);
        Err(format!(
            "the batch that wrote it got no answer for it; finish that batch, or pass --where {}{name}=completed",
            if is_taken { "run." } else { "" }
        ))
    }
}

/// Makes `value` this text, in the memory that it has.
pub(super) fn set_text(value: &mut Value, text: &str) {
    match value {
        Value::String(own) => text.clone_into(own),
        _ => *value = text.into(),
    }
}

/// The part of `value` at a path such as `customer.name`. A cell of a table holds an object as text.
fn field_at<'a>(value: &'a Value, path: &str) -> Option<Cow<'a, Value>> {
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    match value {
        _ if path.is_empty() => Some(Cow::Borrowed(value)),
        Value::Object(fields) => {
            let alike = || fields.iter().find(|(own, _)| is_same_name(own, key)).map(|it| it.1);
            match fields.get(path) {
                Some(field) => Some(Cow::Borrowed(field)),
                None => field_at(fields.get(key).or_else(alike)?, rest),
            }
        }
        Value::Array(items) => field_at(items.get(key.parse::<usize>().ok()?)?, rest),
        Value::String(json) if json.trim_start().starts_with(['{', '[']) => {
            let parsed: Value = exact_json::from_str(json).ok()?;
            Some(Cow::Owned(field_at(&parsed, path)?.into_owned()))
        }
        _ => None,
    }
}

/// A value as a cell shows it.
pub(crate) fn to_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// The start of `text`, for a message.
pub(crate) fn start_of(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(60)];
    let cut = if start.len() < text.len() { "…" } else { "" };
    format!("{}{cut}", start.replace(char::is_control, " "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn row(cells: Value) -> Row {
        Row::from_cells(cells.as_object().unwrap().clone())
    }

    fn result(status: &str, output: Value) -> Row {
        row(json!({
            "row": 1, "status": status, "output": output, "run_id": "r", "usage": {}, "model": "m", "data": { "ID": 7, "model": "Corolla" },
        }))
    }

    #[test]
    fn a_field_is_found_in_an_object_and_in_json_text() {
        assert_eq!(row(json!({ "a": { "b": [1, 2] } })).text("a.b.1").unwrap(), "2");
        assert_eq!(row(json!({ "a": r#"{"b": "c"}"# })).text("a.b").unwrap(), "c");
        assert!(row(json!({ "a": "plain" })).text("a.b").is_err());
    }

    #[test]
    fn a_result_gives_its_answer_and_the_datas_own_columns() {
        let result = result("completed", json!({ "label": "x" }));
        assert_eq!(result.text("output.label").unwrap(), "x");
        assert_eq!(result.text("id").unwrap(), "7");
        assert_eq!(
            [result.text("model"), result.text("run.model")].map(Result::unwrap),
            ["Corolla", "m"]
        );
    }

    #[test]
    fn a_failed_result_gives_no_answer_not_even_an_old_one() {
        for output in [Value::Null, json!("old")] {
            let error = result("error", output).text("output").unwrap_err();
            assert!(error.contains("--where status=completed"), "{error}");
        }
    }
}
