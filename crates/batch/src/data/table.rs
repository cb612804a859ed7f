//! CSV and TSV, as spreadsheets save them.

use std::{fs::File, io::Read};

use csv::{ReaderBuilder, StringRecord};
use serde_json::Map;

use super::{
    row::{Kind, Row, Wanted, folded, quoted_list},
    row_limit::RowLimit,
    sink::{Halt, MAX_COLUMNS, Sink},
};
use crate::lines::ReaderAt;

/// The header is looked for in this much of the file's start, and in this many rows of that.
pub(super) const HEAD_BYTES: usize = 256 << 10;
const HEAD_ROWS: usize = 30;
const SEPARATORS: [u8; 4] = *b",;\t|";
/// For a table of one column, where a comma is only text. The copy that is read has no zero byte.
const NO_SEPARATOR: u8 = 0;

fn parser<R: Read>(source: R, separator: u8) -> csv::Reader<R> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(source)
}

/// A row near the start, under one separator.
struct Candidate {
    separator: u8,
    offset: u64,
    cells: StringRecord,
}

impl Candidate {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(str::trim).filter(|name| !name.is_empty())
    }

    fn has(&self, name: &str) -> bool {
        self.names().any(|own| folded(own) == folded(name))
    }
}

/// The first row that names the wanted columns. They also show which separator the file has.
fn find_header(head: &[u8], wanted: &Wanted) -> Result<Candidate, String> {
    let mut all = Vec::new();
    for separator in SEPARATORS {
        let rows = parser(head, separator).into_records().map_while(Result::ok);
        let rows = rows.filter_map(|cells| {
            Some(Candidate { separator, offset: cells.position()?.byte(), cells })
        });
        all.extend(rows.filter(|row| row.names().next().is_some()).take(HEAD_ROWS));
    }
    let named = || wanted.required.iter().chain(&wanted.optional);
    let hits = |row: &Candidate| named().filter(|name| row.has(name)).count();
    let is_header =
        |row: &Candidate| hits(row) > 0 && wanted.required.iter().all(|name| row.has(name));
    // Prefer a row with several names, since a single word may be a title that equals a column's
    // name.
    let headers = (0..all.len()).filter(|&at| is_header(&all[at]));
    if let Some(at) = headers.min_by_key(|&at| (all[at].names().count() == 1, all[at].offset)) {
        return Ok(all.swap_remove(at));
    }
    let likeliest = all.iter().rev().max_by_key(|row| (hits(row), row.names().count()));
    let missing: Vec<_> =
        wanted.required.iter().filter(|name| !likeliest.is_some_and(|row| row.has(name))).collect();
    Err(format!(
        "there is no column {}; the header seems to be {}; {}",
        if missing.is_empty() { quoted_list(named()) } else { quoted_list(missing) },
        quoted_list(likeliest.into_iter().flat_map(Candidate::names)),
        wanted.hint
    ))
}

/// A name for each column up to the last that has one. No two are the same.
fn column_names(header: &Candidate, wanted: &Wanted) -> Result<Vec<String>, String> {
    let mut given: Vec<_> = header.cells.iter().map(str::trim).collect();
    given.truncate(given.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
    for name in wanted.required.iter().chain(&wanted.optional) {
        let alike = given.iter().filter(|own| folded(own) == folded(name));
        if alike.clone().count() > 1 && alike.filter(|own| *own == name).count() != 1 {
            return Err(format!("several columns are named `{name}`; rename all but one"));
        }
    }
    let name = |(at, name): (usize, &&str)| {
        if name.is_empty() || given[..at].contains(name) {
            format!("{name} (column {})", at + 1).trim_start().to_owned()
        } else {
            (*name).to_owned()
        }
    };
    Ok(given.iter().enumerate().map(name).collect())
}

pub(super) fn read(text: &File, wanted: &Wanted, sink: &mut Sink<'_>) -> Result<(), Halt> {
    let mut head = Vec::new();
    ReaderAt::new(text, 0).take(HEAD_BYTES as u64).read_to_end(&mut head)?;
    let header = find_header(&head, wanted).map_err(Halt::Fault)?;
    if header.names().count() > MAX_COLUMNS {
        return Err(Halt::Fault(format!("it has over {} columns", MAX_COLUMNS)));
    }
    let names = column_names(&header, wanted).map_err(Halt::Fault)?;
    let lines_above = head[..header.offset as usize].iter().filter(|&&byte| byte == b'\n').count();
    let separator = if header.cells.len() == 1 { NO_SEPARATOR } else { header.separator };
    check_rows_above(&head, &header, wanted).map_err(Halt::Fault)?;
    let kind = Kind::Table { has_semicolons: separator == b';' };

    let limit = RowLimit::default();
    let mut rows = parser(limit.guard(ReaderAt::new(text, header.offset)), separator);
    let mut row = StringRecord::new();
    let mut unused: Vec<_> = names
        .iter()
        .zip(&header.cells)
        .filter(|(_, given)| given.trim().is_empty())
        .map(|(name, _)| name)
        .collect();
    sink.outline.columns.clone_from(&names);
    while rows.read_record(&mut row)? {
        limit.end_row();
        // Count back from the row's end, since the parser places its start before any empty lines
        // above it.
        let breaks = row.as_slice().matches('\n').count();
        let line = (lines_above + rows.position().line() as usize).saturating_sub(breaks + 1);
        let place = format!("line {}", line.max(lines_above + 1));
        let plain_bytes = (row.as_slice().len() + row.len()) as u64;
        let has_quotes = row
            .position()
            .is_some_and(|start| start.byte() + plain_bytes != rows.position().byte());
        if (breaks > 0 || has_quotes)
            && let Some(line) = stray_quote(text, header.offset, &row, rows.position().byte())?
        {
            let fault = "a quote opens a cell and does not close it at its end; put the whole cell in quotes, and double those in it";
            return Err(Halt::Fault(format!("line {}: {fault}", lines_above + line)));
        }
        // Files that were joined repeat the header.
        let is_header = row.iter().map(str::trim).eq(header.cells.iter().map(str::trim));
        if is_header || row.as_slice().trim().is_empty() {
            continue;
        }
        if row.iter().skip(names.len()).any(|cell| !cell.trim().is_empty()) {
            let count = names.len();
            let sign = char::from(separator);
            let fault = format!(
                "it has more cells than the header's {count}; put quotes around a cell that has {sign:?} in it"
            );
            sink.fault(&place, &fault)?;
            continue;
        }
        let mut cells = Map::new();
        for (name, cell) in names.iter().zip(row.iter().chain(std::iter::repeat(""))) {
            unused.retain(|other| *other != name || cell.is_empty());
            if !unused.contains(&name) {
                cells.insert(name.clone(), cell.into());
            }
        }
        let row = Row { place, cells, kind: kind.clone() };
        if is_a_total(&row, wanted) {
            sink.fault(&row.place, "it seems to be a total of the rows above it; remove it")?;
        } else {
            sink.row(row)?;
        }
    }
    // A table that does not begin in the sheet's first column has empty ones in front.
    sink.outline.columns.retain(|name| !unused.contains(&name));
    Ok(())
}

/// Checks that the header is not really a data row whose cell equals a column's name. In that case
/// the lines right above it are as wide as it is.
fn check_rows_above(head: &[u8], header: &Candidate, wanted: &Wanted) -> Result<(), String> {
    let (above, rest) = head.split_at(header.offset as usize);
    let width = header.names().count();
    let is_as_wide = |line: &&[u8]| {
        let cells =
            parser(*line, header.separator).into_records().flatten().next().unwrap_or_default();
        cells.iter().filter(|cell| !cell.trim().is_empty()).count() >= width
    };
    let alike = above.split_inclusive(|&byte| byte == b'\n').rev().take_while(is_as_wide).count();
    // Any title is as wide as a table of one column.
    if rest.starts_with(b"\n") || alike < if width == 1 { 2 } else { 1 } {
        return Ok(());
    }
    Err(format!(
        "line {} has the names {}, but what is above it looks like a part of the table; if that is a title, put an empty line under it, or else {}",
        above.iter().filter(|&&byte| byte == b'\n').count() + 1,
        quoted_list(header.names()),
        wanted.hint,
    ))
}

fn is_a_total(row: &Row, wanted: &Wanted) -> bool {
    let first =
        row.cells.values().filter_map(|cell| cell.as_str()).find(|cell| !cell.trim().is_empty());
    let is_label = |cell: &str| {
        ["total", "totals", "sum", "subtotal", "grandtotal"]
            .contains(&folded(cell).trim_end_matches(':'))
    };
    first.is_some_and(is_label)
        && wanted.required.iter().any(|name| row.text(name).is_ok_and(|text| text.is_empty()))
}

/// Detects a quote that is not closed, and returns the line on which its row begins. The parser
/// accepts such a quote, and reads the following rows into the cell. It is detected because the
/// cell, quoted properly, does not occur in the file.
fn stray_quote(
    text: &File,
    base: u64,
    row: &StringRecord,
    end: u64,
) -> Result<Option<usize>, Halt> {
    let (Some(start), mut written) = (row.position(), String::new()) else { return Ok(None) };
    ReaderAt::new(text, base + start.byte())
        .take(end - start.byte())
        .read_to_string(&mut written)?;
    let is_as_written = |cell: &str| {
        written.contains(&format!("\"{}\"", cell.replace('"', "\"\"")))
            || (!cell.contains('\n') && written.contains(cell))
    };
    let is_stray = !row.iter().all(is_as_written);
    let empty_lines = written.len() - written.trim_start_matches('\n').len();
    Ok(is_stray.then_some(start.line() as usize + empty_lines))
}
