//! Results as an `.xlsx` workbook. Text is written as text, so it needs no mark to be no formula.

use std::{
    collections::HashMap,
    io::{Seek, Write},
};

use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};
use serde_json::Value;

use super::{
    packed::PackError,
    results::{Results, Totals},
    table::{Cell, Table},
};
use crate::{Error, data::NumberFormat, spool::Spool};

/// The limits of the format. The header takes one row.
const MAX_ROWS: usize = (1 << 20) - 1;
const MAX_CELL_UNITS: usize = 32_767;
/// A spreadsheet keeps 15 digits of a number, so a longer id is written as text.
const MAX_INTEGER: u64 = 999_999_999_999_999;
/// The widths of columns go by this many rows, and are from and to so many characters.
const MEASURED_ROWS: u32 = 100;
const WIDTHS: (usize, usize) = (8, 60);

pub(super) fn check(spool: &Spool) -> Result<(), Error> {
    let (length, place) = &spool.longest_cell;
    let why = if spool.candidates.len() > MAX_ROWS {
        format!("a workbook holds at most {MAX_ROWS} rows")
    } else if *length > MAX_CELL_UNITS {
        format!(
            "{place} of the data has a cell of {length} characters, and a workbook holds at most {MAX_CELL_UNITS}"
        )
    } else {
        return Ok(());
    };
    Err(Error::Usage(format!("{why}; name a .csv or .parquet file for the output")))
}

/// As much of `text` as a cell holds.
fn fitting(text: &str) -> &str {
    let mut units = 0;
    let is_over = |letter: char| {
        units += letter.len_utf16();
        units > MAX_CELL_UNITS
    };
    if text.len() <= MAX_CELL_UNITS {
        text
    } else {
        &text[..text.find(is_over).unwrap_or(text.len())]
    }
}

pub(super) fn write(
    file: impl Write + Seek + Send,
    table: &Table,
    results: &Results<'_>,
    totals: &mut Totals,
) -> Result<(), PackError> {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet_with_constant_memory()?;
    sheet.set_name("Results")?.set_freeze_panes(1, 0)?;
    let names = table.names();
    let mut widths: Vec<_> = names.iter().map(|name| name.chars().count()).collect();
    let bold = Format::new().set_bold();
    for (column, name) in (0..).zip(&names) {
        sheet.write_string_with_format(0, column, fitting(name), &bold)?;
    }
    let mut formats = HashMap::new();
    let mut row = 0;
    for index in 0..results.len() {
        let Some(mut entry) = results.entry(index, totals)? else { continue };
        row += 1;
        let is_too_long = |cell: Cell<'_>| {
            let text = cell.text();
            fitting(&text).len() < text.len()
        };
        if table.cells(&entry).any(is_too_long) {
            let result = &mut entry.result;
            totals.warned += usize::from(result.warnings.is_empty());
            result.warnings.push(format!(
                "a cell is cut to the {MAX_CELL_UNITS} characters that a workbook holds; `llm-do runs show {}` has all of it",
                result.run_id
            ));
        }
        for ((column, cell), width) in (0..).zip(table.cells(&entry)).zip(&mut widths) {
            if row <= MEASURED_ROWS {
                *width = cell.text().chars().count().max(*width);
            }
            write_cell(sheet, (row, column), &cell, &mut formats)?;
        }
    }
    for (column, width) in (0..).zip(widths) {
        sheet.set_column_width(column, (width + 2).clamp(WIDTHS.0, WIDTHS.1) as f64)?;
    }
    Ok(book.save_to_writer(file)?)
}

fn write_cell(
    sheet: &mut Worksheet,
    (row, column): (u32, u16),
    cell: &Cell<'_>,
    formats: &mut HashMap<NumberFormat, Format>,
) -> Result<(), XlsxError> {
    let mut formatted = |number: f64, format: NumberFormat| {
        let format = formats.entry(format).or_insert_with_key(|format| match format {
            NumberFormat::Code(code) => Format::new().set_num_format(&**code),
            NumberFormat::Regional(number) => Format::new().set_num_format_index(*number),
        });
        sheet.write_number_with_format(row, column, number, format).map(drop)
    };
    let value = match cell {
        Cell::Value(_, Some(number)) => return formatted(number.value, number.format.clone()),
        Cell::Cost(usd) => return usd.map_or(Ok(()), |usd| formatted(usd, "0.000000".into())),
        Cell::Value(value, None) => value,
    };
    let is_short = value.as_i64().is_some_and(|integer| integer.unsigned_abs() <= MAX_INTEGER);
    match (&**value, value.as_f64()) {
        (Value::Bool(truth), _) => sheet.write_boolean(row, column, *truth),
        (_, Some(number)) if value.is_f64() || is_short => sheet.write_number(row, column, number),
        _ => sheet.write_string(row, column, fitting(&cell.text())),
    }
    .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_by_the_units_that_a_workbook_counts() {
        assert_eq!(fitting(&"é".repeat(MAX_CELL_UNITS)).chars().count(), MAX_CELL_UNITS);
        assert_eq!(fitting(&"😀".repeat(MAX_CELL_UNITS)).chars().count(), MAX_CELL_UNITS / 2);
    }
}
