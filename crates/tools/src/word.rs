//! The text of a Word file.

use std::io::{BufRead, BufReader, Cursor, Read};

use quick_xml::{
    Reader,
    escape::resolve_xml_entity,
    events::{BytesStart, Event},
};
use zip::ZipArchive;

/// The limit on the XML of the parts that have text.
const MAX_UNPACKED_BYTES: u64 = 128 << 20;
/// The beginnings of the names of those parts, in the order in which they are read.
const PARTS: [&str; 5] =
    ["word/header", "word/document", "word/footnotes", "word/endnotes", "word/footer"];
/// What these elements hold is no text of the document: the layout of a paragraph, text that was
/// removed or moved away, and the second copy of a text box.
const SKIPPED: [&str; 4] = ["pPr", "del", "moveFrom", "Fallback"];

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("it is not text, a .docx file, a PDF, or a PNG, JPEG, GIF or WebP image")]
    OtherType,
    #[error("it is a damaged Word file or archive: {0}")]
    Archive(#[from] zip::result::ZipError),
    #[error("it is a damaged Word file: {0}")]
    Xml(#[from] quick_xml::Error),
    #[error("unpacked, it is over the limit of {} MiB", MAX_UNPACKED_BYTES >> 20)]
    TooLarge,
    #[error("it is a Word file with no text; save it as PDF, so that its pictures are read")]
    NoText,
}

/// Each paragraph is a line, and so is each row of a table, with tabs between its cells.
pub(crate) fn text_of(bytes: &[u8]) -> Result<String, Unreadable> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let mut parts = Vec::new();
    for index in 0..archive.len() {
        let name = String::from_utf8_lossy(archive.by_index_raw(index)?.name_raw()).into_owned();
        let rank = PARTS.iter().position(|start| name.starts_with(start) && name.ends_with(".xml"));
        parts.extend(rank.map(|rank| (rank, name, index)));
    }
    if !parts.iter().any(|(_, name, _)| name.starts_with("word/document")) {
        return Err(Unreadable::OtherType);
    }
    parts.sort_unstable();
    let (mut texts, mut left) = (Vec::new(), MAX_UNPACKED_BYTES);
    for (_, _, index) in parts {
        let part = archive.by_index(index)?;
        let size = part.size();
        left = left.checked_sub(size).ok_or(Unreadable::TooLarge)?;
        // A part that is larger than it says is cut off, and so found to be damaged.
        let text = text_of_part(BufReader::new(part.take(size)))?.trim().to_owned();
        // Odd and even pages often have the same header.
        texts.extend((!text.is_empty() && !texts.contains(&text)).then_some(text));
    }
    if texts.is_empty() { Err(Unreadable::NoText) } else { Ok(texts.join("\n\n")) }
}

fn raises(setting: &BytesStart<'_>) -> bool {
    let mut values =
        setting.attributes().flatten().filter(|it| it.key.local_name().as_ref() == "val");
    values.any(|it| {
        &*it.value == "superscript" || it.value.parse().is_ok_and(|height: i32| height > 0)
    })
}

fn text_of_part(xml: impl BufRead) -> Result<String, quick_xml::Error> {
    let mut reader = Reader::from_reader(xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut text, mut buffer, mut skipped) = (String::new(), Vec::new(), Vec::new());
    let (mut is_in_text, mut depth, mut cells) = (false, 0_usize, 0_usize);
    // Whether the present run of text is above the line, and whether the one before it was.
    let (mut is_raised, mut was_raised) = (false, false);
    let end_with = |text: &mut String, gap: char, sign: char| {
        if text.ends_with(gap) {
            text.pop();
        }
        text.push(sign);
    };
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(element) if SKIPPED.contains(&element.local_name().as_ref()) => {
                reader.read_to_end_into(element.name(), &mut skipped)?;
            }
            Event::Start(element) => {
                depth += 1;
                match element.local_name().as_ref() {
                    "r" => was_raised = std::mem::take(&mut is_raised),
                    "vertAlign" | "position" => is_raised |= raises(&element),
                    "t" => {
                        is_in_text = true;
                        // Or else 10³ would be read as 103.
                        if is_raised
                            && !was_raised
                            && text.ends_with(|last: char| {
                                last.is_ascii_digit() || last.is_alphabetic()
                            })
                        {
                            text.push('^');
                        }
                    }
                    "tc" => cells += 1,
                    "tab" => text.push('\t'),
                    "br" | "cr" => text.push('\n'),
                    "noBreakHyphen" => text.push('-'),
                    _ => {}
                }
            }
            Event::End(element) => {
                depth = depth.saturating_sub(1);
                match element.local_name().as_ref() {
                    "t" => is_in_text = false,
                    "p" => text.push(if cells > 0 { ' ' } else { '\n' }),
                    "tc" => {
                        cells = cells.saturating_sub(1);
                        end_with(&mut text, ' ', '\t');
                    }
                    "tr" => end_with(&mut text, '\t', '\n'),
                    _ => {}
                }
            }
            Event::Text(piece) if is_in_text => text.push_str(&piece.xml10_content()),
            Event::CData(piece) if is_in_text => text.push_str(&piece.xml10_content()),
            Event::GeneralRef(entity) if is_in_text => {
                text.push_str(resolve_xml_entity(&entity).unwrap_or_default());
                text.extend(entity.resolve_char_ref()?);
            }
            Event::Eof if depth == 0 => return Ok(text),
            Event::Eof => return Err(std::io::Error::other("its text is cut off").into()),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(body: &str) -> String {
        text_of_part(body.as_bytes()).unwrap()
    }

    #[test]
    fn runs_are_joined_and_paragraphs_are_lines() {
        let body = "<w:p><w:pPr><w:tabs><w:tab/></w:tabs></w:pPr><w:r><w:t>a &amp;</w:t></w:r>\
            <w:r><w:tab/><w:t> &#233;</w:t></w:r></w:p><w:p><w:r><w:t>b</w:t></w:r></w:p>";
        assert_eq!(text(body), "a &\t é\nb\n");
    }

    #[test]
    fn an_exponent_is_not_joined_to_its_base() {
        for setting in [r#"<w:vertAlign w:val="superscript"/>"#, r#"<w:position w:val="8"/>"#] {
            let raised = |text| format!("<w:r><w:rPr>{setting}</w:rPr><w:t>{text}</w:t></w:r>");
            assert_eq!(
                text(&format!("<w:r><w:t>10</w:t></w:r>{}{}", raised("1"), raised("2"))),
                "10^12"
            );
        }
    }

    #[test]
    fn a_row_of_a_table_is_a_line() {
        let cell = |text| format!("<w:tc><w:p><w:t>{text}</w:t></w:p></w:tc>");
        assert_eq!(
            text(&format!("<w:tr>{}{}{}</w:tr>", cell("a"), cell(""), cell("b"))),
            "a\t\tb\n"
        );
    }

    #[test]
    fn tracked_changes_count_as_accepted() {
        let body = "<w:del><w:delText>a</w:delText></w:del><w:moveFrom><w:t>b</w:t></w:moveFrom><w:ins><w:t>c</w:t></w:ins>";
        assert_eq!(text(body), "c");
    }

    #[test]
    fn a_part_that_is_cut_off_is_damaged() {
        assert!(text_of_part(b"<w:p><w:t>a".as_slice()).is_err());
    }
}
