//! The first pass over the data, which checks every row and finds out which are chosen. It is quick and
//! keeps no row, so that a fault or a dry run costs little however large the file is.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use crate::{
    Error, InputShape,
    choice::Choice,
    data::{Columns, Data, FolderFiles, Kind, Options, Outline, Place, Row, start_of},
    selection::{Picked, Picker},
    update::label::Digest,
};

/// What is to be read, and how.
pub(crate) struct Request {
    pub(crate) path: PathBuf,
    pub(crate) options: Options,
    pub(crate) files: FolderFiles,
    pub(crate) shape: InputShape,
    /// The column that identifies rows.
    pub(crate) key: Option<String>,
    pub(crate) choice: Choice,
    /// Whether the output takes the columns of a Parquet file from that file itself.
    pub(crate) copies_parquet: bool,
}

pub(crate) struct Survey {
    pub(crate) data: Data,
    pub(crate) shape: InputShape,
    pub(crate) choice: Choice,
    pub(crate) outline: Outline,
    /// The size of each row is that of its input, in bytes.
    pub(crate) picked: Picked,
    /// How many files of a folder fail as rows.
    pub(crate) unreadable: usize,
    pub(crate) parquet: Option<std::fs::File>,
}

/// The keys so far, each with the place of its row.
#[derive(Default)]
struct Keys(HashMap<Digest, Place>);

impl Keys {
    fn add(&mut self, column: &str, row: &Row) -> Result<(), String> {
        let key = row.borrowed_text(column)?;
        let key = key.trim();
        if key.is_empty() {
            return Err(format!("its `{column}` is empty, and --key needs one in every row"));
        }
        match self.0.insert(Digest::of(key.as_bytes()), row.place.clone()) {
            Some(other) => Err(format!(
                "its `{column}` is {:?}, as in {other}; --key needs a column that tells all rows apart",
                start_of(key)
            )),
            None => Ok(()),
        }
    }
}

/// Why a file of a folder fails as a row, and does not keep the others from running.
pub(crate) fn own_fault(row: &Row, shape: &InputShape) -> Option<String> {
    match &row.kind {
        Kind::Unreadable(why) => Some(why.clone()),
        Kind::Text if row.text_if_any("input")?.is_empty() && shape.size_of(row).is_err() => {
            Some(format!("`{}` is empty", row.place))
        }
        Kind::Text | Kind::Attachment(_) | Kind::Exact | Kind::Table => None,
    }
}

impl Survey {
    /// This blocks the thread.
    pub(crate) fn of(request: Request) -> Result<Self, Error> {
        let Request { path, options, files, shape, key, choice, copies_parquet } = request;
        let mut wanted = shape.wanted();
        wanted.others.extend(key.clone().into_iter().chain(choice.selection.columns()));
        let mut data = Data::open(&path, wanted, files, &options)?;
        let parquet = if copies_parquet { data.copy_parquet()? } else { None };
        let mut picker = Picker::new(&choice.selection);
        let mut keys = Keys::default();
        let mut unreadable = 0;
        let check = |row: &Row| {
            let is_admitted = picker.admits(row);
            let mut size = 0;
            if own_fault(row, &shape).is_some() {
                unreadable += usize::from(is_admitted);
            } else {
                if is_admitted {
                    size = shape.size_of(row)?;
                    shape.variables_of(Some(row), BTreeMap::new())?;
                }
                // A row that is left out may lack a key, but must not have another's.
                let has_key = |key: &&String| row.text_if_any(key).is_some_and(|it| !it.is_empty());
                if let Some(column) = key.as_ref().filter(|key| is_admitted || has_key(key)) {
                    keys.add(column, row)?;
                }
            }
            if is_admitted && choice.allows(row.position) {
                picker.offer(row.position, size as u64);
            }
            Ok(())
        };
        let columns = if shape.takes_any_column() { Columns::All } else { Columns::Wanted };
        let outline = data.read_columns(columns, check)?;
        choice.check(&outline)?;
        let picked = picker.finish().map_err(|error| Error::Usage(error.to_string()))?;
        Ok(Self { data, shape, choice, outline, picked, unreadable, parquet })
    }
}
