//! An allow rule's pattern over the arguments' compact JSON, such as `*"to":"*@corp.test"*`.
//!
//! As plain text, its `*` would run on from one argument into the next. So the pattern is also read
//! as loose JSON, and each argument that it names must fit its own piece of the pattern.

use serde_json::Value;

use super::{is_separator, leaves, parts};
use crate::call::rules::wildcard_matches;

/// What a piece of a pattern asks of a value.
#[derive(Debug)]
enum Shape {
    Any,
    /// A pattern for the JSON text of a value, without a string's quotes.
    Text(String),
    List(Vec<Shape>),
    /// Patterns for the names of fields, each with the shape of its value.
    Object(Vec<(String, Shape)>),
}

/// Whether the JSON of some object matches the pattern.
pub(super) fn can_match(pattern: &str) -> bool {
    pattern.starts_with(['*', '{']) && pattern.ends_with(['*', '}'])
}

pub(super) fn allows(pattern: &str, args: &Value) -> bool {
    if !wildcard_matches(pattern, &args.to_string()) {
        return false;
    }
    // In `*"to"*@corp.test*`, the `*` stands for the colon too.
    let names = args.as_object().into_iter().flat_map(|args| args.keys());
    let pattern = names.fold(pattern.to_owned(), |pattern, name| {
        pattern.replace(&format!("*\"{name}\"*"), &format!("*\"{name}\":*"))
    });
    let named = fields(&mut pattern.as_str(), true);
    if named.is_empty() && pattern.contains('@') {
        return has_only_addresses_like(&pattern.replace('"', ""), args);
    }
    Shape::Object(named).fits(args)
}

/// A pattern that names no argument cannot say which address it means, so it means all of them.
fn has_only_addresses_like(pattern: &str, args: &Value) -> bool {
    let words = leaves(args).into_iter().filter_map(Value::as_str).flat_map(parts);
    words.filter(|word| word.contains('@')).all(|word| wildcard_matches(pattern, word))
}

/// Reads fields up to the `}` that ends their object, or for the arguments themselves, to the end.
fn fields(rest: &mut &str, is_top: bool) -> Vec<(String, Shape)> {
    let mut found = Vec::new();
    while let Some((before, after)) = rest.split_once("\":") {
        if let Some(end) = before.find(['}', ']']).filter(|_| !is_top) {
            *rest = &rest[end..];
            break;
        }
        let start = before.rfind('"').or(before.rfind('*')).map_or(0, |at| at + 1);
        *rest = after;
        found.push((before[start..].to_owned(), shape(rest)));
    }
    found
}

/// Splits `text` at its first quote that is not escaped.
fn split_string(text: &str) -> (&str, &str) {
    let mut letters = text.char_indices();
    while let Some((at, letter)) = letters.next() {
        match letter {
            '"' => return (&text[..at], &text[at + 1..]),
            '\\' => drop(letters.next()),
            _ => {}
        }
    }
    (text, "")
}

fn begins_with_a_field(text: &str) -> bool {
    text.strip_prefix('"').is_some_and(|text| split_string(text).1.starts_with(':'))
}

fn shape(rest: &mut &str) -> Shape {
    let text = rest.trim_start_matches('*');
    if begins_with_a_field(text) {
        return Shape::Any;
    }
    if let Some(string) = text.strip_prefix('"') {
        let (string, after) = split_string(string);
        *rest = after;
        return Shape::Text(string.to_owned());
    }
    if let Some(object) = text.strip_prefix('{') {
        *rest = object;
        return object_shape(rest);
    }
    if let Some(list) = text.strip_prefix('[') {
        *rest = list;
        return list_shape(rest);
    }
    let (bare, after) = rest.split_at(rest.find([',', '}', ']', '"']).unwrap_or(rest.len()));
    *rest = after;
    if bare.trim_matches('*').is_empty() { Shape::Any } else { Shape::Text(bare.to_owned()) }
}

fn object_shape(rest: &mut &str) -> Shape {
    let shape = Shape::Object(fields(rest, false));
    *rest = rest.strip_prefix('}').unwrap_or(rest);
    shape
}

fn list_shape(rest: &mut &str) -> Shape {
    let mut shapes = Vec::new();
    loop {
        let next = rest.trim_start_matches(['*', ',', '}']);
        if next.is_empty() || next.starts_with(']') {
            *rest = next.strip_prefix(']').unwrap_or(next);
            return if shapes.is_empty() { Shape::Any } else { Shape::List(shapes) };
        }
        let before = rest.len();
        *rest = rest.trim_start_matches([',', '}']);
        match if begins_with_a_field(next) { object_shape(rest) } else { shape(rest) } {
            Shape::Any => {}
            shape => shapes.push(shape),
        }
        if rest.len() == before {
            // Nothing here can be read, so no item is known to fit.
            return Shape::List(Vec::new());
        }
    }
}

impl Shape {
    fn fits(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Any, _) => true,
            (Self::List(shapes), Value::Array(list)) => {
                !list.is_empty()
                    && list.iter().all(|item| shapes.iter().any(|shape| shape.fits(item)))
            }
            (_, Value::Array(list)) => !list.is_empty() && list.iter().all(|item| self.fits(item)),
            (Self::Object(named), Value::Object(fields)) => named.iter().all(|(name, shape)| {
                fields.iter().any(|(own, value)| wildcard_matches(name, own) && shape.fits(value))
            }),
            (Self::Text(pattern), Value::String(text)) => {
                let json = value.to_string();
                wildcard_matches(pattern, &json[1..json.len() - 1])
                    && !hides_an_address(pattern, text)
            }
            (Self::Text(pattern), _) => wildcard_matches(pattern, &value.to_string()),
            (Self::List(_) | Self::Object(_), _) => false,
        }
    }
}

/// Whether the pattern is for an address, and its `*` has matched a separator.
fn hides_an_address(pattern: &str, text: &str) -> bool {
    let separators = |text: &str| text.chars().filter(|&letter| is_separator(letter)).count();
    pattern.contains('@') && pattern.contains('*') && separators(text) > separators(pattern)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pattern_matches_the_arguments_that_it_names() {
        for (pattern, args) in [
            (r#"*"to":"*@corp.test"*"#, json!({ "subject": "Hi, you", "to": "a@corp.test" })),
            (r#"*"repo":"site"*"#, json!({ "owner": "us", "repo": "site" })),
            (r#"*"owner":"us"*"repo":"site"*"#, json!({ "owner": "us", "n": 1, "repo": "site" })),
            (r#"{"owner":"us","n":1}"#, json!({ "owner": "us", "n": 1 })),
            (r#"*"title":"Report*"*"#, json!({ "title": "Report for \"May\"" })),
            (r#"*"title":"Report*"#, json!({ "title": "Report for May" })),
            (r#"*"title":"a \"b\":*"*"#, json!({ "title": "a \"b\": c" })),
            (r#"*"dry":true*"#, json!({ "dry": true, "n": 1 })),
            (r#"*"dry"*"#, json!({ "dry": true })),
            (r#"*"a":*"b":2*"#, json!({ "a": [1], "b": 2 })),
            (r#"*"in":{*"repo":"site"*}*"n":1*"#, json!({ "in": { "repo": "site" }, "n": 1 })),
            (r#"*"to":["*@corp.test"]*"#, json!({ "to": ["a@corp.test", "b@corp.test"] })),
            (r#"*"to":[*"at":"a"*]*"n":1*"#, json!({ "to": [{ "at": "a" }], "n": 1 })),
            (r#"*"to":[{"at":"a"},{"at":"b"}]*"#, json!({ "to": [{ "at": "a" }, { "at": "b" }] })),
            (r#"*"cc":[]*"#, json!({ "cc": [] })),
            ("*staging*", json!({ "target": "staging-2" })),
            ("*@corp.test*", json!({ "to": "a@corp.test", "subject": "Hi" })),
            ("*", json!({ "to": "x@else.test" })),
        ] {
            assert!(allows(pattern, &args), "{pattern} on {args}");
        }
    }

    #[test]
    fn text_in_another_place_does_not_satisfy_it() {
        let to = r#"*"to":"*@corp.test"*"#;
        let stray = json!({ "to": "x@else.test", "subject": "for a@corp.test" });
        for (pattern, args) in [
            (to, stray.clone()),
            (r#"*to":"*@corp.test"*"#, stray.clone()),
            (r#"*"to":*@corp.test*"#, stray.clone()),
            (r#"*"to"*@corp.test*"#, stray.clone()),
            (r#"{"to":"*@corp.test"}"#, stray.clone()),
            ("*@corp.test*", stray),
            (to, json!({ "to": "x@else.test", "more": { "to": "a@corp.test" } })),
            (to, json!({ "to": "x@else.test", "a\"to": "a@corp.test" })),
            (to, json!({ "to": "x@else.test, a@corp.test" })),
            (to, json!({ "to": "x@else.test\na@corp.test" })),
            (r#"*"to":["*@corp.test"*"#, json!({ "to": ["a@corp.test", "x@else.test"] })),
            (r#"*"to":["*@corp.test"]*"#, json!({ "to": ["x@else.test", "a@corp.test"] })),
            (r#"*"dry":true*"#, json!({ "dry": false, "more": { "dry": true } })),
            (r#"*"in":{*"repo":"site"*"#, json!({ "in": { "repo": "x" }, "repo": "site" })),
        ] {
            assert!(wildcard_matches(pattern, &args.to_string()), "{pattern} on {args}");
            assert!(!allows(pattern, &args), "{pattern} on {args}");
        }
    }
}
