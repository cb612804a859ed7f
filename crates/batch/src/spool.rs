//! The rows once they are checked, in a temporary file. So the data is read only once, it may be a
//! pipe, and a change to it during the batch does no harm.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
};

use llm_do_host::project::journal::digest;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    Error, InputShape,
    data::{self, FolderFiles, Kind, Outline, Row},
    lines,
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

pub(crate) struct Spool {
    file: File,
    pub(crate) outline: Outline,
    /// A digest of the rows' content, which does not depend on how the file was saved.
    pub(crate) digest: String,
}

impl Spool {
    /// Reads and checks the data. This blocks the thread.
    pub(crate) fn read(
        data: &Path,
        shape: &InputShape,
        files: &FolderFiles,
    ) -> Result<Self, Error> {
        let temporary = std::env::temp_dir();
        let cannot_write = Error::cannot("write a temporary file in", &temporary);
        let file = tempfile::tempfile().map_err(&cannot_write)?;
        let mut writer = BufWriter::new(&file);
        let mut sum = String::new();
        let mut is_folder = false;
        let add = |mut row: Row| {
            let (input, used) = shape.input_of(&row)?;
            let variables = shape.variables_of(Some(&row), BTreeMap::new())?;
            is_folder = matches!(row.kind, Kind::Text | Kind::Attachment(_));
            row.cells.retain(|name, _| !is_folder || name == "path");
            let line =
                serde_json::to_string(&CheckedRow { input, cells: row.cells, used, variables });
            let line = line.map_err(|error| error.to_string())?;
            sum = digest(format!("{sum}{line}").as_bytes());
            if let Kind::Attachment(path) = &row.kind {
                sum += &digest(&std::fs::read(path).map_err(|error| error.to_string())?);
            }
            writeln!(writer, "{line}").map_err(|error| cannot_write(error).to_string())
        };
        let mut outline = data::read(data, &shape.wanted(), files, add).map_err(Error::Usage)?;
        outline.columns.retain(|name| !is_folder || name == "path");
        writer.flush().map_err(&cannot_write)?;
        drop(writer);
        Ok(Self { file, outline, digest: sum })
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = Result<CheckedRow, Error>> {
        let explain = |error: io::Error| {
            Error::Storage(format!("cannot read the rows' temporary copy: {error}"))
        };
        lines::values(&self.file, 0).map(move |row| row.map_err(explain))
    }
}
