//! Cuts a text into passages that make sense alone: at headings, then at paragraphs, then anywhere.

/// A passage that has reached this size ends at the next blank line.
const ENOUGH_BYTES: usize = 600;
const MAX_BYTES: usize = 1500;
const MAX_HEADING_BYTES: usize = 200;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Passage {
    pub(super) start_line: u32,
    pub(super) end_line: u32,
    /// The last heading above or in it.
    pub(super) heading: String,
    pub(super) text: String,
}

pub(super) fn split(text: &str) -> Vec<Passage> {
    let mut passages: Vec<Passage> = Vec::new();
    let (mut heading, mut has_body, mut after_blank) = ("", false, false);
    for (number, line) in (1..).zip(text.lines().map(str::trim_end)) {
        if line.is_empty() {
            after_blank = true;
            continue;
        }
        let is_heading = line.starts_with('#') && line.trim_start_matches('#').starts_with(' ');
        if is_heading {
            heading = &line[..line.floor_char_boundary(MAX_HEADING_BYTES)];
        }
        for piece in pieces(line) {
            let has_room = |passage: &&mut Passage| {
                let at_break =
                    (is_heading && has_body) || (after_blank && passage.text.len() >= ENOUGH_BYTES);
                !at_break && passage.text.len() + piece.len() < MAX_BYTES
            };
            match passages.last_mut().filter(has_room) {
                Some(passage) => {
                    passage.text.extend((passage.end_line..number).take(2).map(|_| '\n'));
                    passage.text.push_str(piece);
                    passage.end_line = number;
                    heading.clone_into(&mut passage.heading);
                }
                None => passages.push(Passage {
                    start_line: number,
                    end_line: number,
                    heading: heading.into(),
                    text: piece.into(),
                }),
            }
        }
        (has_body, after_blank) = (!is_heading, false);
    }
    passages
}

/// A line in pieces that fit a passage, cut between words where it has any.
fn pieces(mut line: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let fits = &line[..line.floor_char_boundary(MAX_BYTES)];
        let end = fits
            .rfind(' ')
            .filter(|_| fits.len() < line.len())
            .map_or(fits.len(), |space| space + 1);
        let piece;
        (piece, line) = line.split_at(end);
        (!piece.is_empty()).then_some(piece)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heading_starts_a_passage_and_stays_with_its_text() {
        let passages = split("# Book\n\n## Leave\n\nTwenty days.\n\n\n## Pay\nMonthly.\n");
        let found: Vec<_> =
            passages.iter().map(|p| (p.start_line, p.end_line, p.text.as_str())).collect();
        assert_eq!(
            found,
            [(1, 5, "# Book\n\n## Leave\n\nTwenty days."), (8, 9, "## Pay\nMonthly.")]
        );
    }

    #[test]
    fn one_long_line_is_cut_without_loss() {
        for line in ["日本語".repeat(2000), "a word ".repeat(2000).trim_end().to_owned()] {
            let passages = split(&line);
            assert!(
                passages
                    .iter()
                    .all(|p| p.text.len() <= MAX_BYTES && (p.start_line, p.end_line) == (1, 1))
            );
            assert_eq!(passages.into_iter().map(|p| p.text).collect::<String>(), line);
        }
    }
}
