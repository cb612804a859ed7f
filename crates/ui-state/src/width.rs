//! Fits clean text to a terminal's columns.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The width of a grapheme. Terminals disagree on joined emoji, so this takes the wider count: a
/// short row is harmless, while a row that wraps corrupts the live area.
fn columns(grapheme: &str) -> usize {
    grapheme.width().max(grapheme.chars().filter_map(UnicodeWidthChar::width).sum())
}

/// How many columns `text` takes.
pub fn columns_of(text: &str) -> usize {
    if text.is_ascii() {
        text.len()
    } else {
        text.graphemes(true).map(|grapheme| columns(grapheme).max(1)).sum()
    }
}

/// `text`, filled with spaces up to `width`.
pub fn pad(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(columns_of(text))))
}

/// Splits off as much as fits in `width` columns.
pub fn split(text: &str, width: usize) -> (&str, &str) {
    // The byte after the cut is looked at too, since a mark that follows would belong to the last letter.
    if text.as_bytes()[..text.len().min(width.saturating_add(1))].is_ascii() {
        return text.split_at(text.len().min(width));
    }
    let mut used = 0;
    let mut graphemes = text.grapheme_indices(true);
    let overflow = graphemes.find(|(_, grapheme)| {
        used += columns(grapheme).max(1);
        used > width
    });
    text.split_at(overflow.map_or(text.len(), |(at, _)| at))
}

/// One row of at most `width` columns, ending in `…` if it was cut.
pub fn clip(text: &str, width: usize) -> String {
    let text = text.replace(['\t', '\n'], " ");
    match split(&text, width) {
        (_, "") => text,
        _ if width == 0 => String::new(),
        _ => format!("{}…", split(&text, width - 1).0),
    }
}

/// The end of `text`, beginning with `…` if it was cut.
pub fn clip_start(text: &str, width: usize) -> String {
    let mut used = 1;
    let overflow = text.grapheme_indices(true).rev().find(|(_, grapheme)| {
        used += columns(grapheme).max(1);
        used > width
    });
    overflow.map_or(text.to_owned(), |(at, grapheme)| format!("…{}", &text[at + grapheme.len()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wide_character_never_straddles_the_edge() {
        assert_eq!(clip(" 日本語日本", 10), " 日本語日…");
        assert_eq!(clip("日本語日本", 10), "日本語日本");
        assert_eq!(clip_start("x日本語日本", 6), "…日本");
        assert_eq!([clip("日", 0), clip("日", 1)], ["", "…"]);
    }
}
