//! JSON with comments, as editors keep their settings in.

use std::collections::HashSet;

use jsonc_parser::{Scanner, ScannerOptions, tokens::Token};

/// `text` with spaces in place of its comments, so that all else keeps its line and column.
pub(super) fn blank_out(text: String, also_last_commas: bool) -> String {
    let (mut scanner, mut blanks, mut comma) =
        (Scanner::new(&text, &ScannerOptions::default()), Vec::new(), None);
    // A fault is left for the parser, which says more about it.
    while let Ok(Some(token)) = scanner.scan() {
        let place = scanner.token_start()..scanner.token_end();
        match token {
            Token::CommentLine(_) | Token::CommentBlock(_) => blanks.push(place),
            Token::CloseBrace | Token::CloseBracket => {
                blanks.extend(comma.take().filter(|_| also_last_commas));
            }
            token => comma = (token == Token::Comma).then_some(place),
        }
    }
    blanks.sort_by_key(|place| place.start);
    let (mut blanked, mut from) = (String::with_capacity(text.len()), 0);
    for place in blanks {
        blanked.push_str(&text[from..place.start]);
        from = place.end;
        blanked.extend(text[place].chars().map(|letter| if letter == '\n' { letter } else { ' ' }));
    }
    blanked + &text[from..]
}

/// The keys that occur twice in one object, where the later one silently wins.
pub(super) fn repeated_keys(text: &str) -> Vec<String> {
    let (mut scanner, mut last) = (Scanner::new(text, &ScannerOptions::default()), String::new());
    let (mut objects, mut repeated) = (Vec::<HashSet<String>>::new(), Vec::new());
    while let Ok(Some(token)) = scanner.scan() {
        match token {
            Token::OpenBrace => objects.push(HashSet::new()),
            Token::CloseBrace => drop(objects.pop()),
            Token::String(text) => last = text.into_owned(),
            Token::Colon if objects.last_mut().is_some_and(|keys| !keys.insert(last.clone())) => {
                repeated.push(last.clone());
            }
            _ => {}
        }
    }
    repeated
}
