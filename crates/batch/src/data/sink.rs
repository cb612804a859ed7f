//! Takes the rows that a reader of any format finds, up to the limits.

use std::fmt;

use super::row::{Place, Row};

pub(super) const MAX_ROWS: usize = 10_000_000;
pub(super) const MAX_COLUMNS: usize = 2000;
/// Reading stops after this many bad rows.
const MAX_FAULTS: usize = 10;
/// With more bad rows than this, the file is not what it was taken for.
const MAX_SKIPPED: usize = 10_000;

/// What is known of a data set once it has been read.
#[derive(Clone, Default)]
pub struct Outline {
    /// The names of its columns, in order.
    pub columns: Vec<String>,
    /// How many rows it has, bad ones included.
    pub rows: usize,
    /// The bad rows, in order.
    pub skipped: Vec<BadRow>,
}

/// A row that cannot be used.
#[derive(Clone, Debug)]
pub struct BadRow {
    /// How many rows come before it.
    pub position: usize,
    place: Place,
    cause: String,
}

impl fmt::Display for BadRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.cause)
    }
}

/// Why reading has ended early.
#[derive(Debug)]
pub(super) enum Halt {
    TooManyBadRows,
    Fault(String),
}

impl<E: std::error::Error> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Fault(error.to_string())
    }
}

impl Halt {
    pub(super) fn too_many_rows() -> Self {
        Self::Fault(format!("it has over {MAX_ROWS} rows; split it"))
    }

    pub(super) fn too_many_columns() -> Self {
        Self::Fault(format!("it has over {MAX_COLUMNS} columns"))
    }
}

/// What is wrong with a data set, and with each of its first bad rows.
#[derive(Debug)]
pub struct DataError {
    pub(super) name: String,
    pub(super) bad_rows: Vec<BadRow>,
    pub(super) halt: Option<Halt>,
    pub(super) may_skip: bool,
}

impl std::error::Error for DataError {}

impl fmt::Display for DataError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut faults: Vec<_> =
            self.bad_rows.iter().take(MAX_FAULTS).map(BadRow::to_string).collect();
        faults.extend(self.halt.as_ref().map(|halt| match halt {
            Halt::TooManyBadRows if self.may_skip => format!("over {MAX_SKIPPED} rows are bad"),
            Halt::TooManyBadRows => "the rows after that were not checked".into(),
            Halt::Fault(fault) => fault.clone(),
        }));
        match &faults[..] {
            [only] => write!(f, "{}: {only}", self.name)?,
            _ => write!(f, "{} has faults:\n  {}", self.name, faults.join("\n  "))?,
        }
        if !self.may_skip && !matches!(self.halt, Some(Halt::Fault(_))) {
            f.write_str("\nTo run the other rows, pass --skip-bad-rows.")?;
        }
        Ok(())
    }
}

/// Takes the rows of any format, and keeps their faults.
pub(super) struct Sink<'a> {
    pub(super) take: &'a mut dyn FnMut(&mut Row) -> Result<(), String>,
    pub(super) outline: Outline,
    pub(super) may_skip: bool,
}

impl Sink<'_> {
    pub(super) fn row(&mut self, row: &mut Row) -> Result<(), Halt> {
        if row.has_new_names {
            row.look_at_names();
            self.add_columns(&row.names)?;
        }
        row.position = self.outline.rows;
        match (self.take)(row) {
            Ok(()) => self.count(),
            Err(cause) => self.bad_row(row.place.clone(), cause),
        }
    }

    pub(super) fn bad_row(&mut self, place: Place, cause: impl Into<String>) -> Result<(), Halt> {
        let skipped = &mut self.outline.skipped;
        skipped.push(BadRow { position: self.outline.rows, place, cause: cause.into() });
        let is_over =
            if self.may_skip { skipped.len() > MAX_SKIPPED } else { skipped.len() >= MAX_FAULTS };
        if is_over { Err(Halt::TooManyBadRows) } else { self.count() }
    }

    fn count(&mut self) -> Result<(), Halt> {
        self.outline.rows += 1;
        if self.outline.rows > MAX_ROWS { Err(Halt::too_many_rows()) } else { Ok(()) }
    }

    fn add_columns(&mut self, names: &[String]) -> Result<(), Halt> {
        let columns = &mut self.outline.columns;
        for (at, name) in names.iter().enumerate() {
            if columns.get(at) != Some(name) && !columns.contains(name) {
                columns.push(name.clone());
            }
            if columns.len() > MAX_COLUMNS {
                return Err(Halt::too_many_columns());
            }
        }
        Ok(())
    }
}
