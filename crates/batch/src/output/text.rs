//! Results as JSON lines, CSV or TSV.

use llm_do_host::project::Runtime;
use serde_json::json;

use super::{
    results::{Entry, Results, Totals},
    row_result::RowResult,
    table::Table,
};
use crate::{Error, data::formula::needs_mark, spool::CheckedRow};

pub(super) enum Text {
    JsonLines { takes_text: bool },
    Table { table: Table, separator: u8, needs_mark: bool },
}

impl Text {
    /// A table has room for all the answers that there are so far.
    pub(super) fn new(
        separator: Option<u8>,
        runtime: &Runtime,
        results: &Results<'_>,
    ) -> Result<Self, Error> {
        Ok(match separator {
            None => Self::JsonLines { takes_text: runtime.takes_text() },
            Some(separator) => {
                let table = Table::new(runtime, results)?;
                Self::Table { table, separator, needs_mark: results.spool.needs_mark }
            }
        })
    }

    /// Whether `result` needs a column that the header lacks.
    pub(super) fn make_room_for(&mut self, result: &RowResult) -> bool {
        match self {
            Self::JsonLines { .. } => false,
            Self::Table { table, .. } => table.make_room_for(&result.output),
        }
    }

    pub(super) fn header(&self, totals: &mut Totals) -> Vec<u8> {
        match self {
            Self::JsonLines { .. } => Vec::new(),
            Self::Table { table, separator, needs_mark } => {
                let mark = if *needs_mark { "\u{feff}" } else { "" };
                [mark.into(), record(table.names().into_iter(), *separator, totals)].concat()
            }
        }
    }

    pub(super) fn line(&self, entry: Entry, totals: &mut Totals) -> Vec<u8> {
        match self {
            Self::JsonLines { takes_text } => json_line(entry, *takes_text),
            Self::Table { table, separator, .. } => {
                record(table.cells(&entry).map(|cell| cell.text().into_owned()), *separator, totals)
            }
        }
    }
}

fn record(cells: impl Iterator<Item = String>, separator: u8, totals: &mut Totals) -> Vec<u8> {
    let as_text = |cell: String| {
        if !needs_mark(&cell) {
            return cell;
        }
        totals.marked += 1;
        format!("'{cell}")
    };
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
    // Writing to memory cannot fail.
    let _ = writer.write_record(cells.map(as_text));
    writer.into_inner().unwrap_or_default()
}

fn json_line(Entry { position, row, result }: Entry, takes_text: bool) -> Vec<u8> {
    let CheckedRow { mut input, mut cells, used, .. } = row;
    let RowResult { status, output, error, run_id, usage, model, warnings, is_waiting, .. } =
        result;
    let input = if takes_text { input["input"].take() } else { input };
    let mut line = json!({
        "row": position + 1, "input": input, "status": status, "output": output, "error": error, "run_id": run_id, "usage": usage,
    });
    if let Some(model) = model {
        line["model"] = model.into();
    }
    if is_waiting {
        line["waiting"] = true.into();
    }
    if !warnings.is_empty() {
        line["warnings"] = warnings.into();
    }
    cells.retain(|name, _| !used.contains(name));
    if !cells.is_empty() {
        line["data"] = cells.into();
    }
    let mut bytes = serde_json::to_vec(&line).unwrap_or_default();
    bytes.push(b'\n');
    bytes
}
