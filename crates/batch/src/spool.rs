//! The second pass over the data, which puts the rows that matter into a temporary file: those that are
//! chosen, and those that may have a result already. So a change to the data during the batch does no
//! harm, and the other rows cost no memory.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufWriter, Write},
    sync::Arc,
};

use llm_do_host::{project::journal::digest, worktree::text::unix_lines};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    Error, InputShape,
    data::{Kind, Outline, Place, Row, SheetNumber, to_text},
    lines,
    survey::{Survey, own_fault},
    update::{
        files::Files,
        inputs::Inputs,
        label::{Cells, Content, Digest},
        likeness::Likeness,
        matching::Candidate,
    },
};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CheckedRow {
    pub(crate) input: Value,
    pub(crate) cells: Map<String, Value>,
    /// The columns that are in the input.
    pub(crate) used: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) variables: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) numbers: BTreeMap<String, SheetNumber>,
    /// Why it fails without a run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fault: Option<String>,
}

/// Which rows are kept, and what else is worked out.
pub(crate) struct Keeping {
    /// A dry run only counts the chosen rows.
    pub(crate) chosen: bool,
    /// Of the rows that earlier commands have begun. `None` keeps all rows.
    pub(crate) like: Option<Likeness>,
    /// The folded name of the column that identifies rows.
    pub(crate) key: Option<String>,
    pub(crate) needs_digest: bool,
    /// The values of the variables that a row does not set.
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) files: Arc<Files>,
}

pub(crate) struct Spool {
    file: File,
    /// Where each row begins in the file.
    offsets: Vec<u64>,
    pub(crate) candidates: Vec<Candidate>,
    /// Of all rows, kept or not.
    pub(crate) inputs: Inputs,
    /// The folded name of the column that identifies rows.
    pub(crate) key: Option<String>,
    pub(crate) outline: Outline,
    /// Whether a CSV output needs a byte-order mark.
    pub(crate) needs_mark: bool,
    /// The data, if it is Parquet and so is the output.
    pub(crate) parquet: Option<File>,
    /// The length of the longest cell in UTF-16, by which a workbook counts, and its row.
    pub(crate) longest_cell: (usize, Place),
    /// A digest of all rows' content, which does not depend on how the file was saved. It may be empty.
    pub(crate) digest: String,
}

impl CheckedRow {
    /// With no cells yet, since most rows of a large file may not be kept.
    fn of(row: &Row, shape: &InputShape) -> Result<Self, String> {
        if let Some(fault) = own_fault(row, shape) {
            return Ok(Self {
                input: json!({ "input": "" }),
                fault: Some(fault),
                ..Self::default()
            });
        }
        let (input, used) = shape.input_of(row)?;
        let variables = shape.variables_of(Some(row), BTreeMap::new())?;
        Ok(Self { input, used, variables, ..Self::default() })
    }

    /// The next link of a chain of digests. Stored ledgers have the last one, so it must not change.
    fn digest_after(&self, before: &str, kind: &Kind) -> io::Result<String> {
        let mut plain = Self { numbers: BTreeMap::new(), ..self.clone() };
        for cell in plain.cells.values_mut().filter(|_| *kind == Kind::Table) {
            *cell = unix_lines(to_text(cell).into_owned()).into();
        }
        let mut sum = digest(format!("{before}{}", serde_json::to_string(&plain)?).as_bytes());
        if let Kind::Attachment(path) = kind {
            sum += &digest(&std::fs::read(path)?);
        }
        Ok(sum)
    }
}

impl Keeping {
    fn content_of(&self, row: &CheckedRow, input: Digest) -> Content {
        let mut variables = self.variables.clone();
        variables.extend(row.variables.clone());
        let attached = row.input["attachments"].as_array().map_or(&[][..], Vec::as_slice);
        let attached = match &row.fault {
            Some(fault) => Digest::of(fault.as_bytes()),
            None => self.files.of_attachments(attached),
        };
        Content { input, variables: Digest::of_variables(&variables), attached }
    }
}

impl Spool {
    /// This blocks the thread.
    pub(crate) fn read(survey: Survey, keeping: &Keeping) -> Result<Self, Error> {
        let Survey { mut data, shape, choice, outline, picked, parquet, .. } = survey;
        let temporary = std::env::temp_dir();
        let cannot_write = Error::cannot("write a temporary file in", &temporary);
        let is_folder = data.is_folder();
        let mut spool = Self {
            file: tempfile::tempfile().map_err(&cannot_write)?,
            offsets: vec![0],
            candidates: Vec::new(),
            inputs: Inputs::new().map_err(&cannot_write)?,
            key: keeping.key.clone(),
            outline,
            needs_mark: data.needs_mark(),
            parquet,
            longest_cell: (0, Place::Line(0)),
            digest: String::new(),
        };
        let is_shown = |name: &String| !is_folder || name == "path";
        let mut writer = BufWriter::new(&spool.file);
        let mut add = |row: &Row, mut checked: CheckedRow, is_chosen: bool| -> io::Result<()> {
            let cells = || row.cells().filter(|(name, _)| is_shown(name));
            let input = Digest::of_input(&checked.input);
            if !checked.input.is_null() {
                spool.inputs.add(input)?;
            }
            let is_like = |like: &Likeness| like.has(input, cells(), spool.key.as_deref());
            let is_kept =
                (is_chosen && keeping.chosen) || keeping.like.as_ref().is_none_or(is_like);
            if is_kept || keeping.needs_digest {
                checked.cells = cells().map(|(name, cell)| (name.clone(), cell.clone())).collect();
            }
            if keeping.needs_digest {
                spool.digest = checked.digest_after(&spool.digest, &row.kind)?;
            }
            if !is_kept {
                return Ok(());
            }
            checked.numbers =
                row.sheet_numbers().map(|(name, it)| (name.clone(), it.clone())).collect();
            for text in cells().map(|(_, cell)| to_text(cell)) {
                if text.len() > spool.longest_cell.0
                    && text.encode_utf16().count() > spool.longest_cell.0
                {
                    spool.longest_cell = (text.encode_utf16().count(), row.place.clone());
                }
            }
            spool.candidates.push(Candidate {
                content: keeping.content_of(&checked, input),
                cells: Cells::of(cells()),
                position: row.position as u32,
                is_chosen,
            });
            let line = serde_json::to_string(&checked)?;
            spool.offsets.push(spool.offsets[spool.offsets.len() - 1] + line.len() as u64 + 1);
            writeln!(writer, "{line}")
        };
        let (mut written, mut chosen) = (Ok(()), 0);
        let skipped = &spool.outline.skipped;
        let again = data.read(|row| {
            let is_skipped =
                skipped.binary_search_by_key(&row.position, |bad| bad.position).is_ok();
            let (checked, is_chosen) = match CheckedRow::of(row, &shape) {
                // Its key is what is wrong with it, so it must not be paired by that.
                Ok(_) if is_skipped => return Ok(()),
                Ok(checked) => (checked, choice.has(row, &picked)),
                // It is skipped or left out, and has no input now, but may have a result from before.
                Err(_) => (CheckedRow::default(), false),
            };
            chosen += usize::from(is_chosen);
            if written.is_ok() {
                written = add(row, checked, is_chosen);
            }
            Ok(())
        })?;
        written
            .and_then(|()| writer.flush())
            .and_then(|()| spool.inputs.flush())
            .map_err(&cannot_write)?;
        drop(writer);
        if (again.rows, chosen) != (spool.outline.rows, picked.rows) {
            return Err(Error::Usage(
                "the data has changed while it was read; run the command again".into(),
            ));
        }
        spool.outline.columns = again.columns;
        spool.outline.columns.retain(is_shown);
        Ok(spool)
    }

    /// `index` counts the rows that are kept.
    pub(crate) fn row(&self, index: usize) -> Result<CheckedRow, Error> {
        lines::value_at(&self.file, self.offsets[index]).map_err(|error| {
            Error::Storage(format!("cannot read the rows' temporary copy: {error}"))
        })
    }
}
