//! A Parquet file, a few of its rows at a time.

mod contain;
mod decoder;
mod leaf;
mod nesting;
mod value;

use std::{fs::File, panic::resume_unwind, sync::mpsc::sync_channel, thread};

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
    decoder::{Step, decode},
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

/// How many steps go round between the decoder and the rows.
const STEPS: usize = 4;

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
    let leaves: Vec<_> = needed.iter().flat_map(|&column| nodes[column].leaves.clone()).collect();
    let mut rows = Rows {
        row: Row::new(Kind::Exact, names),
        columns: needed.iter().map(|&column| (column, &nodes[column])).collect(),
        cursors: schema.columns().iter().map(|column| Cursor::new(column)).collect(),
        bytes: 0,
    };
    thread::scope(|scope| {
        let ((to_fill, empty), (filled, steps)) = (sync_channel(STEPS), sync_channel(STEPS));
        let (reader, leaves) = (&reader, &leaves);
        let decoder = thread::Builder::new()
            .spawn_scoped(scope, move || decode(reader, leaves, &empty, &filled))?;
        for _ in 0..STEPS {
            let _ = to_fill.send(Step::default());
        }
        for mut step in steps {
            for (&leaf, values) in leaves.iter().zip(&mut step.leaves) {
                rows.cursors[leaf].exchange(values);
            }
            for _ in 0..step.rows {
                rows.pass_next_to(sink)?;
            }
            // The decoder may have ended already.
            let _ = to_fill.send(step);
        }
        decoder.join().unwrap_or_else(|panic| resume_unwind(panic)).map_err(damaged)
    })
}

/// Makes rows of what the cursors hold.
struct Rows<'a> {
    row: Row,
    /// The columns that are read.
    columns: Vec<(usize, &'a Node)>,
    cursors: Vec<Cursor>,
    /// The size of all rows so far. A dictionary can make a small page stand for any amount of text.
    bytes: u64,
}

impl Rows<'_> {
    fn pass_next_to(&mut self, sink: &mut Sink<'_>) -> Result<(), Halt> {
        let row = &mut self.row;
        row.place = Place::Row(sink.outline.rows + 1);
        row.numbers.clear();
        let mut bytes = 0;
        for &(column, node) in &self.columns {
            let number = node.read(&mut self.cursors, &mut row.values[column], &mut bytes);
            row.numbers.extend(number.map_err(damaged)?.map(|number| (column, number)));
        }
        self.bytes += bytes as u64;
        if bytes > MAX_ROW_BYTES {
            Err(Halt::Fault(format!("{}: {}", row.place, row_limit::too_long())))
        } else if self.bytes > MAX_BYTES {
            Err(too_large_unpacked())
        } else {
            sink.row(row)
        }
    }
}
