//! From the bytes that a terminal sends to the keys that were pressed.

use std::{
    io::{self, PipeReader},
    time::Duration,
};

use super::tty::Tty;
use crate::clean;

/// How long to wait for the rest of an escape sequence. If nothing follows, the key was Esc.
const ESCAPE_TIMEOUT: Duration = Duration::from_millis(50);
const PASTE_END: &[u8] = b"\x1b[201~";
const MAX_PASTE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    /// Typed or pasted, and clean.
    Text(String),
    Enter,
    Escape,
    Tab,
    Backspace,
    EraseWord,
    EraseLine,
    /// Ctrl-D.
    End,
    Suspend,
    Up,
    Down,
    PageUp,
    PageDown,
    Other,
}

#[derive(Default)]
pub(crate) struct Keys(Vec<u8>);

impl Keys {
    /// The next key, or `None` after a moment without one.
    pub(crate) fn next(
        &mut self,
        tty: &mut Tty,
        wake: Option<&PipeReader>,
    ) -> io::Result<Option<Key>> {
        let mut decoded = decode(&self.0);
        if decoded.is_none() {
            let is_silent = tty.read(&mut self.0, ESCAPE_TIMEOUT, wake)? == 0;
            decoded = decode(&self.0).or_else(|| match &self.0[..] {
                [] => None,
                _ if !is_silent => None,
                [0x1b] => Some((Key::Escape, 1)),
                [0x1b, b'[', b'2', b'0', b'0', b'~', ..] => None,
                broken => Some((Key::Other, broken.len())),
            });
        }
        Ok(decoded.map(|(key, length)| {
            self.0.drain(..length);
            key
        }))
    }

    /// Whether text came in the same burst as the last key, as it does in a paste that is not marked.
    pub(crate) fn has_more_text(&self) -> bool {
        matches!(decode(&self.0), Some((Key::Text(_), _)))
    }
}

/// The first key in `bytes`, and its length. `None` if it is not whole yet.
fn decode(bytes: &[u8]) -> Option<(Key, usize)> {
    let key = match bytes {
        [] | [0x1b] => return None,
        [0x1b, b'[', b'2', b'0', b'0', b'~', rest @ ..] => {
            let end = rest.windows(PASTE_END.len()).position(|window| window == PASTE_END);
            let end = end.or((rest.len() > MAX_PASTE_BYTES).then_some(rest.len()))?;
            let text =
                String::from_utf8_lossy(&rest[..end]).replace("\r\n", "\n").replace('\r', "\n");
            return Some((Key::Text(clean(&text)), bytes.len().min(end + 2 * PASTE_END.len())));
        }
        [0x1b, b'[' | b'O', rest @ ..] => {
            let end = rest.iter().position(|byte| (0x40..0x7f).contains(byte))?;
            let key = match &rest[..=end] {
                b"A" => Key::Up,
                b"B" => Key::Down,
                b"5~" => Key::PageUp,
                b"6~" => Key::PageDown,
                _ => Key::Other,
            };
            return Some((key, end + 3));
        }
        [0x1b, 0x1b, ..] => Key::Escape,
        [0x1b, b'\r' | b'\n', ..] => return Some((Key::Text("\n".into()), 2)),
        [0x1b, _, ..] => return Some((Key::Other, 2)),
        [b'\r' | b'\n', ..] => Key::Enter,
        [b'\t', ..] => Key::Tab,
        [0x7f | 0x08, ..] => Key::Backspace,
        [0x17, ..] => Key::EraseWord,
        [0x15, ..] => Key::EraseLine,
        [0x04, ..] => Key::End,
        [0x1a, ..] => Key::Suspend,
        [..0x20, ..] => Key::Other,
        [first, ..] => {
            let length = (first.leading_ones() as usize).clamp(1, 4);
            return Some(match str::from_utf8(bytes.get(..length)?) {
                Ok(letter) => (Key::Text(clean(letter)), length),
                Err(_) => (Key::Other, 1),
            });
        }
    };
    Some((key, 1))
}

/// Applies a key that edits a line, and returns what a terminal that echoes has to be sent.
pub(crate) fn edit(line: &mut String, key: &Key) -> String {
    use unicode_segmentation::UnicodeSegmentation;
    let kept = match key {
        Key::Text(text) => {
            line.push_str(text);
            return text.clone();
        }
        Key::Backspace => line.grapheme_indices(true).next_back().map_or(0, |(at, _)| at),
        Key::EraseWord => {
            line.trim_end().trim_end_matches(|letter: char| !letter.is_whitespace()).len()
        }
        Key::EraseLine => 0,
        _ => line.len(),
    };
    "\x08 \x08".repeat(crate::width::columns_of(&line.split_off(kept)))
}
