//! Turns text and queries into the terms of the index.

use std::collections::HashSet;

const MAX_QUERY_TERMS: usize = 256;

/// Stop words that are common in questions. In a small corpus they can be rare enough to outrank
/// the question's subject.
const FILLERS: &str = "a about am an and any are as at be by can could did do does for from get had has have how i \
    if in is it many me much my of on or our s should so that the their there this to us was we were what when where \
    which who whom why will with would you your";

/// Scripts that put no space between words: each character is a term, and a query looks for pairs.
fn is_unspaced(letter: char) -> bool {
    matches!(letter,
        '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// `text`, ready for a tokenizer that splits at spaces.
pub(super) fn spaced(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_unspaced(letter) { spaced.extend([' ', letter, ' ']) } else { spaced.push(letter) }
    }
    spaced
}

/// An FTS5 expression for any of the query's words. Each is quoted and holds only letters and
/// digits, so nothing in a query is ever syntax. `None` if it has no words.
pub(super) fn match_expression(query: &str) -> Option<String> {
    let query = spaced(&query.to_lowercase());
    let is_accent = |letter: char| matches!(letter, '\u{300}'..='\u{36f}');
    let words: Vec<_> = query
        .split(|letter: char| !letter.is_alphanumeric() && !is_accent(letter))
        .filter(|word| !word.is_empty())
        .collect();
    let is_filler = |word: &str| FILLERS.split(' ').any(|filler| filler == word);
    let only_fillers = words.iter().all(|word| is_filler(word));
    let singles = words
        .iter()
        .filter(|word| only_fillers || !is_filler(word))
        .map(|word| format!("\"{word}\""));
    let pairs =
        words.windows(2).filter(|pair| pair.iter().all(|word| word.starts_with(is_unspaced)));
    let mut seen = HashSet::new();
    let terms = pairs.map(|pair| format!("\"{}\"", pair.join(" "))).chain(singles);
    let terms: Vec<_> =
        terms.filter(|term| seen.insert(term.clone())).take(MAX_QUERY_TERMS).collect();
    (!terms.is_empty()).then(|| terms.join(" OR "))
}
