//! Text as people save it: UTF-8 with or without a mark, UTF-16, or Windows-1252.

use std::io::{self, Read};

use encoding_rs::{UTF_16BE, UTF_16LE, WINDOWS_1252};

/// How a text was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    charset: Charset,
    mark: &'static [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Charset {
    Utf8,
    Utf16Le,
    Utf16Be,
    Windows1252,
}

const MARKED: [Encoding; 3] = [
    Encoding { charset: Charset::Utf8, mark: b"\xef\xbb\xbf" },
    Encoding { charset: Charset::Utf16Le, mark: b"\xff\xfe" },
    Encoding { charset: Charset::Utf16Be, mark: b"\xfe\xff" },
];

/// The text in `bytes`, without its mark. `None` if they are not text.
pub fn decode(bytes: &[u8]) -> Option<(String, Encoding)> {
    let marked = MARKED.into_iter().find(|encoding| bytes.starts_with(encoding.mark));
    let encoding = marked.unwrap_or_else(|| Encoding { charset: guess(bytes), mark: b"" });
    let bytes = &bytes[encoding.mark.len()..];
    let text = match encoding.charset {
        Charset::Utf8 => String::from_utf8_lossy(bytes),
        Charset::Utf16Le => UTF_16LE.decode_without_bom_handling(bytes).0,
        Charset::Utf16Be => UTF_16BE.decode_without_bom_handling(bytes).0,
        Charset::Windows1252 => WINDOWS_1252.decode_without_bom_handling(bytes).0,
    };
    (!text.contains('\0')).then(|| (text.into_owned(), encoding))
}

fn guess(bytes: &[u8]) -> Charset {
    // UTF-16 without a mark shows itself by starting with plain letters, each beside a zero.
    let start = &bytes[..bytes.len().min(16)];
    let is_letter = |byte: u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let is_utf16 = |letter: usize| {
        start.len() >= 4
            && start.chunks_exact(2).all(|pair| is_letter(pair[letter]) && pair[1 - letter] == 0)
    };
    if is_utf16(0) {
        return Charset::Utf16Le;
    }
    if is_utf16(1) {
        return Charset::Utf16Be;
    }
    // A few stray bytes do not make UTF-8 another charset.
    let (mut wide, mut stray) = (0, 0);
    for chunk in bytes.utf8_chunks() {
        wide += chunk.valid().len() - chunk.valid().chars().count();
        stray += chunk.invalid().len();
    }
    if stray > wide { Charset::Windows1252 } else { Charset::Utf8 }
}

impl Encoding {
    /// `text`, stored this way. `None` if the charset lacks one of its characters.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        let mut bytes = self.mark.to_vec();
        match self.charset {
            Charset::Utf8 => bytes.extend_from_slice(text.as_bytes()),
            Charset::Utf16Le => bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
            Charset::Utf16Be => bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
            Charset::Windows1252 => match WINDOWS_1252.encode(text) {
                (encoded, _, false) => bytes.extend_from_slice(&encoded),
                (_, _, true) => return None,
            },
        }
        Some(bytes)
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
/// Those of `source`, or one that states the limit.
pub fn read_at_most(source: impl Read, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes { Err(too_large(max_bytes)) } else { Ok(bytes) }
}

pub(crate) fn too_large(max_bytes: u64) -> io::Error {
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
        let unmarked = [Charset::Utf8, Charset::Utf16Le, Charset::Utf16Be, Charset::Windows1252];
        for encoding in
            MARKED.into_iter().chain(unmarked.map(|charset| Encoding { charset, mark: b"" }))
        {
            let text = "Our menu: café – 5 €\r\n";
            assert_eq!(decode(&encoding.encode(text).unwrap()), Some((text.into(), encoding)));
        }
    }

    #[test]
    fn binary_is_not_text_but_a_stray_byte_is_forgiven() {
        assert_eq!(decode(b"\x7fELF\x02\x01\x01\0\0\0\0\0"), None);
        assert_eq!(decode(b"\xe6\x97\xa5\xe6\x9c\xac\xff").unwrap().0, "日本\u{fffd}");
    }
}
