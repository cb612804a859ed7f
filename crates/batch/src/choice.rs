//! Which rows a command is for. The others keep what they have.

use std::{ops::RangeInclusive, str::FromStr};

use crate::{
    Error,
    data::{Outline, Row},
    selection::{Picked, Selection},
};

/// Row numbers as a person types them, such as `3,7-9`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowNumbers(Vec<RangeInclusive<usize>>);

/// The text is not [`RowNumbers`].
#[derive(Debug, thiserror::Error)]
#[error("write row numbers from 1, and ranges of them, as in 3,7-9")]
pub struct MalformedRowNumbers;

impl FromStr for RowNumbers {
    type Err = MalformedRowNumbers;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = |part: &str| {
            let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
            let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
            (*range.start() > 0 && !range.is_empty()).then_some(range)
        };
        let parts = text.split([',', ';', '\n']).filter(|part| !part.trim().is_empty());
        let ranges: Option<Vec<_>> = parts.map(range).collect();
        ranges.filter(|ranges| !ranges.is_empty()).map(Self).ok_or(MalformedRowNumbers)
    }
}

/// The rows that a command is for.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// By their cells, and by their number.
    pub selection: Selection,
    /// Only these, which are done again even if they are up to date.
    pub rerun: Option<RowNumbers>,
}

impl Choice {
    /// Whether `--rerun` leaves the row at `position` in, which counts from 0.
    pub(crate) fn allows(&self, position: usize) -> bool {
        let is_named = |rows: &RowNumbers| rows.0.iter().any(|it| it.contains(&(position + 1)));
        self.rerun.as_ref().is_none_or(is_named)
    }

    /// `picked` is what the selection has taken of the rows that this allows.
    pub(crate) fn has(&self, row: &Row, picked: &Picked) -> bool {
        picked.has(&self.selection, row.position)
            && self.allows(row.position)
            && self.selection.admits(row)
    }

    pub(crate) fn names_rows(&self) -> bool {
        self.rerun.is_some()
    }

    pub(crate) fn check(&self, Outline { rows, skipped, .. }: &Outline) -> Result<(), Error> {
        if let Some(bad) = skipped.iter().find(|bad| self.names_rows() && self.allows(bad.position))
        {
            return Err(Error::Usage(format!("--rerun names a bad row, {bad}")));
        }
        let ends = self.rerun.iter().flat_map(|named| &named.0).map(|range| *range.end());
        match ends.max().filter(|last| last > rows) {
            Some(last) => {
                Err(Error::Usage(format!("--rerun names row {last}, and the data has only {rows}")))
            }
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_ranges_are_read() {
        assert_eq!("3, 7 - 9,".parse::<RowNumbers>().unwrap(), RowNumbers(vec![3..=3, 7..=9]));
    }

    #[test]
    fn anything_else_is_refused() {
        for typed in ["", "0", "9-7", "-3", "a", "1-"] {
            assert!(typed.parse::<RowNumbers>().is_err(), "{typed}");
        }
    }
}
