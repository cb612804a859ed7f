//! Unpacks the pages of a file on a thread of its own, a step ahead of the rows that are made of them.

use std::{
    fs::File,
    sync::mpsc::{Receiver, SyncSender},
};

use parquet::{
    errors::Result,
    file::reader::{FileReader, SerializedFileReader},
};

use super::{contain::contained, leaf::Leaf};

/// About how much is decoded at a time.
const STEP_BYTES: i64 = 2 << 20;
const MAX_STEP_ROWS: i64 = 8192;

/// Some rows, as the values of each leaf that is read.
#[derive(Default)]
pub(super) struct Step {
    pub(super) rows: usize,
    pub(super) leaves: Vec<Leaf>,
}

/// Fills each step that it is given with the next rows of these `leaves`, and sends it back. It ends with
/// the file, or when nobody wants more.
pub(super) fn decode(
    file: &SerializedFileReader<File>,
    leaves: &[usize],
    empty: &Receiver<Step>,
    filled: &SyncSender<Step>,
) -> Result<()> {
    contained(|| {
        for index in 0..file.num_row_groups() {
            let group = file.get_row_group(index)?;
            let sources = leaves.iter().map(|&leaf| group.get_column_reader(leaf));
            let mut sources = sources.collect::<Result<Vec<_>>>()?;
            let mut left = group.metadata().num_rows();
            let row_bytes = group.metadata().total_byte_size() / left.max(1);
            while left > 0 {
                let Ok(mut step) = empty.recv() else { return Ok(()) };
                step.rows =
                    (STEP_BYTES / row_bytes.max(1)).clamp(1, MAX_STEP_ROWS).min(left) as usize;
                left -= step.rows as i64;
                step.leaves.resize_with(leaves.len(), Leaf::default);
                for (leaf, source) in step.leaves.iter_mut().zip(&mut sources) {
                    leaf.read(source, step.rows)?;
                }
                if filled.send(step).is_err() {
                    return Ok(());
                }
            }
        }
        Ok(())
    })
}
