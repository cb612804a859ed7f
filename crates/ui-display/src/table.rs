use console::Style;

use crate::{
    Look,
    width::{columns_of, pad},
};

/// Lines up clean cells under the headings in the first row. The first `from_left` columns are
/// text, and the rest are numbers.
pub fn table(rows: &[Vec<String>], from_left: usize, look: Look) -> String {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or_default()];
    for row in rows {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = columns_of(cell).max(*width));
    }
    let mut text = String::new();
    for (number, row) in rows.iter().enumerate() {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if column < from_left {
                pad(cell, width)
            } else {
                " ".repeat(width - columns_of(cell)) + cell
            }
        });
        let style = if number == 0 { Style::new().dim() } else { Style::new() };
        text += &look.paint(&style, cells.collect::<Vec<_>>().join("  ").trim_end());
        text.push('\n');
    }
    text
}
