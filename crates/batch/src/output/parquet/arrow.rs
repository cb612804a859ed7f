//! Adds columns to the schema that Arrow keeps in a Parquet file. Only that schema has the types that
//! Parquet lacks, such as categories, durations and time zones, and it counts only if it has every column.
//!
//! It is a flatbuffer, as Arrow's `Message.fbs` and `Schema.fbs` define it. The old one is taken over
//! whole, and a new list of fields points into it. So no type need be understood, and none of Arrow's
//! large crates is needed.

use base64::{Engine, engine::general_purpose::STANDARD};
use flatbuffers::{FlatBufferBuilder, TableFinishedWIPOffset, WIPOffset};

use super::column::ColumnType;

/// Its key among the notes of a file.
pub(super) const KEY: &str = "ARROW:schema";
/// What a message begins with, before its length. Early versions of Arrow wrote only the length.
const CONTINUATION: [u8; 4] = [0xff; 4];
const VERSION_5: i16 = 4;
const IS_SCHEMA: u8 = 1;

type Table = WIPOffset<TableFinishedWIPOffset>;

/// Where the entry for a table's field of this number is.
const fn slot(number: u16) -> u16 {
    4 + 2 * number
}

/// Reads a flatbuffer. Every place is an index into it.
struct Old<'a>(&'a [u8]);

impl Old<'_> {
    fn bytes<const N: usize>(&self, at: usize) -> Option<[u8; N]> {
        self.0.get(at..)?.first_chunk().copied()
    }

    fn number(&self, at: usize) -> Option<usize> {
        self.bytes(at).map(|bytes| u32::from_le_bytes(bytes) as usize)
    }

    fn follow(&self, at: usize) -> Option<usize> {
        at.checked_add(self.number(at)?).filter(|&target| target < self.0.len())
    }

    /// What a field of the table at `table` points to.
    fn child(&self, table: usize, slot: u16) -> Option<usize> {
        let short = |at: usize| self.bytes(at).map(u16::from_le_bytes);
        let slots = table.checked_add_signed(-(i32::from_le_bytes(self.bytes(table)?) as isize))?;
        let offset =
            short(slots + usize::from(slot)).filter(|&it| it > 0 && Some(slot) < short(slots))?;
        self.follow(table + usize::from(offset))
    }
}

/// The schema `note` with these columns at its end. `None` if it cannot be read.
pub(super) fn extended(note: &str, columns: &[(String, ColumnType)]) -> Option<String> {
    let message = STANDARD.decode(note).ok()?;
    let old = Old(message.strip_prefix(&CONTINUATION).unwrap_or(&message).get(4..)?);
    let schema = old.child(old.follow(0)?, slot(2))?;
    let list = old.child(schema, slot(1))?;

    // A builder works from the end, and a vector of words keeps the old parts aligned.
    let mut builder = FlatBufferBuilder::new();
    let word =
        |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| (word << 8) | u64::from(byte));
    let words: Vec<_> = old.0.chunks(8).map(word).collect();
    let start = builder.create_vector(&words).value() - 4;
    let taken_over = |at: usize| Table::new(start - at as u32);
    let fields = (1..=old.number(list)?).map(|at| old.follow(list + 4 * at).map(taken_over));
    let mut fields = fields.collect::<Option<Vec<_>>>()?;
    fields.extend(columns.iter().map(|(name, column)| field(&mut builder, name, *column)));
    let fields = builder.create_vector(&fields);

    let table = builder.start_table();
    builder.push_slot_always(slot(1), fields);
    if let Some(notes) = old.child(schema, slot(2)) {
        builder.push_slot_always(slot(2), taken_over(notes));
    }
    let schema = builder.end_table(table);
    let table = builder.start_table();
    builder.push_slot_always(slot(0), VERSION_5);
    builder.push_slot_always(slot(1), IS_SCHEMA);
    builder.push_slot_always(slot(2), schema);
    let message = builder.end_table(table);
    builder.finish_minimal(message);
    let bytes = builder.finished_data();
    Some(STANDARD.encode([&CONTINUATION, &(bytes.len() as u32).to_le_bytes(), bytes].concat()))
}

/// A column that a batch adds is from JSON, so it is never a time.
fn field(builder: &mut FlatBufferBuilder<'_>, name: &str, column: ColumnType) -> Table {
    const INT: u8 = 2;
    const FLOATING_POINT: u8 = 3;
    const UTF8: u8 = 5;
    const BOOL: u8 = 6;
    const DOUBLE: i16 = 2;
    let name = builder.create_string(name);
    let children = builder.create_vector::<Table>(&[]);
    let table = builder.start_table();
    let kind = match column {
        ColumnType::Bool => BOOL,
        ColumnType::Integer | ColumnType::LongInteger => {
            builder.push_slot_always(slot(0), 64_i32);
            builder.push_slot_always(slot(1), true);
            INT
        }
        ColumnType::Float => {
            builder.push_slot_always(slot(0), DOUBLE);
            FLOATING_POINT
        }
        _ => UTF8,
    };
    let details = builder.end_table(table);
    let table = builder.start_table();
    builder.push_slot_always(slot(0), name);
    builder.push_slot_always(slot(1), true);
    builder.push_slot_always(slot(2), kind);
    builder.push_slot_always(slot(3), details);
    builder.push_slot_always(slot(5), children);
    builder.end_table(table)
}
