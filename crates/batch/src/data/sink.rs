//! Takes the rows that a reader of any format finds, up to the limits.

use super::row::{Outline, Row};

const MAX_ROWS: usize = 10_000_000;

pub(super) const MAX_COLUMNS: usize = 2000;

/// Reading stops after this many faulty rows.
const MAX_FAULTS: usize = 10;

/// Takes the rows of any format, and keeps their faults.
pub(super) struct Sink<'a> {
    pub(super) take: &'a mut dyn FnMut(Row) -> Result<(), String>,
    pub(super) outline: Outline,
    pub(super) faults: Vec<String>,
}

/// Why reading has ended early.
pub(super) enum Halt {
    TooManyFaults,
    Fault(String),
}

impl<E: std::error::Error> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Fault(error.to_string())
    }
}

impl Sink<'_> {
    pub(super) fn row(&mut self, row: Row) -> Result<(), Halt> {
        let columns = &mut self.outline.columns;
        for (at, name) in row.cells.keys().enumerate() {
            if columns.get(at) != Some(name) && !columns.contains(name) {
                columns.push(name.clone());
            }
            if columns.len() > MAX_COLUMNS {
                return Err(Halt::Fault(format!("it has over {MAX_COLUMNS} columns")));
            }
        }
        self.outline.rows += 1;
        if self.outline.rows > MAX_ROWS {
            return Err(Halt::Fault(format!("it has over {MAX_ROWS} rows; split it")));
        }
        let place = row.place.clone();
        (self.take)(row).or_else(|fault| self.fault(&place, &fault))
    }

    pub(super) fn fault(&mut self, place: &str, fault: &str) -> Result<(), Halt> {
        self.faults.push(format!("{place}: {fault}"));
        if self.faults.len() < MAX_FAULTS { Ok(()) } else { Err(Halt::TooManyFaults) }
    }
}
