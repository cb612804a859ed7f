//! Checks a workbook as a whole, and chooses its sheet.

use std::{
    fs::File,
    io::{self, BufReader, Read},
};

use calamine::{Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use super::cell::convert;
use crate::data::{
    header::{Candidate, HEAD_ROWS},
    names::{Wanted, is_same_name, quoted_list},
    row::{Place, to_text},
    sink::{Halt, MAX_COLUMNS},
    unpack::{MAX_BYTES, too_large_unpacked},
};

/// The library holds all parts but the sheets in memory. The largest has the text of the cells.
const MAX_HELD_BYTES: u64 = 512 << 20;

pub(super) type Book = Xlsx<BufReader<File>>;

pub(super) fn damaged(error: impl std::fmt::Display) -> Halt {
    Halt::Fault(format!(
        "it is no .xlsx workbook, or a damaged one ({error}); save it as .xlsx again"
    ))
}

/// Refuses an archive that unpacks to too much. What it says of its sizes allows a quick no, but only
/// unpacking shows that they are true.
pub(super) fn check_sizes(file: &File) -> Result<(), Halt> {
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
pub(super) fn head_of(
    book: &mut Book,
    name: &str,
) -> Result<(Vec<Candidate>, Vec<u32>), XlsxError> {
    let mut cells = book.worksheet_cells_reader(name)?;
    let (mut rows, mut numbers) = (Vec::<Candidate>::new(), Vec::new());
    while let Some(cell) = cells.next_cell()? {
        let (row, column) = cell.get_position();
        let text = to_text(&convert(cell.get_value(), None, false).0).trim().to_owned();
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
    Ok((rows, numbers))
}

/// The sheet that the user has named, or else the only one that has the wanted columns.
pub(super) fn choose(
    book: &mut Book,
    named: Option<&str>,
    wanted: &Wanted,
) -> Result<String, Halt> {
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
