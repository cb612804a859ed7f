//! The rows once they are checked, in a temporary file. So the data is read only once, it may be a
//! pipe, and a change to it during the batch does no harm.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    sync::Arc,
};

use llm_do_host::project::journal::digest;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    Error, InputShape,
    data::{self, FolderFiles, Kind, Outline, Row, folded, start_of},
    lines,
    update::{
        files::Files,
        label::{Cells, Content, Digest},
        matching::Candidate,
    },
};

#[derive(Serialize, Deserialize)]
pub(crate) struct CheckedRow {
    pub(crate) input: Value,
    pub(crate) cells: Map<String, Value>,
    /// The columns that are in the input.
    pub(crate) used: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) variables: BTreeMap<String, String>,
}

/// How rows are read.
pub(crate) struct Reading {
    pub(crate) shape: InputShape,
    pub(crate) files: FolderFiles,
    /// The column that identifies rows.
    pub(crate) key: Option<String>,
    /// The values of the variables that a row does not set.
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) digests: Arc<Files>,
}

pub(crate) struct Spool {
    file: File,
    /// Where each row begins in the file.
    offsets: Vec<u64>,
    pub(crate) candidates: Vec<Candidate>,
    /// The folded name of the column that identifies rows.
    pub(crate) key: Option<String>,
    pub(crate) outline: Outline,
    /// A digest of the rows' content, which does not depend on how the file was saved.
    pub(crate) digest: String,
}

impl Reading {
    fn candidate(&self, row: &CheckedRow) -> Candidate {
        let mut variables = self.variables.clone();
        variables.extend(row.variables.clone());
        let attached = row.input["attachments"].as_array().map_or(&[][..], Vec::as_slice);
        let content = Content {
            input: Digest::of_input(&row.input),
            variables: Digest::of_variables(&variables),
            attached: self.digests.of_attachments(attached),
        };
        Candidate { content, cells: Cells::of(&row.cells) }
    }
}

/// The keys so far, each with the place of its row.
#[derive(Default)]
struct Keys(HashMap<String, String>);

impl Keys {
    fn add(&mut self, column: &str, row: &Row) -> Result<(), String> {
        let key = row.text(column)?.trim().to_owned();
        if key.is_empty() {
            return Err(format!("its `{column}` is empty, and --key needs one in every row"));
        }
        let shown = start_of(&key);
        match self.0.insert(key, row.place.clone()) {
            Some(other) => Err(format!(
                "its `{column}` is {shown:?}, as in {other}; --key needs a column that tells all rows apart"
            )),
            None => Ok(()),
        }
    }
}

impl Spool {
    /// Reads and checks the data. This blocks the thread.
    pub(crate) fn read(data: &Path, reading: &Reading) -> Result<Self, Error> {
        let Reading { shape, files, key, .. } = reading;
        let temporary = std::env::temp_dir();
        let cannot_write = Error::cannot("write a temporary file in", &temporary);
        let file = tempfile::tempfile().map_err(&cannot_write)?;
        let mut writer = BufWriter::new(&file);
        let mut sum = String::new();
        let mut is_folder = false;
        let mut keys = Keys::default();
        let mut offsets = vec![0];
        let mut candidates = Vec::new();
        let add = |mut row: Row| {
            let (input, used) = shape.input_of(&row)?;
            let variables = shape.variables_of(Some(&row), BTreeMap::new())?;
            is_folder = matches!(row.kind, Kind::Text | Kind::Attachment(_));
            row.cells.retain(|name, _| !is_folder || name == "path");
            if let Some(column) = key {
                keys.add(column, &row)?;
            }
            let checked = CheckedRow { input, cells: row.cells, used, variables };
            candidates.push(reading.candidate(&checked));
            let line = serde_json::to_string(&checked).map_err(|error| error.to_string())?;
            sum = digest(format!("{sum}{line}").as_bytes());
            if let Kind::Attachment(path) = &row.kind {
                sum += &digest(&std::fs::read(path).map_err(|error| error.to_string())?);
            }
            offsets.push(offsets[offsets.len() - 1] + line.len() as u64 + 1);
            writeln!(writer, "{line}").map_err(|error| cannot_write(error).to_string())
        };
        let mut wanted = shape.wanted();
        wanted.optional.extend(key.clone());
        let mut outline = data::read(data, &wanted, files, add).map_err(Error::Usage)?;
        outline.columns.retain(|name| !is_folder || name == "path");
        writer.flush().map_err(&cannot_write)?;
        drop(writer);
        // A file is the same row after an edit.
        let key = key.as_deref().or(is_folder.then_some("path")).map(folded);
        Ok(Self { file, offsets, candidates, key, outline, digest: sum })
    }

    pub(crate) fn row(&self, position: usize) -> Result<CheckedRow, Error> {
        lines::value_at(&self.file, self.offsets[position]).map_err(|error| {
            Error::Storage(format!("cannot read the rows' temporary copy: {error}"))
        })
    }
}
