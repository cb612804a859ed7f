//! The difference between two texts, as the lines of a unified diff.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

const CONTEXT_LINES: usize = 3;
/// The time limit for a diff. After it, the diff is still correct but may not be the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);

/// One line of a diff.
pub struct Line {
    /// `@` for a hunk's header, `+`, `-`, a space for context, or `\` for a remark.
    pub sign: char,
    /// What follows the sign, as it is and without its line feed.
    pub text: String,
    /// Its numbers in the old text and in the new, from 1.
    pub numbers: [Option<usize>; 2],
}

/// The lines of all hunks.
pub fn lines(old: &str, new: &str) -> Vec<Line> {
    // Split here, since the library would also end a line at a lone carriage return.
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new);
    let unnumbered = |sign, text: &str| Line { sign, text: text.into(), numbers: [None; 2] };
    let mut lines = Vec::new();
    for hunk in diff.unified_diff().context_radius(CONTEXT_LINES).iter_hunks() {
        lines.push(unnumbered('@', &hunk.header().to_string()[1..]));
        for change in hunk.iter_changes() {
            let sign = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            let text = change.value();
            let numbers = [change.old_index(), change.new_index()].map(|index| Some(index? + 1));
            lines.push(Line {
                sign,
                text: text.strip_suffix('\n').unwrap_or(text).into(),
                numbers,
            });
            if !text.ends_with('\n') {
                lines.push(unnumbered('\\', " No newline at end of file"));
            }
        }
    }
    lines
}

/// The same for a person who must miss nothing: hidden characters are written as escapes.
pub fn revealed_lines(old: &str, new: &str) -> Vec<Line> {
    let has_crlf =
        |text: &str| text.split_inclusive('\n').next().is_some_and(|first| first.ends_with("\r\n"));
    // Line endings that are CRLF on both sides would only clutter every line.
    let is_crlf = has_crlf(old) && has_crlf(new);
    let mut lines = lines(old, new);
    for Line { text, .. } in &mut lines {
        *text = crate::clean::reveal(text.strip_suffix('\r').filter(|_| is_crlf).unwrap_or(text));
    }
    lines
}
