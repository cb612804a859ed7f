use serde_json::{Map, Value};

use crate::data::Row;

/// Text in which `{{name}}` stands for the cell of that column.
#[derive(Clone, Copy)]
pub struct Template<'a>(pub &'a str);

impl<'a> Template<'a> {
    /// Each stretch of plain text, and the column after it.
    pub(crate) fn pieces(self) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
        let mut rest = Some(self.0);
        std::iter::from_fn(move || {
            let text = rest.take()?;
            // Braces with a quote in them are JSON, which a prompt may well show.
            let found = text.match_indices("}}").find_map(|(end, _)| {
                let start = text[..end].rfind("{{")?;
                let name = text[start + 2..end].trim();
                (!name.is_empty() && !name.contains(['"', '\n', '{', '}']))
                    .then_some((start, name, end))
            });
            let Some((start, name, end)) = found else { return Some((text, None)) };
            rest = Some(&text[end + 2..]);
            Some((&text[..start], Some(name)))
        })
    }

    /// The columns that it names.
    pub fn columns(self) -> impl Iterator<Item = String> {
        self.pieces().filter_map(|(_, name)| name.map(String::from))
    }

    /// Only the cells that it takes, which are what tells one row's text from another's.
    pub fn cells(self, cells: &Map<String, Value>) -> String {
        let row = Row::from_cells(cells.clone());
        self.columns().filter_map(|name| row.text(&name).ok()).collect::<Vec<_>>().join(" · ")
    }

    /// Its text for `row`. Each cell goes through `escape`, and is never taken for a template itself.
    ///
    /// # Errors
    ///
    /// The row lacks a column.
    pub fn fill(self, row: &Row, escape: fn(String) -> String) -> Result<String, String> {
        fill(self.pieces(), |name| row.text(name).map(escape))
    }
}

/// Joins the [pieces](Template::pieces) of a template, with the text that `cell` gives for each column.
pub(crate) fn fill<'a, T: AsRef<str>>(
    pieces: impl Iterator<Item = (&'a str, Option<&'a str>)>,
    cell: impl Fn(&str) -> Result<T, String>,
) -> Result<String, String> {
    const USUAL_BYTES: usize = 256;
    let mut filled = String::with_capacity(USUAL_BYTES);
    for (text, name) in pieces {
        filled.push_str(text);
        if let Some(name) = name {
            filled.push_str(cell(name)?.as_ref());
        }
    }
    Ok(filled)
}
