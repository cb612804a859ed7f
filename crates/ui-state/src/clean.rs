//! The one place where text from a model, a tool or a file is made safe for a terminal.

const ESCAPE: char = '\u{1b}';

/// `text` without control sequences or characters, but for line feeds and tabs.
pub fn clean(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    Cleaner::default().push(text, &mut cleaned);
    cleaned
}

/// Cleans text that comes in pieces, which may split a sequence.
///
/// Unlike a terminal's parser, it ends any sequence at a line's end: a stray `ESC ]` must not
/// swallow the rest of an answer.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Cleaner {
    /// Outside any sequence.
    #[default]
    Text,
    /// After a carriage return.
    AfterReturn,
    /// After `ESC`.
    Escape,
    /// Among the parameters of `ESC [`.
    Parameters,
    /// In the payload of `ESC ]` or its like.
    Payload,
}

impl Cleaner {
    /// Adds the clean part of the next piece to `out`.
    pub fn push(&mut self, text: &str, out: &mut String) {
        for letter in text.chars() {
            *self = match (*self, letter) {
                (Self::AfterReturn, '\n') => Self::Text,
                (_, '\n' | '\r') => {
                    out.push('\n');
                    if letter == '\r' { Self::AfterReturn } else { Self::Text }
                }
                (_, ESCAPE) | (Self::Escape, ' '..='/') => Self::Escape,
                (Self::Payload, '\u{7}' | '\u{9c}') => Self::Text,
                (Self::Payload, _) | (Self::Escape, ']' | 'P' | 'X' | '^' | '_') => Self::Payload,
                (_, '\u{90}' | '\u{98}' | '\u{9d}'..='\u{9f}') => Self::Payload,
                (Self::Escape, '[') | (_, '\u{9b}') | (Self::Parameters, ' '..='?') => {
                    Self::Parameters
                }
                (Self::Escape | Self::Parameters, '0'..='~') => Self::Text,
                _ => {
                    if letter == '\t' || !is_control(letter) {
                        out.push(letter);
                    }
                    Self::Text
                }
            };
        }
    }
}

/// Control characters, and the marks that make a terminal reorder text.
fn is_control(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with all that a terminal would obey or hide written as an escape. For text
/// that a person is about to approve, of which nothing may be dropped.
pub fn reveal(text: &str) -> String {
    let mut revealed = String::with_capacity(text.len());
    for letter in text.chars() {
        let is_invisible = matches!(letter, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{2029}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
        if letter != '\t' && (is_control(letter) || is_invisible) {
            revealed.extend(letter.escape_default());
        } else {
            revealed.push(letter);
        }
    }
    revealed
}

#[cfg(test)]
mod tests {
    use super::*;

    const CASES: [(&str, &str); 9] = [
        ("a\x1b[2K\x1b[1;31mb\x1b[0m", "ab"),
        ("a\x1b]0;title\x07b\x1b]8;;http://x\x1b\\c", "abc"),
        ("a\x1bPq#0\x1b\\b\x1b(Bc\x1bcd", "abcd"),
        ("a\u{9b}2Jb\u{9d}0;t\u{9c}c", "abc"),
        ("safe\revil\r\nnext", "safe\nevil\nnext"),
        ("a\x08\x07\x00\x7fb\tc", "ab\tc"),
        ("a\u{202e}b\u{2066}c", "abc"),
        ("a\x1b]never closed\nkept", "a\nkept"),
        ("日本語\x1b🙂", "日本語🙂"),
    ];

    #[test]
    fn sequences_go_wherever_the_text_is_split() {
        for (text, expected) in CASES {
            for (at, _) in text.char_indices() {
                let (mut cleaner, mut out) = (Cleaner::default(), String::new());
                cleaner.push(&text[..at], &mut out);
                cleaner.push(&text[at..], &mut out);
                assert_eq!(out, expected, "{text:?} split at {at}");
            }
        }
    }
}
