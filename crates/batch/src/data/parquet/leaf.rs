//! Values of one of a Parquet file's innermost columns, as they are stored.

use parquet::{
    column::{reader::ColumnReader, writer::ColumnWriter},
    data_type::{ByteArray, FixedLenByteArray, Int96},
    errors::{ParquetError, Result},
};

/// Only the list for the column's own type is filled.
#[derive(Default)]
pub(crate) struct Leaf {
    /// For each entry, how many of the optional or repeated fields that lead to it are present.
    pub(crate) definitions: Vec<i16>,
    /// For each entry, how deep the list is that it continues.
    pub(super) repetitions: Vec<i16>,
    pub(crate) bools: Vec<bool>,
    pub(crate) int32s: Vec<i32>,
    pub(crate) int64s: Vec<i64>,
    pub(super) int96s: Vec<Int96>,
    pub(super) floats: Vec<f32>,
    pub(crate) doubles: Vec<f64>,
    pub(crate) byte_arrays: Vec<ByteArray>,
    pub(super) fixed_arrays: Vec<FixedLenByteArray>,
}

fn all_of(wanted: usize, found: usize) -> Result<()> {
    if found == wanted { Ok(()) } else { Err(ParquetError::EOF("a column lacks rows".into())) }
}

impl Leaf {
    pub(crate) fn clear(&mut self) {
        self.definitions.clear();
        self.repetitions.clear();
        self.bools.clear();
        self.int32s.clear();
        self.int64s.clear();
        self.int96s.clear();
        self.floats.clear();
        self.doubles.clear();
        self.byte_arrays.clear();
        self.fixed_arrays.clear();
    }

    /// Replaces what it has with the next `rows` of `source`.
    pub(crate) fn read(&mut self, source: &mut ColumnReader, rows: usize) -> Result<()> {
        use ColumnReader as R;
        self.clear();
        let (def, rep) = (Some(&mut self.definitions), Some(&mut self.repetitions));
        let (found, ..) = match source {
            R::BoolColumnReader(it) => it.read_records(rows, def, rep, &mut self.bools),
            R::Int32ColumnReader(it) => it.read_records(rows, def, rep, &mut self.int32s),
            R::Int64ColumnReader(it) => it.read_records(rows, def, rep, &mut self.int64s),
            R::Int96ColumnReader(it) => it.read_records(rows, def, rep, &mut self.int96s),
            R::FloatColumnReader(it) => it.read_records(rows, def, rep, &mut self.floats),
            R::DoubleColumnReader(it) => it.read_records(rows, def, rep, &mut self.doubles),
            R::ByteArrayColumnReader(it) => it.read_records(rows, def, rep, &mut self.byte_arrays),
            R::FixedLenByteArrayColumnReader(it) => {
                it.read_records(rows, def, rep, &mut self.fixed_arrays)
            }
        }?;
        all_of(rows, found)
    }

    /// Copies its text out of the pages that it was read from. A writer holds on to the values that it
    /// is given, and so would keep a whole page in memory for the sake of one of them.
    pub(crate) fn detach(&mut self) {
        for array in
            self.byte_arrays.iter_mut().chain(self.fixed_arrays.iter_mut().map(|it| &mut **it))
        {
            *array = array.data().to_vec().into();
        }
    }

    pub(crate) fn write(&self, target: &mut ColumnWriter<'_>) -> Result<()> {
        use ColumnWriter as W;
        let [def, rep] = [&self.definitions, &self.repetitions]
            .map(|levels| Some(levels.as_slice()).filter(|levels| !levels.is_empty()));
        match target {
            W::BoolColumnWriter(it) => it.write_batch(&self.bools, def, rep),
            W::Int32ColumnWriter(it) => it.write_batch(&self.int32s, def, rep),
            W::Int64ColumnWriter(it) => it.write_batch(&self.int64s, def, rep),
            W::Int96ColumnWriter(it) => it.write_batch(&self.int96s, def, rep),
            W::FloatColumnWriter(it) => it.write_batch(&self.floats, def, rep),
            W::DoubleColumnWriter(it) => it.write_batch(&self.doubles, def, rep),
            W::ByteArrayColumnWriter(it) => it.write_batch(&self.byte_arrays, def, rep),
            W::FixedLenByteArrayColumnWriter(it) => it.write_batch(&self.fixed_arrays, def, rep),
        }
        .map(drop)
    }
}

pub(crate) fn skip_records(source: &mut ColumnReader, rows: usize) -> Result<()> {
    use ColumnReader as R;
    let found = match source {
        R::BoolColumnReader(it) => it.skip_records(rows),
        R::Int32ColumnReader(it) => it.skip_records(rows),
        R::Int64ColumnReader(it) => it.skip_records(rows),
        R::Int96ColumnReader(it) => it.skip_records(rows),
        R::FloatColumnReader(it) => it.skip_records(rows),
        R::DoubleColumnReader(it) => it.skip_records(rows),
        R::ByteArrayColumnReader(it) => it.skip_records(rows),
        R::FixedLenByteArrayColumnReader(it) => it.skip_records(rows),
    }?;
    all_of(rows, found)
}
