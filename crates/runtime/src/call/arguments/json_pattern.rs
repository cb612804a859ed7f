//! An allow rule's pattern over the arguments' compact JSON, such as `*"to":"*@corp.test"*`.
//!
//! As plain text, its `*` would run on from one argument into the next. So the pattern is also read
//! as loose JSON, and each argument that it names must fit its own piece of the pattern.

use serde_json::Value;

use super::values::leaves;
use crate::call::wildcards::{
    hides_a_host, hides_an_address, is_anything, parts, wildcard_matches,
};

/// What a piece of a pattern asks of a value.
#[derive(Debug)]
enum Shape {
    Any,
    /// A pattern for the JSON text of a value, without a string's quotes.
    Text(String),
    List(Vec<Shape>),
    Object {
        /// Patterns for the names of fields, each with the shape of its value.
        named: Vec<(String, Shape)>,
        /// It may have no other field.
        is_closed: bool,
    },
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
    if named.is_empty() {
        return fits_all_arguments(pattern.trim_start_matches('{').trim_end_matches('}'), args);
    }
    Shape::Object { named, is_closed: pattern.strip_prefix('{').is_some_and(is_closed) }.fits(args)
}

/// A pattern that names no argument cannot say which text it means, so it means all of them. If it
/// has an `@`, it means all addresses.
fn fits_all_arguments(pattern: &str, args: &Value) -> bool {
    if is_anything(pattern) {
        return true;
    }
    let values = leaves(args);
    let mut texts: Vec<_> = values.iter().filter_map(|value| value.as_str()).collect();
    texts.retain(|text| !text.is_empty());
    if pattern.contains('@') {
        texts = texts.into_iter().flat_map(parts).filter(|word| word.contains('@')).collect();
    }
    if texts.is_empty() {
        return values.iter().any(|value| wildcard_matches(pattern, &value.to_string()));
    }
    // The quotes of `*"staging"*` are those around a text.
    let start = pattern.strip_prefix("*\"").unwrap_or(pattern);
    let inside = start.strip_suffix("\"*").unwrap_or(start);
    texts.into_iter().all(|text| fits_text(inside, text))
}

fn fits_text(pattern: &str, text: &str) -> bool {
    let json = Value::from(text).to_string();
    wildcard_matches(pattern, &json[1..json.len() - 1])
        && !hides_an_address(pattern, text)
        && !hides_a_host(pattern, text)
}

/// Whether the object whose `{` comes just before `rest` ends with no `*` among its fields.
fn is_closed(mut rest: &str) -> bool {
    let mut depth = 0_usize;
    while let Some(at) = rest.find(['"', '*', '{', '[', '}', ']']) {
        let (mark, after) = rest[at..].split_at(1);
        rest = after;
        match (mark, depth) {
            ("\"", _) => rest = split_string(rest).1,
            ("*", 0) => return false,
            ("*", _) => {}
            ("{" | "[", _) => depth += 1,
            (_, 0) => return true,
            _ => depth -= 1,
        }
    }
    false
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
        let is_closed = is_closed(object);
        *rest = object;
        return object_shape(rest, is_closed);
    }
    if let Some(list) = text.strip_prefix('[') {
        *rest = list;
        return list_shape(rest);
    }
    let (bare, after) = rest.split_at(rest.find([',', '}', ']', '"']).unwrap_or(rest.len()));
    *rest = after;
    if bare.trim_matches('*').is_empty() { Shape::Any } else { Shape::Text(bare.to_owned()) }
}

fn object_shape(rest: &mut &str, is_closed: bool) -> Shape {
    let shape = Shape::Object { named: fields(rest, false), is_closed };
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
        match if begins_with_a_field(next) { object_shape(rest, false) } else { shape(rest) } {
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
            (Self::Object { named, is_closed }, Value::Object(fields)) => {
                let is_named =
                    |own: &String| named.iter().any(|(name, _)| wildcard_matches(name, own));
                let is_there = |(name, shape): &(String, Self)| {
                    fields
                        .iter()
                        .any(|(own, value)| wildcard_matches(name, own) && shape.fits(value))
                };
                named.iter().all(is_there) && (!is_closed || fields.keys().all(is_named))
            }
            (Self::Text(pattern), Value::String(text)) => fits_text(pattern, text),
            (Self::Text(pattern), _) => wildcard_matches(pattern, &value.to_string()),
            (Self::List(_) | Self::Object { .. }, _) => false,
        }
    }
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
            (r#"*"staging"*"#, json!({ "target": "staging", "n": 2 })),
            (r#"{"to":"*@corp.test",*}"#, json!({ "to": "a@corp.test", "subject": "Hi" })),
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
            ("*corp.test*", stray.clone()),
            ("*@corp.test*", stray),
            ("*staging*", json!({ "target": "live", "note": "not staging" })),
            ("*staging*", json!({ "staging": false })),
            (
                r#"{"to":"*@corp.test"}"#,
                json!({ "to": "a@corp.test", "bcc": "x@else.test", "subject": "a@corp.test" }),
            ),
            (r#"*"in":{"a":"*"}*"#, json!({ "in": { "a": "1", "b": "2" } })),
            (r#"*"to":"*corp.test"*"#, json!({ "to": "x@else.test, a@corp.test" })),
            (to, json!({ "to": "x@else.test(@corp.test" })),
            (r#"*"at":"https://*.a.test/*"*"#, json!({ "at": "https://b.test/.a.test/x" })),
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
