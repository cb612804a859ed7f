//! Copies the columns of a Parquet file as they are stored, so that every type and value stays exactly
//! what it was, however it is nested.

use std::fs::File;

use parquet::{
    column::{reader::ColumnReader, writer::ColumnWriter},
    errors::{ParquetError, Result},
    file::{
        metadata::KeyValue,
        reader::{FileReader, SerializedFileReader},
    },
    schema::types::TypePtr,
};

use super::{arrow, column::ColumnType};
use crate::data::parquet::{Leaf, skip_records};

const STEP_ROWS: usize = 1024;

pub(super) struct Source {
    file: SerializedFileReader<File>,
    /// For each group of rows, the position after its last.
    group_ends: Vec<usize>,
    cursors: Vec<Option<Cursor>>,
}

/// How far one leaf has been read.
struct Cursor {
    group: usize,
    reader: ColumnReader,
    position: usize,
}

impl Source {
    pub(super) fn open(file: &File) -> Result<Self> {
        let file = SerializedFileReader::new(file.try_clone()?)?;
        let footer = file.metadata();
        let ends = footer.row_groups().iter().scan(0, |end, group| {
            *end += group.num_rows() as usize;
            Some(*end)
        });
        let cursors =
            footer.file_metadata().schema_descr().columns().iter().map(|_| None).collect();
        Ok(Self { group_ends: ends.collect(), cursors, file })
    }

    pub(super) fn fields(&self) -> Vec<TypePtr> {
        self.file.metadata().file_metadata().schema().get_fields().to_vec()
    }

    /// What its writer has noted, such as the index of pandas, for a file with the `added` columns.
    pub(super) fn notes(&self, added: &[(String, ColumnType)]) -> Option<Vec<KeyValue>> {
        let all = self.file.metadata().file_metadata().key_value_metadata()?;
        let adapted = |note: &KeyValue| match note.key.as_str() {
            arrow::KEY => {
                Some(KeyValue::new(note.key.clone(), arrow::extended(note.value.as_ref()?, added)?))
            }
            _ => Some(note.clone()),
        };
        Some(all.iter().filter_map(adapted).collect())
    }

    pub(super) fn leaf_count(&self) -> usize {
        self.cursors.len()
    }

    /// Copies one leaf of the rows at `positions`, which rise from call to call.
    pub(super) fn copy(
        &mut self,
        leaf: usize,
        positions: &[usize],
        target: &mut ColumnWriter<'_>,
    ) -> Result<()> {
        let ends = &self.group_ends;
        let group_of = |position: usize| ends.partition_point(|&end| end <= position);
        let runs =
            positions.chunk_by(|&one, &next| one + 1 == next && group_of(one) == group_of(next));
        let mut values = Leaf::default();
        for run in runs.flat_map(|run| run.chunks(STEP_ROWS)) {
            let group = group_of(run[0]);
            let cursor = match &mut self.cursors[leaf] {
                Some(cursor) if cursor.group == group => cursor,
                _ if group == ends.len() => {
                    return Err(ParquetError::EOF("the data lacks a row".into()));
                }
                other => {
                    let reader = self.file.get_row_group(group)?.get_column_reader(leaf)?;
                    let position = group.checked_sub(1).map_or(0, |before| ends[before]);
                    other.insert(Cursor { group, reader, position })
                }
            };
            skip_records(&mut cursor.reader, run[0] - cursor.position)?;
            values.read(&mut cursor.reader, run.len())?;
            values.detach();
            values.write(target)?;
            cursor.position = run[0] + run.len();
        }
        Ok(())
    }
}
