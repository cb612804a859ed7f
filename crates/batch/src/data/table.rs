//! The rows under a header, whether they are from a text file or from a sheet.

use serde_json::Value;

use super::{
    header::column_names,
    names::{Wanted, column_for, folded},
    row::{Kind, Row, to_text},
    sink::{Halt, MAX_COLUMNS, Sink},
    spelling::Spelling,
};

pub(super) struct Table {
    /// The reader puts each row's cells here, and then calls [`Self::end_row`].
    pub(super) row: Row,
    header: Vec<String>,
    required: Vec<usize>,
    used: Vec<usize>,
    /// The nameless columns that have had no cell so far.
    unused: Vec<usize>,
}

fn is_blank(cell: &Value) -> bool {
    cell.is_null() || cell.as_str().is_some_and(|text| text.trim_start().is_empty())
}

impl Table {
    /// `header` has an entry for every column, which is empty for one with no name.
    pub(super) fn new(
        header: &[String],
        spelling: Spelling,
        wanted: &Wanted,
    ) -> Result<Self, Halt> {
        if header.len() > MAX_COLUMNS {
            return Err(Halt::too_many_columns());
        }
        let mut row = Row::new(Kind::Table, column_names(header, wanted).map_err(Halt::Fault)?);
        row.usual_spelling = spelling;
        row.nameless = (0..header.len()).filter(|&at| header[at].is_empty()).collect();
        let column = |name: &String| column_for(name, &row.names).map(|(at, _)| at);
        Ok(Self {
            required: wanted.required.iter().filter_map(column).collect(),
            used: wanted.used().filter_map(column).collect(),
            unused: row.nameless.clone(),
            header: header.to_vec(),
            row,
        })
    }

    /// Whether a model may get the cells of `column`.
    pub(super) fn is_used(&self, column: usize) -> bool {
        self.used.contains(&column)
    }

    pub(super) fn end_row(&mut self, sink: &mut Sink<'_>) -> Result<(), Halt> {
        if self.row.values.iter().all(is_blank) || self.repeats_header() {
            return Ok(());
        }
        self.unused.retain(|&at| to_text(&self.row.values[at]).is_empty());
        if self.is_a_total() {
            let cause = "it seems to be a total of the rows above it; remove it";
            return sink.bad_row(self.row.place.clone(), cause);
        }
        sink.row(&mut self.row)
    }

    /// A table that does not begin in the sheet's first column has empty ones in front.
    pub(super) fn end(self, sink: &mut Sink<'_>) {
        let is_unused = |name: &String| self.unused.iter().any(|&at| self.row.names[at] == *name);
        sink.outline.columns.retain(|name| !is_unused(name));
    }

    /// Files that were joined repeat the header. A single word is more likely a row.
    fn repeats_header(&self) -> bool {
        let is_name = |(cell, name): (&Value, &String)| match cell {
            Value::String(text) => text.trim_start_matches('\u{feff}').trim() == name,
            other => other.is_null() && name.is_empty(),
        };
        self.header.len() - self.row.nameless.len() > 1
            && self.row.values.iter().zip(&self.header).all(is_name)
    }

    fn is_a_total(&self) -> bool {
        let is_label = |cell: &str| {
            ["total", "totals", "sum", "subtotal", "grandtotal"]
                .contains(&folded(cell).trim_end_matches(':'))
        };
        let cells = &self.row.values;
        self.required.iter().any(|&at| is_blank(&cells[at]))
            && cells
                .iter()
                .find(|cell| !is_blank(cell))
                .and_then(Value::as_str)
                .is_some_and(is_label)
    }
}
