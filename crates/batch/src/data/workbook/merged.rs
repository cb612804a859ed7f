//! Cells that are merged over several rows. A workbook stores the value in the first row alone, but a
//! person reads it in each.

use std::collections::HashMap;

use calamine::Dimensions;
use serde_json::Value;

use crate::data::row::{Row, SheetNumber};

pub(super) struct Merged {
    /// For the row and the column at which each begins, its last row.
    last_rows: HashMap<(u32, u32), u32>,
    reaching: Vec<Reaching>,
}

/// A cell of an earlier row.
struct Reaching {
    column: usize,
    last_row: u32,
    value: Value,
    number: Option<SheetNumber>,
}

impl Merged {
    pub(super) fn new(ranges: &[Dimensions]) -> Self {
        let tall = ranges.iter().filter(|range| range.end.0 > range.start.0);
        Self {
            last_rows: tall.map(|range| (range.start, range.end.0)).collect(),
            reaching: Vec::new(),
        }
    }

    pub(super) fn note(&mut self, at: (u32, u32), value: &Value, number: Option<&SheetNumber>) {
        if let Some(&last_row) = self.last_rows.get(&at) {
            let (value, number) = (value.clone(), number.cloned());
            self.reaching.push(Reaching { column: at.1 as usize, last_row, value, number });
        }
    }

    /// Gives `row`, which has this `number`, the cells that reach into it. A row with none of its own
    /// is only the lower part of a tall one.
    pub(super) fn fill(&mut self, row: &mut Row, number: u32) {
        self.reaching.retain(|cell| cell.last_row >= number);
        if row.values.iter().all(Value::is_null) {
            return;
        }
        for Reaching { column, value, number, .. } in &self.reaching {
            if row.values[*column].is_null() {
                row.values[*column] = value.clone();
                row.numbers.extend(number.clone().map(|number| (*column, number)));
            }
        }
    }
}
