//! Text as people save it, in any encoding.

use std::io::{self, BufRead, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{CoderResult, UTF_8, UTF_16BE, UTF_16LE};

/// How much of a file is decoded at a time.
pub const CHUNK_BYTES: usize = 64 << 10;

/// How a text was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    charset: &'static encoding_rs::Encoding,
    has_mark: bool,
}

/// The text in `bytes`, without its byte-order mark. `None` if they are not text.
pub fn decode(bytes: &[u8]) -> Option<(String, Encoding)> {
    let encoding = Encoding::of(bytes).ok()?;
    let text = encoding.charset.decode_with_bom_removal(bytes).0;
    (!text.contains('\0')).then(|| (text.into_owned(), encoding))
}

impl Encoding {
    /// With no byte-order mark.
    pub const UTF_8: Self = Self { charset: UTF_8, has_mark: false };

    /// Reads no further than a little past the first byte that is not ASCII.
    ///
    /// # Errors
    ///
    /// Any error from `source`.
    pub fn of(mut source: impl BufRead) -> io::Result<Self> {
        if let Some((charset, _)) = encoding_rs::Encoding::for_bom(source.fill_buf()?) {
            return Ok(Self { charset, has_mark: true });
        }
        // The letters in front of that byte help the detector too.
        const LEAD_BYTES: usize = 64;
        loop {
            let chunk = source.fill_buf()?;
            if chunk.is_empty() {
                return Ok(Self::UTF_8);
            }
            let length = chunk.len();
            let ascii = encoding_rs::Encoding::ascii_valid_up_to(chunk);
            source.consume(if ascii < length { ascii.saturating_sub(LEAD_BYTES) } else { length });
            if ascii < length {
                break;
            }
        }
        let mut sample = Vec::new();
        source.take(CHUNK_BYTES as u64).read_to_end(&mut sample)?;
        // The detector would say the same, but it is slow, and nearly every file is UTF-8.
        if str::from_utf8(&sample).is_ok() {
            return Ok(Self::UTF_8);
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&sample, sample.len() < CHUNK_BYTES);
        Ok(Self { charset: detector.guess(None, Utf8Detection::Allow), has_mark: false })
    }

    /// Whether the text began with a byte-order mark.
    pub fn has_mark(self) -> bool {
        self.has_mark
    }

    /// The encoding's name, unless it is Unicode. Any other encoding is a guess, and may be wrong.
    pub fn guessed_name(self) -> Option<&'static str> {
        (![UTF_8, UTF_16LE, UTF_16BE].contains(&self.charset)).then(|| self.charset.name())
    }

    /// Gives `take` the text of `source` piece by piece, for as long as it returns true.
    ///
    /// # Errors
    ///
    /// Any error from `source`.
    pub fn stream(
        self,
        mut source: impl BufRead,
        mut take: impl FnMut(&str) -> bool,
    ) -> io::Result<()> {
        let mut decoder = self.charset.new_decoder_with_bom_removal();
        let mut text = String::with_capacity(CHUNK_BYTES);
        loop {
            let bytes = source.fill_buf()?;
            let is_last = bytes.is_empty();
            text.clear();
            let (result, read, _) = decoder.decode_to_string(bytes, &mut text, is_last);
            source.consume(read);
            if !take(&text) || (is_last && result == CoderResult::InputEmpty) {
                return Ok(());
            }
        }
    }

    /// Encodes `text`. Returns `None` if the charset lacks one of its characters.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        let text = [if self.has_mark { "\u{feff}" } else { "" }, text].concat();
        // The library writes no UTF-16, since the web has no use for it.
        match self.charset {
            charset if charset == UTF_16LE => {
                Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect())
            }
            charset if charset == UTF_16BE => {
                Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect())
            }
            charset => {
                let (bytes, _, is_lossy) = charset.encode(&text);
                (!is_lossy).then(|| bytes.into_owned())
            }
        }
    }
}

/// `text` with every line ending as a line feed.
pub fn unix_lines(text: String) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}

/// All of `source`, unless it has more than `max_bytes`.
///
/// # Errors
///
/// Any error from `source`, or one that states the limit.
pub fn read_at_most(source: impl Read, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes { Err(too_large(max_bytes)) } else { Ok(bytes) }
}

/// The error for a file of more than `max_bytes`.
pub fn too_large(max_bytes: u64) -> io::Error {
    io::Error::new(
        io::ErrorKind::FileTooLarge,
        format!("it is over the limit of {} MiB", max_bytes >> 20),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_round_trips() {
        let marked = [UTF_8, UTF_16LE, UTF_16BE].map(|charset| (charset, true));
        let texts = marked.into_iter().chain([(UTF_8, false), (encoding_rs::WINDOWS_1252, false)]);
        let texts =
            texts.map(|(charset, has_mark)| (charset, has_mark, "Our menu: café – 5 €\r\n"));
        for (charset, has_mark, text) in texts.chain([
            (encoding_rs::GBK, false, "# 这是一个测试文件，用于检查编码。\n"),
            (encoding_rs::SHIFT_JIS, false, "# これは文字コードのテストです。\n"),
        ]) {
            let encoding = Encoding { charset, has_mark };
            assert_eq!(decode(&encoding.encode(text).unwrap()), Some((text.into(), encoding)));
        }
    }

    #[test]
    fn binary_is_not_text() {
        assert_eq!(decode(b"\x7fELF\x02\x01\x01\0\0\0\0\0"), None);
    }

    #[test]
    fn utf8_is_known_when_the_sample_ends_inside_a_character() {
        let text = "日".repeat(CHUNK_BYTES);
        assert_eq!(decode(text.as_bytes()), Some((text, Encoding::UTF_8)));
    }
}
