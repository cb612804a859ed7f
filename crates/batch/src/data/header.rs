//! Tells a table's header from the titles above it and the rows below it.

use super::{
    names::{Wanted, column_for, is_same_name, quoted_list},
    row::Place,
};

/// The header is looked for among this many rows that are not empty.
pub(super) const HEAD_ROWS: usize = 30;

/// A row near the start that is not empty.
pub(super) struct Candidate {
    pub(super) place: Place,
    /// Without the spaces around them.
    pub(super) cells: Vec<String>,
    pub(super) follows_gap: bool,
}

impl Candidate {
    fn names(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().filter(|name| !name.is_empty())
    }

    pub(super) fn name_count(&self) -> usize {
        self.names().count()
    }

    /// How many of the wanted columns it names.
    pub(super) fn hits(&self, wanted: &Wanted) -> usize {
        wanted.all().filter(|name| column_for(name, &self.cells).is_some()).count()
    }

    pub(super) fn may_be_header(&self, wanted: &Wanted) -> bool {
        self.hits(wanted) > 0 && wanted.missing_from(&self.cells).is_empty()
    }
}

/// The index of the header among `rows`: the first that names the wanted columns, unless that is a
/// title. `None` if no row names them.
pub(super) fn find(rows: &[Candidate], wanted: &Wanted) -> Result<Option<usize>, String> {
    let mut naming = (0..rows.len()).filter(|&at| rows[at].may_be_header(wanted));
    let Some(first) = naming.next() else { return Ok(None) };
    let wider = naming.find(|&at| rows[at].name_count() > 1);
    let at = match wider.filter(|_| rows[first].name_count() == 1) {
        Some(wider) if is_title_of(&rows[first..wider], &rows[wider..], wanted)? => wider,
        _ => first,
    };
    check_rows_above(&rows[..at], &rows[at], wanted)?;
    Ok(Some(at))
}

/// Whether the single word with which `above` begins is the title of `table`, or is itself the header of one column, one of
/// whose cells happens to have commas and that word in it.
fn is_title_of(above: &[Candidate], table: &[Candidate], wanted: &Wanted) -> Result<bool, String> {
    let (word, header, below) = (&above[0], &table[0], &table[1..]);
    let fitting = below.iter().filter(|row| row.cells.len() >= header.name_count()).count();
    // A spreadsheet pads a title to the table's width.
    let is_padded = word.cells.last().is_some_and(String::is_empty);
    // Any further row between the two would be dropped.
    if above.len() == 1 && (is_padded || (header.follows_gap && fitting > 0)) {
        Ok(true)
    } else if fitting * 2 <= below.len() {
        Ok(false)
    } else {
        Err(format!(
            "{} and {} both name {}, so either may be the header; if the first is a title, remove it, and otherwise put the second in quotes",
            word.place,
            header.place,
            quoted_list(wanted.all().filter(|name| column_for(name, &word.cells).is_some())),
        ))
    }
}

/// Checks that the header is not really a data row whose cell equals a column's name. In that case
/// the rows right above it are as wide as it is.
fn check_rows_above(
    above: &[Candidate],
    header: &Candidate,
    wanted: &Wanted,
) -> Result<(), String> {
    let width = header.name_count();
    let (mut alike, mut is_parted) = (0, header.follows_gap);
    for row in above.iter().rev() {
        if is_parted || row.name_count() < width {
            break;
        }
        alike += 1;
        is_parted = row.follows_gap;
    }
    // Any title is as wide as a table of one column.
    if alike < if width == 1 { 2 } else { 1 } {
        return Ok(());
    }
    Err(format!(
        "{} has the names {}, but what is above it looks like a part of the table; if that is a title, put an empty line under it, or else {}",
        header.place,
        quoted_list(header.names()),
        wanted.hint,
    ))
}

/// Says what is missing from the row that is most like a header.
pub(super) fn not_found<'a>(
    rows: impl DoubleEndedIterator<Item = &'a Candidate>,
    wanted: &Wanted,
) -> String {
    let likeliest = rows.rev().max_by_key(|row| (row.hits(wanted), row.name_count()));
    let Some(row) = likeliest else { return "it has no rows".into() };
    let missing = wanted.missing_from(&row.cells);
    let has_quote = row.names().any(|name| name.contains(['"', '\n']));
    format!(
        "there is no column {}; the header seems to be {}, in {}; {}",
        if missing.is_empty() { quoted_list(wanted.all()) } else { quoted_list(missing) },
        quoted_list(row.names()),
        row.place,
        if has_quote { "look for a stray quote there" } else { wanted.hint }
    )
}

/// A name for each of the columns that the header calls `given`. No two are the same.
pub(super) fn column_names(given: &[String], wanted: &Wanted) -> Result<Vec<String>, String> {
    for name in wanted.all() {
        let alike = given.iter().filter(|own| is_same_name(own, name));
        if alike.clone().count() > 1 && alike.filter(|own| *own == name).count() != 1 {
            return Err(format!("several columns are named `{name}`; rename all but one"));
        }
    }
    let name = |(at, name): (usize, &String)| {
        if name.is_empty() || given[..at].contains(name) {
            format!("{name} (column {})", at + 1).trim_start().to_owned()
        } else {
            name.clone()
        }
    };
    Ok(given.iter().enumerate().map(name).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header_of(text: &str) -> Result<Option<usize>, String> {
        let lines: Vec<_> = text.split('\n').collect();
        let row = |(at, line): (usize, &&str)| Candidate {
            place: Place::Line(at + 1),
            cells: line.split(',').map(|cell| cell.trim().into()).collect(),
            follows_gap: at > 0 && lines[at - 1].is_empty(),
        };
        let rows = lines.iter().enumerate().filter(|(_, line)| !line.is_empty());
        let rows: Vec<_> = rows.map(row).collect();
        find(&rows, &Wanted { required: vec!["text".into()], ..Wanted::default() })
    }

    #[test]
    fn a_sentence_with_the_columns_name_is_no_header() {
        for text in ["text\nCall, text, or write", "text\na\n\nCall, text, or write\nb"] {
            assert_eq!(header_of(text), Ok(Some(0)), "{text}");
        }
    }

    #[test]
    fn a_title_with_the_columns_name_is_no_header() {
        for text in ["Text\n\nid,text\n1,a", "Text,\nid,text\n1,a"] {
            assert_eq!(header_of(text), Ok(Some(1)), "{text}");
        }
    }

    #[test]
    fn where_either_may_be_the_header_both_are_named() {
        assert!(header_of("Text\nid,text\n1,a").unwrap_err().starts_with("line 1 and line 2"));
        assert!(header_of("text\na\n\nCall, text, or write\nHi, there, you").is_err());
    }
}
