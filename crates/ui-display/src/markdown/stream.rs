//! Markdown that is still being written.

use super::render;
use crate::{Cleaner, row::Row};

/// More than a screen shows. Rendering only this much makes a frame's cost independent of the
/// reply's length.
const TAIL_BYTES: usize = 8 * 1024;

#[derive(Default)]
pub(crate) struct Stream {
    text: String,
    cleaner: Cleaner,
    /// The start of the text that has not been moved to the scrollback.
    taken: Cut,
    /// The last place where the text can be cut without changing how either side looks.
    cut: Cut,
    /// How far that has been looked for, and the fence that is open there.
    scanned: usize,
    fence: Option<String>,
    after_blank: bool,
    /// The number of the list item that is open there.
    number: Option<u64>,
}

#[derive(Clone, Default)]
struct Cut {
    at: usize,
    /// The fence that is open there.
    fence: Option<String>,
    is_gap: bool,
}

fn fence_of(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|mark| "`~".contains(*mark))?;
    let (fence, rest) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    (fence.len() >= 3 && !rest.contains('`')).then_some(fence)
}

fn number_of(line: &str) -> Option<u64> {
    let digits = line.len() - line.trim_start_matches(|letter: char| letter.is_ascii_digit()).len();
    line[..digits].parse().ok().filter(|_| line[digits..].starts_with(". "))
}

fn begins_item(line: &str) -> bool {
    line.starts_with("- ") || line.starts_with("* ") || number_of(line).is_some()
}

impl Stream {
    pub(crate) fn push(&mut self, delta: &str) {
        self.cleaner.push(delta, &mut self.text);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Whether some text has been moved to the scrollback, and can no longer be withdrawn.
    pub(crate) fn is_in_scrollback(&self) -> bool {
        self.taken.at > 0
    }

    /// The end of what has not been taken.
    pub(crate) fn tail(&self, width: usize) -> Vec<Row> {
        let start = self.text.ceil_char_boundary(self.text.len().saturating_sub(TAIL_BYTES));
        if start <= self.taken.at {
            return rows(&self.taken, &self.text[self.taken.at..], width);
        }
        // From a line's start if there is one, so that words do not shift from frame to frame.
        let at = self.text[start..].find('\n').map_or(start, |end| start + end + 1);
        rows(&Cut { at, fence: self.fence.clone(), is_gap: false }, &self.text[at..], width)
    }

    /// Takes the blocks that later text cannot change.
    pub(crate) fn take_settled(&mut self, width: usize) -> Vec<Row> {
        self.scan();
        let from = std::mem::replace(&mut self.taken, self.cut.clone());
        rows(&from, &self.text[from.at..self.taken.at], width)
    }

    /// All that has not been taken.
    pub(crate) fn rest(&self, width: usize) -> Vec<Row> {
        rows(&self.taken, &self.text[self.taken.at..], width)
    }

    /// What is still to be shown of `whole`, which is most likely this text.
    pub(crate) fn rest_of(&self, whole: &str, width: usize) -> Vec<Row> {
        match whole.strip_prefix(&self.text[..self.taken.at]) {
            Some(rest) => rows(&self.taken, rest, width),
            None => render(whole, width),
        }
    }

    pub(crate) fn scan(&mut self) {
        for line in
            self.text[self.scanned..].split_inclusive('\n').filter(|line| line.ends_with('\n'))
        {
            let is_blank = line.trim().is_empty();
            let closes = |open: &String| {
                line.trim_end().starts_with(open) && fence_of(line) == Some(line.trim_end())
            };
            let here =
                Cut { at: self.scanned, fence: self.fence.clone(), is_gap: self.after_blank };
            match &self.fence {
                Some(open) if closes(open) => self.fence = None,
                Some(_) => self.cut = Cut { is_gap: false, ..here },
                None => {
                    self.fence = fence_of(line).map(String::from);
                    if !line.starts_with(char::is_whitespace)
                        && (self.after_blank || begins_item(line))
                    {
                        // Markdown numbers a list from its first item, whatever numbers the later
                        // ones have.
                        let (written, next) =
                            (number_of(line), self.number.map(|last| last.saturating_add(1)));
                        self.number = written.and(next).or(written);
                        if self.number == written {
                            self.cut = here;
                        }
                    }
                }
            }
            (self.scanned, self.after_blank) = (self.scanned + line.len(), is_blank);
        }
    }
}

fn rows(from: &Cut, text: &str, width: usize) -> Vec<Row> {
    let mut rows = match &from.fence {
        Some(fence) if !text.is_empty() => render(&format!("{fence}\n{text}"), width),
        _ => render(text, width),
    };
    if from.is_gap && !rows.is_empty() {
        rows.insert(0, Row::default());
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Look, row::paint_all};

    #[test]
    fn a_reply_looks_the_same_wherever_it_was_cut() {
        let source = "# Plan\n\nFirst **this**,\nthen that.\n\n1. one\n   - inner\n2. two\n1. three\n\n```rust\nlet a = 1;\n\n- not a list\n```\n\n\
                      | a | b |\n|---|--:|\n| 日本 | 2 |\n\n> quoted\n\nThe end.";
        let whole = paint_all(&render(source, 30), Look::PLAIN);
        let expected = "Plan\n\nFirst this,\nthen that.\n\n1. one\n   • inner\n2. two\n3. three\n\nrust\n  let a = 1;\n  \n  - not a list\n\n\
                        a    │ b\n─────┼──\n日本 │ 2\n\n▎ quoted\n\nThe end.\n";
        assert_eq!(whole, expected);
        for every in 1..40 {
            let (mut stream, mut shown) = (Stream::default(), Vec::new());
            for piece in source.chars().collect::<Vec<_>>().chunks(every) {
                stream.push(&piece.iter().collect::<String>());
                shown.extend(stream.take_settled(30));
            }
            shown.extend(stream.rest_of(source, 30));
            assert_eq!(paint_all(&shown, Look::PLAIN), whole, "in pieces of {every}");
        }
    }

    #[test]
    fn nothing_is_lost_or_becomes_a_control() {
        for (source, expected) in [
            ("a&#27;[2Jb [c](http://x/&#27;[1m)", "a[2Jb c (http://x/)\n"),
            ("42.", "42. \n"),
            (r#"{"glob": "*a* \\ _b_"}"#, "{\"glob\": \"*a* \\\\ _b_\"}\n"),
            ("Use <b> and <https://x.example>", "Use <b> and\nhttps://x.example\n"),
            (
                "| first | second | third |\n|-|-|-|\n| 1234567 | 2 | 3 |",
                "first: 1234567\nsecond: 2\nthird: 3\n",
            ),
        ] {
            assert_eq!(paint_all(&render(source, 20), Look::PLAIN), expected);
        }
    }
}
