//! A sheet of an `.xlsx` workbook.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, BufReader, Read},
};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use serde_json::Value;

use super::{
    header::{self, Candidate, HEAD_ROWS},
    names::{Wanted, is_same_name, quoted_list},
    row::{Meaning, Place, SheetNumber, to_text},
    sink::{Halt, MAX_COLUMNS, Sink},
    spelling::Spelling,
    table::Table,
    unpack::{MAX_BYTES, too_large_unpacked},
};

/// The library holds all parts but the sheets in memory. The largest has the text of the cells.
const MAX_HELD_BYTES: u64 = 512 << 20;
/// Up to here a float holds every whole number.
const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;
/// The days by which the dates of an old Mac's workbook differ from all others.
const MAC_OFFSET_DAYS: f64 = 1462.0;

type Book = Xlsx<BufReader<File>>;

pub(super) struct Sheet {
    book: Book,
    name: String,
    header: Vec<String>,
    /// From 0, as the library counts rows.
    header_row: u32,
    /// The first column of each row in which a formula has no value.
    uncomputed: BTreeSet<(u32, u32)>,
}

fn damaged(error: impl std::fmt::Display) -> Halt {
    Halt::Fault(format!(
        "it is no .xlsx workbook, or a damaged one ({error}); save it as .xlsx again"
    ))
}

/// Refuses an archive that unpacks to too much. What it says of its sizes allows a quick no, but only
/// unpacking shows that they are true.
fn check_sizes(file: &File) -> Result<(), Halt> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let (mut all, mut held) = (0_u64, 0_u64);
    for index in 0..archive.len() {
        let part = archive.by_index_raw(index).map_err(damaged)?;
        let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
        let is_held = !name.contains("worksheets/") && !name.contains("media/");
        all = all.saturating_add(part.size());
        held = held.saturating_add(if is_held { part.size() } else { 0 });
    }
    if all > MAX_BYTES {
        return Err(too_large_unpacked());
    }
    if held > MAX_HELD_BYTES {
        return Err(Halt::Fault(format!(
            "unpacked, its text is over the limit of {} MiB; save it as CSV or Parquet",
            MAX_HELD_BYTES >> 20
        )));
    }
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let stated = part.size();
        if io::copy(&mut part.take(stated + 1), &mut io::sink()).map_err(damaged)? > stated {
            return Err(damaged("a part is larger than it says"));
        }
    }
    Ok(())
}

/// The first rows of a sheet that are not empty, with their numbers from 0.
fn head_of(book: &mut Book, name: &str) -> Result<(Vec<Candidate>, Vec<u32>), XlsxError> {
    let mut cells = book.worksheet_cells_reader(name)?;
    let (mut rows, mut numbers) = (Vec::<Candidate>::new(), Vec::new());
    while let Some(cell) = cells.next_cell()? {
        let (row, column) = cell.get_position();
        let text = to_text(&convert(cell.get_value(), "General", false).0).trim().to_owned();
        if text.is_empty() || column as usize > MAX_COLUMNS {
            continue;
        }
        if numbers.last() != Some(&row) {
            if rows.len() == HEAD_ROWS {
                break;
            }
            let follows_gap = numbers.last().is_some_and(|&last| row > last + 1);
            rows.push(Candidate {
                place: Place::Row(row as usize + 1),
                cells: Vec::new(),
                follows_gap,
            });
            numbers.push(row);
        }
        if let Some(Candidate { cells, .. }) = rows.last_mut() {
            cells.resize(cells.len().max(column as usize + 1), String::new());
            cells[column as usize] = text;
        }
    }
    // In a sheet, every row is as wide as the others.
    let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    for row in &mut rows {
        row.cells.resize(width, String::new());
    }
    Ok((rows, numbers))
}

/// The sheet that the user has named, or else the only one that has the wanted columns.
fn choose(book: &mut Book, named: Option<&str>, wanted: &Wanted) -> Result<String, Halt> {
    let sheets = book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let all: Vec<_> = sheets.clone().map(|sheet| sheet.name.clone()).collect();
    if let Some(named) = named {
        let exact = all.iter().find(|name| *name == named);
        let found = exact.or_else(|| all.iter().find(|name| is_same_name(name, named)));
        return found.cloned().ok_or_else(|| {
            Halt::Fault(format!("it has no sheet `{named}`, only {}", quoted_list(&all)))
        });
    }
    let visible = sheets.filter(|sheet| sheet.visible == SheetVisible::Visible);
    let (mut filled, mut suitable) = (Vec::new(), Vec::new());
    for name in visible.map(|sheet| sheet.name.clone()).collect::<Vec<_>>() {
        let (rows, _) = head_of(book, &name).map_err(damaged)?;
        if rows.iter().any(|row| row.may_be_header(wanted)) {
            suitable.push(name.clone());
        }
        filled.extend((!rows.is_empty()).then_some(name));
    }
    match (&suitable[..], &filled[..]) {
        ([only], _) | ([], [only]) => Ok(only.clone()),
        ([], []) => Err(Halt::Fault("it has no rows".into())),
        ([], _) => Err(Halt::Fault(format!(
            "none of its sheets {} has the columns {}; name the sheet with --sheet, and {}",
            quoted_list(&filled),
            quoted_list(&wanted.required),
            wanted.hint
        ))),
        _ => Err(Halt::Fault(format!(
            "its sheets {} all have the columns that are needed; choose one with --sheet",
            quoted_list(&suitable)
        ))),
    }
}

impl Sheet {
    pub(super) fn open(file: File, named: Option<&str>, wanted: &Wanted) -> Result<Self, Halt> {
        check_sizes(&file)?;
        let mut book = Xlsx::new(BufReader::new(file)).map_err(damaged)?;
        let name = choose(&mut book, named, wanted)?;
        let (mut rows, numbers) = head_of(&mut book, &name).map_err(damaged)?;
        let in_sheet = |fault| Halt::Fault(format!("in the sheet `{name}`, {fault}"));
        let at = header::find(&rows, wanted).map_err(in_sheet)?;
        let at = at.ok_or_else(|| in_sheet(header::not_found(rows.iter(), wanted)))?;
        let header = rows.swap_remove(at).cells;
        let mut sheet =
            Self { book, name, header, header_row: numbers[at], uncomputed: BTreeSet::new() };
        sheet.look_ahead().map_err(damaged)?;
        Ok(sheet)
    }

    /// Finds the columns that have no name, and the formulas that no spreadsheet has computed yet.
    /// The library gives a cell's formula and its format in separate passes.
    fn look_ahead(&mut self) -> Result<(), XlsxError> {
        let mut cells = self.book.worksheet_cells_reader(&self.name)?;
        let mut width = self.header.len();
        while let Some(cell) = cells.next_cell_with_formula_metadata()? {
            let (row, column) = cell.pos;
            if cell.value != DataRef::Empty {
                width = width.max(column as usize + 1);
            } else if cell.formula.is_some() && self.uncomputed.last().is_none_or(|it| it.0 != row)
            {
                self.uncomputed.insert((row, column));
            }
        }
        self.header.resize(width.min(MAX_COLUMNS + 1), String::new());
        Ok(())
    }

    pub(super) fn read(&mut self, wanted: &Wanted, sink: &mut Sink<'_>) -> Result<(), Halt> {
        let mut table = Table::new(&self.header, Spelling::Unsure, wanted)?;
        let is_from_mac = self.book.has_1904_epoch();
        let mut cells = self.book.worksheet_cells_reader(&self.name).map_err(damaged)?;
        let (mut current, mut fault) = (None, None);
        loop {
            let next = cells.next_cell_with_style_id().map_err(damaged)?;
            let row = next.as_ref().map(|(cell, _)| cell.get_position().0);
            if let Some(ended) = current.filter(|_| row != current) {
                table.row.place = Place::Row(ended as usize + 1);
                match fault.take() {
                    Some(cause) => sink.bad_row(table.row.place.clone(), cause)?,
                    None => table.end_row(sink)?,
                }
                table.row.values.fill(Value::Null);
                table.row.numbers.clear();
            }
            let Some((cell, style)) = next else { break };
            current = row.filter(|&row| row > self.header_row);
            let column = cell.get_position().1 as usize;
            if current.is_none() || column >= self.header.len() {
                continue;
            }
            let name = &table.row.names[column];
            match cell.get_value() {
                DataRef::Empty if self.uncomputed.contains(&cell.get_position()) => {
                    fault = Some(format!(
                        "`{name}` is a formula that has no value yet; open the workbook in a spreadsheet, and save it"
                    ));
                }
                DataRef::Error(error) if table.is_required(column) => {
                    fault = Some(format!("`{name}` is the error {error}"));
                }
                value => {
                    let format = cells.styles().get(style).and_then(|it| it.number_format.as_ref());
                    let format = format.map_or("General", |it| &it.format_code);
                    let (value, number) = convert(value, format, is_from_mac);
                    table.row.values[column] = value;
                    table.row.numbers.extend(number.map(|number| (column, number)));
                }
            }
        }
        table.end(sink);
        Ok(())
    }
}

/// A cell's value, and how to write it back if that value alone does not tell.
fn convert(cell: &DataRef<'_>, format: &str, is_from_mac: bool) -> (Value, Option<SheetNumber>) {
    let kept = |value, meaning| SheetNumber { value, format: format.to_owned().into(), meaning };
    let value = match cell {
        DataRef::Empty => Value::Null,
        DataRef::Bool(value) => (*value).into(),
        DataRef::Int(value) => (*value).into(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.as_str().into()
        }
        DataRef::Error(error) => error.to_string().into(),
        DataRef::Float(number) => {
            let is_formatted = !format.eq_ignore_ascii_case("General");
            return (shown(*number, format), is_formatted.then(|| kept(*number, Meaning::Number)));
        }
        DataRef::DateTime(time) => {
            let (text, meaning) = moment(time);
            let is_day = matches!(meaning, Meaning::Date | Meaning::DateTime);
            let days = time.as_f64() + if is_from_mac && is_day { MAC_OFFSET_DAYS } else { 0.0 };
            return (text.into(), Some(kept(days, meaning)));
        }
    };
    (value, None)
}

fn shown(number: f64, format: &str) -> Value {
    if number.fract() != 0.0 || number.abs() > MAX_EXACT_INTEGER {
        number.into()
    } else if format.len() > 1 && format.bytes().all(|sign| sign == b'0') {
        // The zeros in front of a postal code are a part of it.
        format!("{:01$}", number as i64, format.len()).into()
    } else {
        (number as i64).into()
    }
}

fn moment(time: &ExcelDateTime) -> (String, Meaning) {
    let clock = |ms: u64| {
        let text = format!("{:02}:{:02}:{:02}", ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60);
        if ms.is_multiple_of(1000) { text } else { format!("{text}.{:03}", ms % 1000) }
    };
    let days = time.as_f64();
    if time.is_duration() || days < 1.0 {
        let sign = if days < 0.0 { "-" } else { "" };
        let text = clock((days.abs() * SheetNumber::MS_IN_A_DAY).round() as u64);
        let is_time = !time.is_duration() && days >= 0.0;
        return (format!("{sign}{text}"), if is_time { Meaning::Time } else { Meaning::Duration });
    }
    let (year, month, day, hour, minute, second, ms) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let seconds = (u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second);
    match seconds * 1000 + u64::from(ms) {
        0 => (date, Meaning::Date),
        ms => (format!("{date} {}", clock(ms)), Meaning::DateTime),
    }
}
