//! Fits clean text to a terminal's columns.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Terminals disagree on joined emoji, so take the wider count: a short row is harmless, and a row
/// that wraps is debris.
fn columns(grapheme: &str) -> usize {
    grapheme.width().max(grapheme.chars().filter_map(UnicodeWidthChar::width).sum())
}

pub(crate) fn columns_of(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.graphemes(true).map(columns).sum() }
}

/// `text`, filled with spaces up to `width`.
pub(crate) fn pad(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(columns_of(text))))
}

/// Splits off as much as fits in `width` columns.
fn split(text: &str, width: usize) -> (&str, &str) {
    let mut used = 0;
    let mut graphemes = text.grapheme_indices(true);
    let overflow = graphemes.find(|(_, grapheme)| {
        used += columns(grapheme).max(1);
        used > width
    });
    text.split_at(overflow.map_or(text.len(), |(at, _)| at))
}

/// One row of at most `width` columns, ending in `…` if it was cut.
pub(crate) fn clip(text: &str, width: usize) -> String {
    let text = text.replace(['\t', '\n'], " ");
    match split(&text, width) {
        (_, "") => text,
        _ if width == 0 => String::new(),
        _ => format!("{}…", split(&text, width - 1).0),
    }
}

/// Rows of at most `width` columns, broken between words where that is possible.
pub(crate) fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut rows = Vec::new();
    for line in text.replace('\t', "    ").lines() {
        let mut rest = line;
        loop {
            let (fits, overflow) = split(rest, width);
            let end = match fits.rfind(' ') {
                Some(space) if !overflow.is_empty() => space + 1,
                _ => fits.len(),
            };
            rows.push(rest[..end].to_owned());
            rest = &rest[end..];
            if rest.is_empty() || end == 0 {
                break;
            }
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wide_character_never_straddles_the_edge() {
        assert_eq!(clip(" 日本語日本", 10), " 日本語日…");
        assert_eq!(clip("日本語日本", 10), "日本語日本");
        assert_eq!(wrap("x日本語日本", 10), ["x日本語日", "本"]);
        assert_eq!(wrap("one two three\n\nfour", 9), ["one two ", "three", "", "four"]);
        assert_eq!(
            (clip("日", 0), clip("日", 1), wrap("日", 1)),
            ("".into(), "…".into(), vec!["".into()])
        );
    }
}
