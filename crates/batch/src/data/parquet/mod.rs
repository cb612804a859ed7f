//! A Parquet file, a few of its rows at a time.

mod contain;
mod leaf;
mod nesting;
mod value;

use std::fs::File;

use parquet::{
    basic::Compression,
    errors::ParquetError,
    file::{
        metadata::ParquetMetaData,
        reader::{FileReader, SerializedFileReader},
    },
};

pub(crate) use self::leaf::{Leaf, skip_records};
use self::{
    contain::contained,
    nesting::{Cursor, Node},
};
use super::{
    header::column_names,
    names::{Wanted, column_for, position_of, quoted_list, status_column},
    row::{Kind, Place, Row},
    row_limit::{self, MAX_ROW_BYTES},
    sink::{Halt, MAX_COLUMNS, MAX_ROWS, Sink},
    source::Columns,
    unpack::{MAX_BYTES, too_large_unpacked},
};

/// About how much is decoded at a time.
const STEP_BYTES: i64 = 4 << 20;
const MAX_STEP_ROWS: i64 = 1024;

fn damaged(error: ParquetError) -> Halt {
    Halt::Fault(format!("it is damaged or cut off ({error}); write it again"))
}

/// Refuses a file for what its footer says, before any row is read.
fn check(footer: &ParquetMetaData) -> Result<(), Halt> {
    let chunks = || footer.row_groups().iter().flat_map(|group| group.columns());
    let sum = |sum: u64, count: i64| sum.saturating_add(count as u64);
    if footer.row_groups().iter().map(|group| group.num_rows()).fold(0, sum) > MAX_ROWS as u64 {
        Err(Halt::too_many_rows())
    } else if footer.file_metadata().schema().get_fields().len() > MAX_COLUMNS {
        Err(Halt::too_many_columns())
    } else if chunks().map(|chunk| chunk.uncompressed_size()).fold(0, sum) > MAX_BYTES {
        Err(too_large_unpacked())
    } else if chunks()
        .any(|it| matches!(it.compression(), Compression::BROTLI(_) | Compression::LZO))
    {
        Err(Halt::Fault(
            "it is packed with Brotli or LZO; write it with Snappy, Zstandard, gzip or LZ4".into(),
        ))
    } else {
        Ok(())
    }
}

/// Which of the columns `names` must be read.
fn needed(names: &[String], wanted: &Wanted, columns: Columns) -> Vec<usize> {
    let mut needed: Vec<_> =
        wanted.all().filter_map(|name| column_for(name, names)).map(|it| it.0).collect();
    if columns == Columns::All || needed.is_empty() || status_column(names).is_some() {
        return (0..names.len()).collect();
    }
    needed.extend(position_of("attachments", names));
    needed.sort_unstable();
    needed.dedup();
    needed
}

pub(super) fn read(
    file: &File,
    wanted: &Wanted,
    columns: Columns,
    sink: &mut Sink<'_>,
) -> Result<(), Halt> {
    let reader = contained(|| SerializedFileReader::new(file.try_clone()?)).map_err(damaged)?;
    check(reader.metadata())?;
    let schema = reader.metadata().file_metadata().schema_descr();
    let nodes = Node::of_columns(schema).map_err(damaged)?;
    let names: Vec<_> = nodes.iter().map(|node| node.name.clone()).collect();
    let names = column_names(&names, wanted).map_err(Halt::Fault)?;
    let missing = wanted.missing_from(&names);
    if !missing.is_empty() {
        let (missing, names) = (quoted_list(missing), quoted_list(&names));
        return Err(Halt::Fault(format!(
            "there is no column {missing}, only {names}; {}",
            wanted.hint
        )));
    }
    let needed = needed(&names, wanted, columns);
    let mut row = Row::new(Kind::Exact, names);
    let mut cursors: Vec<_> = schema.columns().iter().map(|column| Cursor::new(column)).collect();
    let mut total_bytes = 0;
    for index in 0..reader.num_row_groups() {
        let group = reader.get_row_group(index).map_err(damaged)?;
        let leaves = needed.iter().flat_map(|&column| nodes[column].leaves.clone());
        let open = |leaf| contained(|| Ok((leaf, group.get_column_reader(leaf)?)));
        let mut sources = leaves.map(open).collect::<Result<Vec<_>, _>>().map_err(damaged)?;
        let mut left = group.metadata().num_rows();
        let row_bytes = group.metadata().total_byte_size() / left.max(1);
        while left > 0 {
            let step = (STEP_BYTES / row_bytes.max(1)).clamp(1, MAX_STEP_ROWS).min(left);
            left -= step;
            for (leaf, source) in &mut sources {
                contained(|| cursors[*leaf].refill(source, step as usize)).map_err(damaged)?;
            }
            for _ in 0..step {
                row.place = Place::Row(sink.outline.rows + 1);
                row.numbers.clear();
                let mut bytes = 0;
                for &column in &needed {
                    let cell = &mut row.values[column];
                    let number =
                        nodes[column].read(&mut cursors, cell, &mut bytes).map_err(damaged)?;
                    row.numbers.extend(number.map(|number| (column, number)));
                }
                // A dictionary can make a small page stand for any amount of text.
                total_bytes += bytes as u64;
                if bytes > MAX_ROW_BYTES {
                    return Err(Halt::Fault(format!("{}: {}", row.place, row_limit::too_long())));
                } else if total_bytes > MAX_BYTES {
                    return Err(too_large_unpacked());
                }
                sink.row(&mut row)?;
            }
        }
    }
    Ok(())
}
