//! Results as CSV or TSV, for a spreadsheet.

use std::path::Path;

use llm_do_host::project::Runtime;
use serde_json::Value;

use super::row_result::RowResult;
use crate::{
    data::{Outline, folded, to_text},
    spool::CheckedRow,
    typing::resolved,
};

const ABOUT_THE_RUN: [&str; 7] =
    ["status", "error", "run_id", "input_tokens", "output_tokens", "cost_usd", "warnings"];
/// An answer is split into columns only up to this depth and width. The rest goes into one column,
/// as JSON.
const MAX_DEPTH: usize = 3;
const MAX_ANSWER_COLUMNS: usize = 200;

pub(super) struct Table {
    separator: u8,
    needs_mark: bool,
    data_columns: Vec<String>,
    /// The keys that lead to each part of the answer. No key is the whole answer.
    answer_columns: Vec<Vec<String>>,
}

impl Table {
    /// Returns `None` unless `path` ends in `.csv` or `.tsv`.
    pub(super) fn for_path(path: &Path, data: &Outline, runtime: &Runtime) -> Option<Self> {
        let separator = match path.extension()?.to_str()?.to_lowercase().as_str() {
            "csv" => b',',
            "tsv" => b'\t',
            _ => return None,
        };
        let mut answer_columns = Vec::new();
        match runtime.output_schema() {
            Some(schema) => leaves_of_schema(schema, schema, &mut Vec::new(), &mut answer_columns),
            None => answer_columns.push(Vec::new()),
        }
        Some(Self {
            separator,
            needs_mark: data.needs_mark,
            data_columns: data.columns.clone(),
            answer_columns,
        })
    }

    /// Adds the columns that `answer` needs and its schema did not foresee. True if there were any.
    pub(super) fn make_room_for(&mut self, answer: &Value) -> bool {
        let before = self.answer_columns.len();
        let mut pending = vec![(Vec::new(), answer)];
        while let Some((keys, value)) = pending.pop() {
            match value {
                _ if value.is_null()
                    || (!keys.is_empty() && self.answer_columns.contains(&keys)) => {}
                Value::Object(fields) if keys.len() < MAX_DEPTH => {
                    pending.extend(fields.iter().rev().map(|(key, field)| {
                        ([&keys[..], std::slice::from_ref(key)].concat(), field)
                    }));
                }
                _ => {
                    let keys = if self.answer_columns.len() < MAX_ANSWER_COLUMNS {
                        keys
                    } else {
                        Vec::new()
                    };
                    if !self.answer_columns.contains(&keys) {
                        self.answer_columns.push(keys);
                    }
                }
            }
        }
        self.answer_columns.len() > before
    }

    pub(super) fn header(&self) -> Vec<u8> {
        // The data's own columns keep their names, so a clashing one of ours gets a word in front.
        let mut taken: Vec<_> = self.data_columns.iter().map(|name| folded(name)).collect();
        let mut unique = |mut name: String, prefix: &str| {
            while taken.contains(&folded(&name)) {
                name.insert_str(0, prefix);
            }
            taken.push(folded(&name));
            name
        };
        let of_run = ABOUT_THE_RUN.map(|name| unique(name.into(), "run."));
        let of_answer = self.answer_columns.iter().map(|keys| {
            unique(if keys.is_empty() { "output".into() } else { keys.join(".") }, "output.")
        });
        let names = self.data_columns.iter().cloned().chain(of_answer).chain(of_run);
        [if self.needs_mark { "\u{feff}".into() } else { Vec::new() }, self.line(names)].concat()
    }

    pub(super) fn row(&self, row: &CheckedRow, result: &RowResult) -> Vec<u8> {
        let of_data = self.data_columns.iter().map(|name| row.cells.get(name));
        let of_answer =
            self.answer_columns.iter().map(|keys| keys.iter().try_fold(&result.output, Value::get));
        let of_run = [
            result.status.to_string(),
            result.error.clone().unwrap_or_default(),
            result.run_id.to_string(),
            result.usage.input_tokens.to_string(),
            result.usage.output_tokens.to_string(),
            result.usage.cost_usd.map(|usd| format!("{usd:.6}")).unwrap_or_default(),
            result.warnings.join("; "),
        ];
        self.line(
            of_data
                .chain(of_answer)
                .map(|value| value.map(to_text).unwrap_or_default())
                .chain(of_run),
        )
    }

    fn line(&self, cells: impl Iterator<Item = String>) -> Vec<u8> {
        let mut writer =
            csv::WriterBuilder::new().delimiter(self.separator).from_writer(Vec::new());
        // Writing to memory cannot fail.
        let _ = writer.write_record(cells.map(as_text));
        writer.into_inner().unwrap_or_default()
    }
}

fn leaves_of_schema(
    schema: &Value,
    root: &Value,
    keys: &mut Vec<String>,
    leaves: &mut Vec<Vec<String>>,
) {
    let schema = resolved(schema, root);
    match schema["properties"].as_object().filter(|_| keys.len() < MAX_DEPTH) {
        _ if leaves.len() >= MAX_ANSWER_COLUMNS => {}
        Some(properties) => {
            for (key, part) in properties {
                keys.push(key.clone());
                leaves_of_schema(part, root, keys, leaves);
                keys.pop();
            }
        }
        // Its keys are known only from the answers.
        None if keys.is_empty() && schema["type"] == "object" => {}
        None => leaves.push(keys.clone()),
    }
}

/// Puts an apostrophe in front of what a spreadsheet would run as a formula. A number needs none.
fn as_text(cell: String) -> String {
    let start = cell.trim_start();
    let is_number = start.replacen(',', ".", 1).parse::<f64>().is_ok_and(f64::is_finite);
    let is_formula = cell.starts_with(['\t', '\r'])
        || start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula && !is_number { format!("'{cell}") } else { cell }
}
