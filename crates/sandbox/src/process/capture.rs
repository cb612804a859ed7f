//! What is kept of a stream of any length.

/// The most output that one progress event holds.
const PROGRESS_BYTES: usize = 16 << 10;

/// The last bytes of a stream.
#[derive(Clone, Default)]
struct Tail {
    bytes: Vec<u8>,
    dropped: u64,
}

impl Tail {
    /// Appends bytes. The buffer may grow to twice `most`, so that it is rarely shifted.
    fn push(&mut self, bytes: &[u8], most: usize) {
        if bytes.len() >= most {
            self.dropped += (self.bytes.len() + bytes.len() - most) as u64;
            self.bytes.clear();
            self.bytes.extend_from_slice(&bytes[bytes.len() - most..]);
            return;
        }
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() > 2 * most {
            self.trim(most);
        }
    }

    fn trim(&mut self, most: usize) {
        let excess = self.bytes.len().saturating_sub(most);
        self.dropped += excess as u64;
        self.bytes.drain(..excess);
    }

    /// Drops the rest of a character whose start has been dropped.
    fn align(&mut self) {
        if self.dropped > 0 {
            let broken = self.bytes.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count();
            self.trim(self.bytes.len() - broken);
        }
    }
}

/// The start and the end of a stream.
#[derive(Clone)]
pub struct Capture {
    head: Vec<u8>,
    tail: Tail,
    half: usize,
}

impl Capture {
    /// Keeps half of `kept_bytes` from the start, and half from the end.
    pub fn new(kept_bytes: usize) -> Self {
        Self { head: Vec::new(), tail: Tail::default(), half: kept_bytes / 2 }
    }

    /// Takes the next bytes of the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        let (for_head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend_from_slice(for_head);
        self.tail.push(rest, self.half);
    }

    /// What a capture of fewer `kept_bytes` would hold of the same stream.
    #[must_use]
    pub fn narrowed(&self, kept_bytes: usize) -> Self {
        let mut narrow = Self::new(kept_bytes);
        narrow.push(&self.head);
        narrow.tail.dropped += self.tail.dropped;
        narrow.push(&self.tail.bytes);
        narrow
    }

    /// Whether nothing has come yet.
    pub fn is_empty(&self) -> bool {
        self.head.is_empty()
    }

    /// Returns the text, with a note on how much of its middle was cut, and whether any was.
    pub fn into_text(mut self) -> (String, bool) {
        self.tail.trim(self.half);
        if self.tail.dropped == 0 {
            self.head.append(&mut self.tail.bytes);
            return (String::from_utf8_lossy(&self.head).into_owned(), false);
        }
        self.tail.align();
        let broken = self.head.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let head = String::from_utf8_lossy(&self.head[..self.head.len() - broken]);
        let (dropped, tail) =
            (self.tail.dropped + broken as u64, String::from_utf8_lossy(&self.tail.bytes));
        (format!("{head}\n[… {dropped} bytes left out …]\n{tail}"), true)
    }
}

/// Output that has not been reported as progress. It goes out in whole lines, so that no
/// character, and no key that has to be masked, is split between two events.
#[derive(Default)]
pub(super) struct Unshown {
    tail: Tail,
    has_line: bool,
}

fn ends_line(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

impl Unshown {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.tail.push(bytes, PROGRESS_BYTES);
        self.has_line = self.has_line || bytes.iter().rev().take(PROGRESS_BYTES).any(ends_line);
    }

    pub(super) fn has_line(&self) -> bool {
        self.has_line
    }

    pub(super) fn take_lines(&mut self) -> String {
        let end = self.tail.bytes.iter().rposition(ends_line).map_or(0, |last| last + 1);
        let rest = Tail { bytes: self.tail.bytes.split_off(end), dropped: 0 };
        let lines = self.take_rest().unwrap_or_default();
        *self = Self { tail: rest, has_line: false };
        lines
    }

    pub(super) fn take_rest(&mut self) -> Option<String> {
        self.tail.align();
        let Tail { bytes, dropped } = std::mem::take(&mut self.tail);
        let gap = if dropped > 0 {
            format!("[… {dropped} bytes not shown …]\n")
        } else {
            String::new()
        };
        Some(gap + &String::from_utf8_lossy(&bytes)).filter(|text| !text.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_kept_or_counted_and_no_character_is_cut() {
        let text = "a日本語🙂é".repeat(20);
        for (kept_bytes, chunk) in
            (8..40).chain([text.len()]).flat_map(|kept| [1, 7, 500].map(|chunk| (kept, chunk)))
        {
            let mut capture = Capture::new(kept_bytes);
            text.as_bytes().chunks(chunk).for_each(|bytes| capture.push(bytes));
            let (kept, truncated) = capture.into_text();
            let Some((head, rest)) = kept.split_once("\n[… ") else {
                assert_eq!((kept.as_str(), truncated), (text.as_str(), false));
                continue;
            };
            let (dropped, tail) = rest.split_once(" bytes left out …]\n").unwrap();
            assert!(
                truncated
                    && text.starts_with(head)
                    && text.ends_with(tail)
                    && head.len() + tail.len() <= kept_bytes
            );
            assert_eq!(head.len() + dropped.parse::<usize>().unwrap() + tail.len(), text.len());
        }
    }
}
