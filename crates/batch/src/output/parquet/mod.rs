//! Results as a Parquet file, one group of rows at a time.

mod arrow;
mod column;
mod copy;

use std::{io::Write, sync::Arc};

use parquet::{
    basic::Compression,
    errors::ParquetError,
    file::{properties::WriterProperties, writer::SerializedFileWriter},
    schema::types::Type,
};

use self::{column::ColumnType, copy::Source};
use super::{
    packed::PackError,
    results::{Results, Totals},
    table::Table,
};
use crate::data::parquet::Leaf;

/// A group of rows is in memory until it is written.
const MAX_GROUP_ROWS: usize = 64 << 10;
const MAX_GROUP_BYTES: usize = 8 << 20;

/// The rows that are not written yet.
struct Group {
    positions: Vec<usize>,
    /// The columns that are not copied from the data.
    leaves: Vec<Leaf>,
    bytes: usize,
}

pub(super) fn write(
    file: impl Write + Send,
    table: &Table,
    results: &Results<'_>,
    totals: &mut Totals,
) -> Result<(), PackError> {
    let mut source = results.spool.parquet.as_ref().map(Source::open).transpose()?;
    let copied = if source.is_some() { table.data_width() } else { 0 };
    let added: Vec<_> =
        table.names().into_iter().zip(types_of(table, results)?).skip(copied).collect();
    let mut fields = source.as_ref().map(Source::fields).unwrap_or_default();
    for (name, column) in &added {
        fields.push(Arc::new(column.field(name)?));
    }
    let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(source.as_ref().and_then(|source| source.notes(&added)));
    let mut writer = SerializedFileWriter::new(file, schema.into(), properties.build().into())?;
    let leaves = added.iter().map(|_| Leaf::default()).collect();
    let mut group = Group { positions: Vec::new(), leaves, bytes: 0 };
    for index in 0..results.len() {
        let Some(entry) = results.entry(index, totals)? else { continue };
        let is_full = group.positions.len() == MAX_GROUP_ROWS || group.bytes >= MAX_GROUP_BYTES;
        if is_full {
            group.write(&mut writer, source.as_mut())?;
        }
        group.positions.push(entry.position);
        group.bytes +=
            table.cells(&entry).map(|cell| cell.text().len() + size_of::<u64>()).sum::<usize>();
        for ((cell, (_, column)), leaf) in
            table.cells(&entry).skip(copied).zip(&added).zip(&mut group.leaves)
        {
            column.push(&cell, leaf);
        }
    }
    group.write(&mut writer, source.as_mut())?;
    writer.close()?;
    Ok(())
}

/// For each column, the narrowest type that holds all its cells.
fn types_of(table: &Table, results: &Results<'_>) -> Result<Vec<ColumnType>, PackError> {
    let mut types: Vec<_> = table.json_types().map(ColumnType::named).collect();
    for index in 0..results.len() {
        let Some(entry) = results.entry(index, &mut Totals::default())? else { continue };
        for (column, cell) in types.iter_mut().zip(table.cells(&entry)) {
            *column = column.widened(ColumnType::of(&cell));
        }
    }
    Ok(types)
}

impl Group {
    fn write<W: Write + Send>(
        &mut self,
        file: &mut SerializedFileWriter<W>,
        mut source: Option<&mut Source>,
    ) -> Result<(), ParquetError> {
        if self.positions.is_empty() {
            return Ok(());
        }
        let mut writer = file.next_row_group()?;
        let copied = source.as_ref().map_or(0, |source| source.leaf_count());
        let mut at = 0;
        while let Some(mut column) = writer.next_column()? {
            match &mut source {
                Some(source) if at < copied => {
                    source.copy(at, &self.positions, column.untyped())?;
                }
                _ => {
                    self.leaves[at - copied].write(column.untyped())?;
                    self.leaves[at - copied].clear();
                }
            }
            column.close()?;
            at += 1;
        }
        writer.close()?;
        self.positions.clear();
        self.bytes = 0;
        Ok(())
    }
}
