//! A sheet of an `.xlsx` workbook.

mod book;
mod cell;
mod merged;

use std::{collections::BTreeSet, fs::File, io::BufReader};

use calamine::{DataRef, Dimensions, Reader, Xlsx, XlsxError};
use serde_json::Value;

use self::{
    book::{Book, check_sizes, choose, damaged, head_of},
    cell::convert,
    merged::Merged,
};
use super::{
    header,
    names::Wanted,
    row::Place,
    row_limit::{self, MAX_ROW_BYTES},
    sink::{Halt, MAX_COLUMNS, Sink},
    spelling::Spelling,
    table::Table,
};

pub(super) struct Sheet {
    book: Book,
    name: String,
    header: Vec<String>,
    /// From 0, as the library counts rows.
    header_row: u32,
    /// The first column of each row in which a formula has no value.
    uncomputed: BTreeSet<(u32, u32)>,
    merged: Vec<Dimensions>,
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
        let merged = book.merge_cells_by_sheet_name(&name).map_err(damaged)?;
        let mut sheet = Self {
            book,
            name,
            header,
            header_row: numbers[at],
            uncomputed: BTreeSet::new(),
            merged,
        };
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
        let mut merged = Merged::new(&self.merged);
        let (mut current, mut fault) = (None, None);
        loop {
            let next = cells.next_cell_with_style_id().map_err(damaged)?;
            let row = next.as_ref().map(|(cell, _)| cell.get_position().0);
            if let Some(ended) = current.filter(|_| row != current) {
                table.row.place = Place::Row(ended as usize + 1);
                if table.row.values.iter().filter_map(Value::as_str).map(str::len).sum::<usize>()
                    > MAX_ROW_BYTES
                {
                    return Err(Halt::Fault(format!(
                        "{}: {}",
                        table.row.place,
                        row_limit::too_long()
                    )));
                }
                merged.fill(&mut table.row, ended);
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
                DataRef::Error(error) if table.is_used(column) => {
                    fault = Some(format!("`{name}` is the error {error}"));
                }
                value => {
                    let (value, number) = convert(value, cells.styles().get(style), is_from_mac);
                    merged.note(cell.get_position(), &value, number.as_ref());
                    table.row.values[column] = value;
                    table.row.numbers.extend(number.map(|number| (column, number)));
                }
            }
        }
        table.end(sink);
        Ok(())
    }
}
