//! Reads numbers as people write them: `1234.5`, `1,234.5`, `1.234,5` and `1 234,5`.

use llm_do_host::project::runtime::exact_json;
use serde_json::Number;

use super::row::start_of;

/// How a column writes its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spelling {
    /// Some of its cells can only have a decimal point, and none a decimal comma.
    Point,
    /// The other way round.
    Comma,
    /// Its cells do not tell, but in such a file a lone point is a decimal point.
    Usual,
    /// Nothing tells, or its cells disagree.
    Unsure,
}

impl Spelling {
    /// What a column's spelling is after one more of its cells.
    pub(super) fn after(so_far: Option<Self>, text: &str) -> Option<Self> {
        let shown = match readings(text) {
            [Some(_), None] => Self::Point,
            [None, Some(_)] => Self::Comma,
            _ => return so_far,
        };
        Some(if so_far.is_none_or(|before| before == shown) { shown } else { Self::Unsure })
    }

    /// Refuses what could be read in two ways. An error is worded to follow the column's name.
    pub(crate) fn read(self, text: &str, is_whole: bool) -> Result<Number, String> {
        let signed = text.replace('−', "-");
        if exact_json::is_long_integer(&signed) {
            let float = exact_json::as_float(&signed).filter(|_| !is_whole);
            return float.and_then(Number::from_f64).ok_or_else(|| exact_json::TOO_LONG.into());
        }
        let [with_point, with_comma] =
            readings(text).map(|number| number.filter(|it| !is_whole || !it.is_f64()));
        let number = match (self, with_point, with_comma) {
            (Self::Point, number, _) | (Self::Comma, _, number) => number,
            (Self::Usual, number, _) if !text.contains(',') => number,
            (_, Some(one), Some(other)) if one != other => {
                return Err(format!(
                    "is `{text}`, which could mean {one} or {other}; write it without a thousands separator, or with more or fewer decimals"
                ));
            }
            (_, one, other) => one.or(other),
        };
        let whole = if is_whole { "whole " } else { "" };
        number.ok_or_else(|| format!("is `{}`, which is not a {whole}number", start_of(text)))
    }
}

/// What `text` means with a decimal point, and with a decimal comma.
fn readings(text: &str) -> [Option<Number>; 2] {
    let plain = text.trim().replace('−', "-").replace([' ', '\u{a0}', '\u{202f}', '\'', '’'], "_");
    [('.', ','), (',', '.')].map(|(decimal, thousands)| read_with(&plain, decimal, thousands))
}

fn read_with(text: &str, decimal: char, thousands: char) -> Option<Number> {
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    let groups: Vec<_> = whole.split([thousands, '_']).collect();
    let lead = groups[0].trim_start_matches(['-', '+']);
    let is_grouped = (1..=3).contains(&lead.len())
        && !lead.starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    if groups.len() > 1 && !is_grouped {
        return None;
    }
    let digits = groups.concat();
    if let Some(exact) = digits.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
    {
        return Number::from_i128(exact);
    }
    if fraction.is_empty() && exact_json::is_long_integer(digits.trim_start_matches(['+', '0'])) {
        return None;
    }
    let point = if fraction.is_empty() { "" } else { "." };
    Number::from_f64(format!("{digits}{point}{fraction}").parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_column(cells: &[&str]) -> Option<Spelling> {
        cells.iter().fold(None, |so_far, cell| Spelling::after(so_far, cell))
    }

    #[test]
    fn any_clear_cell_tells_how_the_unclear_ones_are_meant() {
        let spelling = of_column(&["1.500", "12,75"]).unwrap();
        assert_eq!(spelling.read("1.500", false).unwrap(), 1500.into());
        let spelling = of_column(&["1,500", "12.75"]).unwrap();
        assert_eq!(spelling.read("1,500", false).unwrap(), 1500.into());
    }

    #[test]
    fn cells_that_disagree_tell_nothing() {
        let spelling = of_column(&["1.5", "2,5"]).unwrap();
        assert!(spelling.read("1.500", false).unwrap_err().contains("could mean"));
        assert_eq!(spelling.read("2,5", false).unwrap().as_f64(), Some(2.5));
    }

    #[test]
    fn whole_numbers_and_words_tell_nothing() {
        assert_eq!(of_column(&["12", "1.500", "", "cheap"]), None);
    }
}
