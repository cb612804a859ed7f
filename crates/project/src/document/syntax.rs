//! Parses YAML and JSON, with hints for common mistakes in each.

use std::path::Path;

use llm_do_runtime::exact_json;
use serde_json::Value;
use serde_saphyr::{MessageFormatter, UserMessageFormatter};

use super::locate::{Places, place_in, yaml_options};
use crate::diagnostic::Diagnostic;

/// A long integer is read as the string of its digits, as [`exact_json`] reads it in JSON.
pub(super) fn yaml(path: &Path, text: &str) -> Result<Value, Diagnostic> {
    let Some(quoted) = quote_long_integers(text) else { return plain_yaml(path, text) };
    let mut value = plain_yaml(path, &quoted)?;
    exact_json::restore_bounds(&mut value);
    Ok(value)
}

/// `None` if `text` is not YAML, or is sure to have no long integer.
fn quote_long_integers(text: &str) -> Option<String> {
    if !exact_json::may_have_long_integer(text.as_bytes()) {
        return None;
    }
    let mut quoted = String::new();
    let mut copied = 0;
    for number in Places::of(text)?.large_numbers() {
        let digits = text.get(number.clone())?.trim_start_matches('+');
        if exact_json::is_long_integer(digits) {
            quoted.extend([text.get(copied..number.start)?, "'", digits, "'"]);
            copied = number.end;
        }
    }
    Some(quoted + &text[copied..])
}

fn plain_yaml(path: &Path, text: &str) -> Result<Value, Diagnostic> {
    serde_saphyr::from_str_with_options(text, yaml_options()).map_err(|error| {
        let place = error
            .location()
            .and_then(|at| place_in(text, at.line() as usize, at.column() as usize));
        let line = place.as_ref().map_or("", |place| &place.source_line);
        let cause = UserMessageFormatter.format_message(&error);
        let hint = match line.split_once(": ") {
            _ if line.trim_start_matches(' ').starts_with('\t') => {
                "indent with spaces, not tabs".into()
            }
            _ if cause.contains("out of range") => "put so long a number in quotes".into(),
            _ if cause.contains("duplicate") => "keep one of the two".into(),
            Some((key, value)) if needs_quotes(value.trim()) => {
                format!("quote the value: {}: {:?}", key.trim(), value.trim())
            }
            _ => {
                "check the indentation, quotes and brackets on this line and the one before".into()
            }
        };
        Diagnostic::error(format!("invalid YAML: {cause}")).with_hint(hint).in_file(path, place)
    })
}

fn needs_quotes(value: &str) -> bool {
    let is_plain = !value.starts_with(['"', '\'', '[', '{']);
    is_plain
        && (value.contains(": ")
            || value.ends_with(':')
            || value.starts_with(['*', '&', '@', '`', '%', '!', '>', '|']))
}

pub(super) fn json(path: &Path, text: &str) -> Result<Value, Diagnostic> {
    exact_json::from_str(text).map_err(|error| {
        let mut place = place_in(text, error.line(), error.column());
        let mut culprit = None;
        if let Some(place) = &mut place {
            // serde_json's column counts bytes, so convert it to characters.
            let before =
                &place.source_line[..place.source_line.floor_char_boundary(place.column - 1)];
            culprit = place.source_line[before.len()..].chars().next();
            place.column = before.chars().count() + 1;
        }
        let cause = error.to_string();
        let cause = cause.split(" at line ").next().unwrap_or_default();
        let hint = match culprit {
            _ if text.trim().is_empty() => "the file is empty",
            _ if cause == "trailing comma" => "remove the comma before this",
            _ if cause == "invalid escape" => r"write a backslash as \\, or use / in paths",
            Some('/') => "this JSON file cannot have comments",
            Some('#') => "JSON has no comments that begin with #",
            Some('\'' | '“' | '”' | '‘' | '’') => "JSON needs straight double quotes",
            Some(space) if space.is_whitespace() && !space.is_ascii() => {
                "replace this special space with a plain one"
            }
            _ => "check the commas, quotes and brackets here and on the line before",
        };
        Diagnostic::error(format!("invalid JSON: {cause}")).with_hint(hint).in_file(path, place)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_integer_in_yaml_is_the_string_of_its_digits() {
        for id in ["89014103211118510720", "-89014103211118510720", &"7".repeat(60)] {
            let text = format!("é: &id {id}\nsame: [*id, '{id}', 1.5]\nwords: card {id}\n");
            let expected = json!({ "é": id, "same": [id, id, 1.5], "words": format!("card {id}") });
            assert_eq!(yaml(Path::new("a.yaml"), &text).ok(), Some(expected));
        }
    }
}
