//! A row of clean text in several styles, which can be measured before it is painted.

use console::Style;

use crate::{
    Look,
    width::{clip, columns_of, split},
};

#[derive(Clone, Default)]
pub(crate) struct Row(Vec<(Style, String)>);

impl Row {
    pub(crate) fn new(style: Style, text: impl Into<String>) -> Self {
        Self::default().and(style, text)
    }

    pub(crate) fn and(mut self, style: Style, text: impl Into<String>) -> Self {
        self.push(&style, &text.into());
        self
    }

    pub(crate) fn push(&mut self, style: &Style, text: &str) {
        match self.0.last_mut() {
            Some((last, all)) if last == style => all.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push((style.clone(), text.to_owned())),
        }
    }

    pub(crate) fn then(mut self, more: &Self) -> Self {
        more.0.iter().for_each(|(style, text)| self.push(style, text));
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn columns(&self) -> usize {
        self.0.iter().map(|(_, text)| columns_of(text)).sum()
    }

    /// At most `width` columns, ending in `…` if it was cut.
    pub(crate) fn clipped(self, width: usize) -> Self {
        if self.columns() <= width {
            return self;
        }
        let (mut clipped, mut room) = (Self::default(), width);
        for (style, text) in self.0 {
            let columns = columns_of(&text);
            if columns >= room {
                return clipped.and(style, clip(&format!("{text}  "), room));
            }
            room -= columns;
            clipped.push(&style, &text);
        }
        clipped
    }

    /// Rows of at most `width` columns, broken between words where that is possible.
    pub(crate) fn wrapped(&self, width: usize) -> Vec<Self> {
        let (mut rows, mut row, mut used) = (Vec::new(), Self::default(), 0);
        for (style, text) in &self.0 {
            for mut word in text.split_inclusive(' ') {
                let columns = columns_of(word.trim_end_matches(' '));
                if used + columns > width && columns <= width {
                    rows.push(std::mem::take(&mut row).trimmed());
                    used = 0;
                }
                // A word that is longer than a row, as all Chinese or Japanese text is.
                while let (fits, rest) = split(word, width.saturating_sub(used))
                    && !rest.is_empty()
                    && rest != " "
                    && (used > 0 || !fits.is_empty())
                {
                    rows.push(std::mem::take(&mut row).and(style.clone(), fits).trimmed());
                    (word, used) = (rest, 0);
                }
                row.push(style, word);
                used += columns_of(word);
            }
        }
        rows.push(row.trimmed());
        rows
    }

    fn trimmed(mut self) -> Self {
        if let Some((_, text)) = self.0.last_mut() {
            text.truncate(text.trim_end_matches(' ').len());
        }
        self
    }

    pub(crate) fn paint(&self, look: Look) -> String {
        self.0.iter().map(|(style, text)| look.paint(style, text)).collect()
    }
}

/// Whole lines.
pub(crate) fn paint_all(rows: &[Row], look: Look) -> String {
    rows.iter().map(|row| row.paint(look) + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrap(text: &str, width: usize) -> Vec<String> {
        Row::new(Style::new(), text)
            .wrapped(width)
            .iter()
            .map(|row| row.paint(Look::PLAIN))
            .collect()
    }

    #[test]
    fn a_wide_character_never_straddles_the_edge() {
        assert_eq!(wrap("x日本語日本", 10), ["x日本語日", "本"]);
        assert_eq!(wrap("one two three", 7), ["one two", "three"]);
        assert_eq!(wrap("日", 1), ["日"]);
        let row = Row::new(Style::new().red(), "日本").and(Style::new(), "語");
        let clipped = |width| row.clone().clipped(width).paint(Look::PLAIN);
        assert_eq!([0, 1, 4, 5, 6].map(clipped), ["", "…", "日…", "日本…", "日本語"]);
    }
}
