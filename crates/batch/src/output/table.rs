//! The columns of an output that is a table, in whichever format.

use std::borrow::Cow;

use llm_do_host::project::Runtime;
use serde_json::Value;

use super::results::{Entry, Results};
use crate::{
    Error,
    data::{ABOUT_THE_RUN, SheetNumber, folded, to_text},
    typing::resolved,
};

/// The types of JSON Schema that [`ABOUT_THE_RUN`] have.
const TYPES_ABOUT_THE_RUN: [&str; 7] =
    ["string", "string", "string", "integer", "integer", "number", "string"];
/// An answer is split into columns only up to this depth and width. The rest goes into one column,
/// as JSON.
const MAX_DEPTH: usize = 3;
const MAX_ANSWER_COLUMNS: usize = 200;

pub(super) enum Cell<'a> {
    /// A value, and the number that a workbook would hold for it.
    Value(Cow<'a, Value>, Option<&'a SheetNumber>),
    Cost(Option<f64>),
}

impl Cell<'_> {
    pub(super) fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Value(value, _) => to_text(value),
            Self::Cost(usd) => usd.map(|usd| format!("{usd:.6}")).unwrap_or_default().into(),
        }
    }
}

pub(super) struct Table {
    data_columns: Vec<String>,
    /// The keys that lead to each part of the answer. No key is the whole answer.
    answer_columns: Vec<Vec<String>>,
    /// What the schema says of the first of those.
    answer_types: Vec<String>,
}

impl Table {
    /// With room for all the answers that there are so far.
    pub(super) fn new(runtime: &Runtime, results: &Results<'_>) -> Result<Self, Error> {
        let mut leaves = Vec::new();
        match runtime.output_schema() {
            Some(schema) => leaves_of_schema(schema, schema, &mut Vec::new(), &mut leaves),
            None => leaves.push(Default::default()),
        }
        let (answer_columns, answer_types) = leaves.into_iter().unzip();
        let data_columns = results.spool.outline.columns.clone();
        let mut table = Self { data_columns, answer_columns, answer_types };
        for result in results.stored() {
            table.make_room_for(&result?.output);
        }
        Ok(table)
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

    /// How many of the columns are the data's own.
    pub(super) fn data_width(&self) -> usize {
        self.data_columns.len()
    }

    pub(super) fn names(&self) -> Vec<String> {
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
        self.data_columns.iter().cloned().chain(of_answer).chain(of_run).collect()
    }

    /// For each column, the type of JSON Schema that is known before any row has run, or nothing.
    pub(super) fn json_types(&self) -> impl Iterator<Item = &str> {
        let of_answer = (0..self.answer_columns.len())
            .map(|at| self.answer_types.get(at).map_or("", String::as_str));
        std::iter::repeat_n("", self.data_width()).chain(of_answer).chain(TYPES_ABOUT_THE_RUN)
    }

    pub(super) fn cells<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = Cell<'a>> {
        let Entry { row, result, .. } = entry;
        let or_null = |value: Option<&'a Value>| Cow::Borrowed(value.unwrap_or(&Value::Null));
        let of_data = self.data_columns.iter();
        let of_data = of_data
            .map(move |name| Cell::Value(or_null(row.cells.get(name)), row.numbers.get(name)));
        let of_answer = self.answer_columns.iter().map(move |keys| {
            Cell::Value(or_null(keys.iter().try_fold(&result.output, Value::get)), None)
        });
        let owned = |value: Value| Cell::Value(Cow::Owned(value), None);
        let of_run = [
            owned(result.status.to_string().into()),
            owned(result.error.clone().into()),
            owned(result.run_id.to_string().into()),
            owned(result.usage.input_tokens.into()),
            owned(result.usage.output_tokens.into()),
            Cell::Cost(result.usage.cost_usd),
            owned(Some(result.warnings.join("; ")).filter(|text| !text.is_empty()).into()),
        ];
        of_data.chain(of_answer).chain(of_run)
    }
}

fn leaves_of_schema(
    schema: &Value,
    root: &Value,
    keys: &mut Vec<String>,
    leaves: &mut Vec<(Vec<String>, String)>,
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
        None => leaves.push((keys.clone(), schema["type"].as_str().unwrap_or_default().into())),
    }
}
