use console::Style;
use pulldown_cmark::Alignment;

use crate::row::Row;

const GAP: &str = " │ ";
const GAP_COLUMNS: usize = 3;
/// With less for each column, a table is shown as a list.
const MIN_COLUMNS: usize = 6;

pub(super) struct Table {
    alignments: Vec<Alignment>,
    /// Row by row, the headings first.
    cells: Vec<Row>,
}

impl Table {
    pub(super) fn new(alignments: Vec<Alignment>) -> Self {
        Self { alignments, cells: Vec::new() }
    }

    pub(super) fn push(&mut self, cell: Row) {
        self.cells.push(cell);
    }

    /// Cells wrap rather than lose text.
    pub(super) fn rows(&self, width: usize) -> Vec<Row> {
        let count = self.alignments.len().max(1);
        let Some(widths) = self.widths(count, width) else { return self.as_list(count, width) };
        let mut rows = Vec::new();
        for (number, cells) in self.cells.chunks(count).enumerate() {
            let wrapped: Vec<_> =
                cells.iter().zip(&widths).map(|(cell, &width)| cell.wrapped(width)).collect();
            for line in 0..wrapped.iter().map(Vec::len).max().unwrap_or_default() {
                let parts = wrapped.iter().map(|cell| cell.get(line).cloned().unwrap_or_default());
                rows.push(self.join(parts, &widths));
            }
            if number == 0 {
                let rules: Vec<_> = widths.iter().map(|&width| "─".repeat(width)).collect();
                rows.push(Row::new(Style::new().dim(), rules.join("─┼─")));
            }
        }
        rows
    }

    fn widths(&self, count: usize, width: usize) -> Option<Vec<usize>> {
        let room = width.checked_sub(GAP_COLUMNS * (count - 1))?;
        let widest = |column| self.cells.iter().skip(column).step_by(count).map(Row::columns).max();
        let widths: Vec<_> =
            (0..count).map(|column| widest(column).unwrap_or_default().max(1)).collect();
        let capped = |most: usize| widths.iter().map(move |&width| width.min(most));
        let most = (MIN_COLUMNS..=room).rev().find(|&most| capped(most).sum::<usize>() <= room)?;
        Some(capped(most).collect())
    }

    fn join(&self, parts: impl Iterator<Item = Row>, widths: &[usize]) -> Row {
        let mut row = Row::default();
        for (column, (part, width)) in parts.zip(widths).enumerate() {
            let spare = width.saturating_sub(part.columns());
            let before = match self.alignments.get(column) {
                Some(Alignment::Right) => spare,
                Some(Alignment::Center) => spare / 2,
                _ => 0,
            };
            row = row.and(Style::new(), " ".repeat(before)).then(&part);
            if column + 1 < widths.len() {
                row =
                    row.and(Style::new(), " ".repeat(spare - before)).and(Style::new().dim(), GAP);
            }
        }
        row
    }

    fn as_list(&self, count: usize, width: usize) -> Vec<Row> {
        let (headings, cells) = self.cells.split_at(count.min(self.cells.len()));
        if cells.is_empty() {
            return headings.iter().flat_map(|heading| heading.wrapped(width)).collect();
        }
        let mut rows = Vec::new();
        for record in cells.chunks(count) {
            rows.extend((!rows.is_empty()).then(Row::default));
            for (heading, cell) in headings.iter().zip(record) {
                rows.extend(heading.clone().and(Style::new(), ": ").then(cell).wrapped(width));
            }
        }
        rows
    }
}
