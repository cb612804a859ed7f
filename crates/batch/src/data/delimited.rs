//! CSV and TSV, as spreadsheets save them. A row that does not fit its header is never mended.

use std::{cmp::Reverse, fs::File};

use super::{
    formula::unmarked,
    header::{self, Candidate, HEAD_ROWS},
    names::{Wanted, status_column},
    records::{Flaw, NO_SEPARATOR, Record, Records},
    row::Place,
    sink::{Halt, Sink},
    spelling::Spelling,
    table::Table,
};
use crate::lines::ReaderAt;

const SEPARATORS: [u8; 4] = *b",;\t|";

pub(super) struct Delimited {
    file: File,
    start: Start,
    header: Vec<String>,
    separator: u8,
    /// Whether it may be a TSV file in which quotes are only text.
    may_be_unquoted: bool,
}

/// Where a record begins, and whether it can be read.
#[derive(Clone, Copy)]
struct Start {
    offset: u64,
    line: usize,
    flaw: Option<Flaw>,
}

/// The first rows of a file, if it had this separator.
struct Head {
    separator: u8,
    rows: Vec<Candidate>,
    starts: Vec<Start>,
}

impl Head {
    fn under(separator: u8, bytes: &[u8]) -> Self {
        let mut head = Self { separator, rows: Vec::new(), starts: Vec::new() };
        let mut records = Records::new(bytes, separator, 1);
        let mut follows_gap = false;
        while head.rows.len() < HEAD_ROWS
            && let Ok(Some(record)) = records.next()
        {
            // A header with a stray quote must be found all the same, so that the quote is named.
            let loosely = record.text.split(char::from(separator));
            let cells: Vec<String> = match record.flaw {
                None => record.cells().map(|cell| cell.trim().into()).collect(),
                Some(_) => loosely.map(|cell| cell.trim().trim_matches('"').into()).collect(),
            };
            let is_empty = cells.iter().all(String::is_empty);
            if !is_empty {
                let Record { offset, line, flaw, .. } = record;
                head.rows.push(Candidate { place: Place::Line(line), cells, follows_gap });
                head.starts.push(Start { offset, line, flaw });
            }
            follows_gap = is_empty;
        }
        head
    }

    /// The separator that gives the widest header goes first, and of two such the one with the
    /// earlier header.
    fn rank(&self, wanted: &Wanted) -> Option<impl Ord + use<>> {
        let naming =
            self.rows.iter().zip(&self.starts).filter(|(row, _)| row.may_be_header(wanted));
        let rank = |(row, start): (&Candidate, &Start)| {
            let is_wide = row.name_count() > 1;
            (is_wide, Reverse(start.offset), start.flaw.is_none(), row.cells.len())
        };
        naming.map(rank).max()
    }
}

impl Delimited {
    /// The wanted columns show which row is the header, and which separator the file has. `head` is
    /// the start of `file`.
    pub(super) fn open(
        file: File,
        head: &[u8],
        is_tsv: bool,
        wanted: &Wanted,
    ) -> Result<Self, Halt> {
        let heads = SEPARATORS.map(|separator| Head::under(separator, head));
        let best = heads.iter().rev().max_by_key(|head| head.rank(wanted)).unwrap_or(&heads[0]);
        let Some(at) = header::find(&best.rows, wanted).map_err(Halt::Fault)? else {
            let rows = heads.iter().flat_map(|head| &head.rows);
            return Err(Halt::Fault(header::not_found(rows, wanted)));
        };
        let (header, start) = (best.rows[at].cells.clone(), best.starts[at]);
        if let Some(flaw) = start.flaw {
            return Err(Halt::Fault(format!("line {}: {}", start.line, flaw.explain())));
        }
        let separator = if header.len() == 1 { NO_SEPARATOR } else { best.separator };
        let may_be_unquoted = separator == b'\t' || (is_tsv && separator == NO_SEPARATOR);
        Ok(Self { file, start, header, separator, may_be_unquoted })
    }

    pub(super) fn read(&self, wanted: &Wanted, sink: &mut Sink<'_>) -> Result<(), Halt> {
        let named = self.header.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1);
        let is_batchs_output = status_column(&self.header).is_some();
        let unmark = |cell| if is_batchs_output { unmarked(cell) } else { cell };
        let names: Vec<_> = self.header[..named].iter().map(|name| unmark(name).into()).collect();
        let is_usual = matches!(self.separator, b',' | NO_SEPARATOR);
        let spelling = if is_usual { Spelling::Usual } else { Spelling::Unsure };
        let mut table = Table::new(&names, spelling, wanted)?;
        let source = ReaderAt::new(&self.file, self.start.offset);
        let mut records = Records::new(source, self.separator, self.start.line);
        records.next()?;
        let mut width = None;
        while let Some(record) = records.next()? {
            let place = Place::Line(record.line);
            if let Some(flaw) = record.flaw {
                let last = record.line + record.breaks;
                let extent =
                    if last > record.line { format!("up to line {last}, ") } else { String::new() };
                sink.bad_row(place, extent + flaw.explain())?;
                continue;
            }
            if record.cells().all(|cell| cell.trim_start().is_empty()) {
                continue;
            }
            // Separators at the header's end may or may not be at the rows' ends too.
            let may_fit = (named..=self.header.len()).contains(&record.width());
            width = width.or(may_fit.then_some(record.width()));
            if let Some(cause) = self.misfit(&record, named, width.unwrap_or(self.header.len())) {
                sink.bad_row(place, cause)?;
                continue;
            }
            for (column, cell) in record.cells().take(named).enumerate() {
                table.row.set_text(column, if is_batchs_output { unmarked(&cell) } else { &cell });
            }
            table.row.place = place;
            table.end_row(sink)?;
        }
        table.end(sink);
        Ok(())
    }

    /// Why `record` is no row of a table that has `width` cells in each, of which the first `named`
    /// may be filled.
    fn misfit(&self, record: &Record<'_>, named: usize, width: usize) -> Option<String> {
        let (count, sign) = (record.width(), char::from(self.separator));
        let is_overfilled =
            count > named && record.cells().skip(named).any(|cell| !cell.trim().is_empty());
        let is_also_rows = self.may_be_unquoted && record.breaks > 0 && {
            let mut lines = record.text.split(['\n', '\r']).filter(|line| !line.is_empty());
            lines.all(|line| line.matches('\t').count() + 1 == width)
        };
        if count == width && !is_overfilled && !is_also_rows {
            return None;
        }
        let last = record.line + record.breaks;
        let quote = format!("a quote on it is closed only on line {last}");
        let cause = if is_also_rows {
            return Some(format!(
                "{quote}, so those lines may be one row or several; save the file as CSV or .xlsx, or remove the quotes"
            ));
        } else if count < width {
            format!(
                "it has fewer cells than the header's {width}; look for a missing {sign:?}, which an empty cell at the end needs too"
            )
        } else if is_overfilled {
            format!(
                "it has more cells than the header's {named}; put quotes around a cell that has {sign:?} in it"
            )
        } else {
            format!(
                "it has more cells than the header's {width}; put quotes around a cell that has {sign:?} in it, or if every row ends with {sign:?}, end the header so too"
            )
        };
        Some(if record.breaks > 0 { format!("{quote}, and {cause}") } else { cause })
    }
}
