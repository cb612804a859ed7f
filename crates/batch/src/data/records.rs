//! Splits CSV into records, strictly.
//!
//! The CSV libraries take a stray quote for granted and read the following rows into its cell. Here
//! that is a fault of one record, and reading goes on with the next.

use std::{
    borrow::Cow,
    io::{self, Read},
    ops::Range,
};

use memchr::{memchr, memchr2, memchr3};

use super::{
    row_limit::{self, MAX_ROW_BYTES},
    unpack::BUFFER_BYTES,
};

/// For a table of one column, where a comma is only text. Text has no zero byte.
pub(super) const NO_SEPARATOR: u8 = 0;

/// How far past a stray quote the end of its cell is looked for.
const LOOK_AHEAD_BYTES: usize = 32 << 10;

struct Cell {
    range: Range<usize>,
    is_quoted: bool,
    has_doubled_quotes: bool,
}

/// Why a record cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    /// A quote opens a cell, and the next one is not at a cell's end, or there is none.
    Unclosed,
    /// Two quotes stand around a separator, and the first is not at the start of its cell.
    Misplaced,
    NotUtf8,
}

impl Flaw {
    pub(super) fn explain(self) -> &'static str {
        match self {
            Self::Unclosed => {
                "a quote opens a cell and does not close it at its end; put the whole cell in quotes, and double those in it"
            }
            Self::Misplaced => {
                "a quote inside a cell may be meant to open or close one; put each cell that has a quote in quotes, and double those in it"
            }
            Self::NotUtf8 => {
                "it has bytes that are not text in UTF-8, as the rest is; save it again"
            }
        }
    }
}

pub(super) struct Record<'a> {
    /// The line on which it begins.
    pub(super) line: usize,
    /// How many line breaks its cells have.
    pub(super) breaks: usize,
    /// Where it begins in the source.
    pub(super) offset: u64,
    /// As it is written. With a flaw, it has no cells.
    pub(super) text: &'a str,
    pub(super) flaw: Option<Flaw>,
    cells: &'a [Cell],
}

impl<'a> Record<'a> {
    pub(super) fn width(&self) -> usize {
        self.cells.len()
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = Cow<'a, str>> + use<'a> {
        let text = self.text;
        self.cells.iter().map(move |cell| {
            let written = &text[cell.range.clone()];
            if cell.has_doubled_quotes {
                written.replace("\"\"", "\"").into()
            } else {
                written.into()
            }
        })
    }
}

/// How far a record reaches.
enum Scan {
    /// To this index, where its line break or the source's end is.
    To(usize),
    /// The quote at this index would close a cell, but text follows it.
    Stray(usize),
    /// The bytes end inside a cell's quotes.
    Open,
}

pub(super) struct Records<R> {
    source: R,
    separator: u8,
    buffer: Vec<u8>,
    /// Where the next record begins in the buffer, and where the buffer does in the source.
    start: usize,
    base: u64,
    is_at_end: bool,
    line: usize,
    cells: Vec<Cell>,
}

impl<R: Read> Records<R> {
    /// `source` begins on this `line` of the file.
    pub(super) fn new(source: R, separator: u8, line: usize) -> Self {
        Self {
            source,
            separator,
            buffer: Vec::new(),
            start: 0,
            base: 0,
            is_at_end: false,
            line,
            cells: Vec::new(),
        }
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Record<'_>>> {
        let scan = loop {
            let rest = &self.buffer[self.start..];
            let scan = scan(rest, self.separator, &mut self.cells);
            // The byte after a carriage return tells whether it is all of the line break.
            let is_whole = match scan {
                Scan::To(end) => end + 1 < rest.len(),
                Scan::Stray(quote) => {
                    quote + line_end(&rest[quote..]) + LOOK_AHEAD_BYTES + 1 < rest.len()
                }
                Scan::Open => false,
            };
            match (is_whole || self.is_at_end, rest.len()) {
                (true, 0) => return Ok(None),
                (true, _) => break scan,
                (false, _) => self.fill()?,
            }
        };
        let offset = self.base + self.start as u64;
        let rest = &self.buffer[self.start..];
        let (end, mut flaw) = match scan {
            Scan::To(end) => (end, None),
            Scan::Stray(quote) => {
                (end_of_spoilt(rest, quote, self.separator), Some(Flaw::Unclosed))
            }
            Scan::Open => (line_end(rest), Some(Flaw::Unclosed)),
        };
        let bytes = &rest[..end];
        let mut breaks = 0;
        if memchr(b'"', bytes).is_some() {
            breaks = line_breaks(bytes);
            flaw =
                flaw.or_else(|| has_misplaced_quote(bytes, &self.cells).then_some(Flaw::Misplaced));
        }
        let text = str::from_utf8(bytes).unwrap_or_else(|_| {
            flaw = Some(Flaw::NotUtf8);
            ""
        });
        let line = self.line;
        self.line += breaks + 1;
        self.start += rest.len().min(end + if rest[end..].starts_with(b"\r\n") { 2 } else { 1 });
        let cells = if flaw.is_some() { &[][..] } else { &self.cells };
        Ok(Some(Record { line, breaks, offset, text, flaw, cells }))
    }

    fn fill(&mut self) -> io::Result<()> {
        self.buffer.drain(..self.start);
        self.base += self.start as u64;
        self.start = 0;
        let held = self.buffer.len();
        if held > MAX_ROW_BYTES {
            return Err(io::Error::other(format!("line {}: {}", self.line, row_limit::too_long())));
        }
        // Doubling keeps the scans of a long record few.
        let more = held.clamp(BUFFER_BYTES, MAX_ROW_BYTES / 8);
        self.buffer.reserve(more);
        self.is_at_end =
            self.source.by_ref().take(more as u64).read_to_end(&mut self.buffer)? < more;
        match memchr(0, &self.buffer[held..]) {
            None => Ok(()),
            Some(at) => Err(io::Error::other(format!(
                "line {}: it has a zero byte, so it is not text; save the file again",
                self.line + line_breaks(&self.buffer[..held + at])
            ))),
        }
    }
}

/// Finds the cells of the record at the start of `bytes`.
fn scan(bytes: &[u8], separator: u8, cells: &mut Vec<Cell>) -> Scan {
    let after_spaces =
        |at: usize| at + bytes[at..].iter().take_while(|&&byte| byte == b' ').count();
    cells.clear();
    let mut at = 0;
    loop {
        let first = after_spaces(at);
        if bytes.get(first) == Some(&b'"') {
            let (mut end, mut has_doubled_quotes) = (first + 1, false);
            loop {
                let Some(quote) = memchr(b'"', &bytes[end..]) else { return Scan::Open };
                end += quote;
                if bytes.get(end + 1) != Some(&b'"') {
                    break;
                }
                has_doubled_quotes = true;
                end += 2;
            }
            cells.push(Cell { range: first + 1..end, is_quoted: true, has_doubled_quotes });
            at = after_spaces(end + 1);
        } else {
            let rest = &bytes[at..];
            let end = at + memchr3(separator, b'\n', b'\r', rest).unwrap_or(rest.len());
            cells.push(Cell { range: at..end, is_quoted: false, has_doubled_quotes: false });
            at = end;
        }
        match bytes.get(at) {
            Some(&byte) if byte == separator => at += 1,
            Some(b'\n' | b'\r') | None => return Scan::To(at),
            Some(_) => return Scan::Stray(bytes[..at].trim_ascii_end().len() - 1),
        }
    }
}

/// Where the record ends that has a stray `quote`. If that opens a cell of its own, the first quote was
/// never closed, and the following lines are rows. Otherwise the writer did not double the quotes in a
/// cell, and all its lines belong to the record, up to the one after which every quote has a partner.
fn end_of_spoilt(bytes: &[u8], quote: usize, separator: u8) -> usize {
    let before = bytes[..quote].iter().rfind(|&&byte| byte != b' ');
    if before.is_some_and(|byte| [separator, b'\n', b'\r'].contains(byte)) {
        return line_end(bytes);
    }
    let least = quote + line_end(&bytes[quote..]);
    let is_odd = |part: &[u8]| memchr::memchr_iter(b'"', part).count() % 2 == 1;
    let (mut end, mut is_open) = (least, is_odd(&bytes[..least]));
    while is_open && end < bytes.len() {
        let next = end + 1 + line_end(&bytes[end + 1..]);
        if next > least + LOOK_AHEAD_BYTES {
            break;
        }
        is_open ^= is_odd(&bytes[end..next]);
        end = next;
    }
    if is_open { least } else { end }
}

/// A quote in a cell that has none around it is text, as in `5" pipe`, unless it looks like half of a
/// pair around several cells.
fn has_misplaced_quote(bytes: &[u8], cells: &[Cell]) -> bool {
    let mut is_open = false;
    for cell in cells.iter().filter(|cell| !cell.is_quoted) {
        let text = &bytes[cell.range.clone()];
        if memchr::memchr_iter(b'"', text).count() % 2 == 1 {
            if is_open && text.trim_ascii_end().ends_with(b"\"") {
                return true;
            }
            // Inches follow a digit, and come before a space or the cell's end.
            is_open |= text.windows(2).any(|pair| pair[0] == b'"' && pair[1] != b' ');
        }
    }
    false
}

fn line_end(bytes: &[u8]) -> usize {
    memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len())
}

fn line_breaks(bytes: &[u8]) -> usize {
    let all = memchr::memchr2_iter(b'\n', b'\r', bytes);
    all.filter(|&at| !bytes[at..].starts_with(b"\r\n")).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each record's line, and its cells or its flaw.
    fn read(text: &[u8]) -> Vec<(usize, Result<Vec<String>, Flaw>)> {
        let mut records = Records::new(text, b',', 1);
        let mut all = Vec::new();
        while let Some(record) = records.next().unwrap() {
            let cells = record.cells().map(String::from).collect();
            all.push((record.line, record.flaw.map_or(Ok(cells), Err)));
        }
        all
    }

    fn good(line: usize, cells: &[&str]) -> (usize, Result<Vec<String>, Flaw>) {
        (line, Ok(cells.iter().map(|&cell| cell.into()).collect()))
    }

    #[test]
    fn every_line_break_ends_a_record_and_stays_in_a_cell() {
        let expected = [good(1, &["a\r\nb", ""]), good(3, &["c"]), good(4, &["d\""])];
        assert_eq!(read(b"\"a\r\nb\",\r\nc\r \"d\"\"\" "), expected);
    }

    #[test]
    fn a_stray_quote_spoils_only_its_own_line() {
        let expected = [(1, Err(Flaw::Unclosed)), good(2, &["b", "c"]), good(3, &["d", "e"])];
        assert_eq!(read(b"1,\"a\nb,c\nd,\"e\"\n"), expected);
        assert_eq!(read(b"\"a\nb"), [(1, Err(Flaw::Unclosed)), good(2, &["b"])]);
    }

    #[test]
    fn the_rest_of_a_spoilt_cell_is_no_row() {
        let text = b"1,\"Dear team\nThanks, Bob\nthe \"big\" one\nYours, Ann\nbye\"\n2,ok";
        assert_eq!(read(text), [(1, Err(Flaw::Unclosed)), good(6, &["2", "ok"])]);
        assert_eq!(
            read(b"1,\"Big\" deal\n2,ok"),
            [(1, Err(Flaw::Unclosed)), good(2, &["2", "ok"])]
        );
    }

    #[test]
    fn inches_are_text_but_a_pair_around_a_separator_is_not() {
        assert_eq!(read(b"5\" pipe,6\""), [good(1, &["5\" pipe", "6\""])]);
        assert_eq!(read(b"$4\"Pillow, red\""), [(1, Err(Flaw::Misplaced))]);
    }

    #[test]
    fn a_byte_of_another_encoding_is_a_flaw() {
        assert_eq!(read(b"caf\xe9\nb"), [(1, Err(Flaw::NotUtf8)), good(2, &["b"])]);
    }

    #[test]
    fn whatever_a_library_writes_comes_back_across_buffers() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut cell = || -> String {
            let length = random.usize(..12);
            (0..length)
                .map(|_| random.choice(['a', 'é', ',', '"', '\n', '\r', ' ']).unwrap())
                .collect()
        };
        let rows: Vec<_> = (0..40_000).map(|_| vec![cell(), cell(), cell()]).collect();
        let mut writer =
            csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
        for row in &rows {
            writer.write_record(row).unwrap();
        }
        let text = writer.into_inner().unwrap();
        assert!(text.len() > 3 * BUFFER_BYTES);
        assert!(read(&text).into_iter().map(|(_, cells)| cells.unwrap()).eq(rows));
    }
}
