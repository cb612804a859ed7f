//! Reads JSON from outside without rounding its integers. It is not part of the stable API.
//!
//! `serde_json` reads an integer that needs more than 64 bits as a float, which changes its last
//! digits. Such a *long integer* is nearly always an id, so it is read here as the string of its
//! digits. A schema that wants a number then refuses it, and names the field.
//!
//! `serde_json`'s feature `arbitrary_precision` would keep the number. But it breaks floats in
//! flattened and untagged types, in every crate of a program that embeds llm-do.

use std::{borrow::Cow, ops::Range};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use crate::events::ToolCall;

/// What an error says of a long integer where a number is wanted. It follows the field's name.
pub const TOO_LONG: &str = "is an integer of over 64 bits, which would lose digits as a number; \
    give the field the type `string`, or write it with an exponent if it may be rounded";

/// The smallest long integer, which is just below `i64::MIN`, has this many digits.
const MIN_DIGITS: usize = 19;
const BOUNDS: [&str; 4] = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
const CHOICES: [&str; 2] = ["enum", "const"];

/// Whether `text` is an integer, as JSON writes it, that does not fit in 64 bits.
pub fn is_long_integer(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    digits.len() >= MIN_DIGITS
        && !digits.starts_with('0')
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && text.parse::<i64>().is_err()
        && text.parse::<u64>().is_err()
}

/// The float that is written with the very digits of this long integer, as a round one is.
pub fn as_float(long_integer: &str) -> Option<f64> {
    long_integer.parse().ok().filter(|float: &f64| float.to_string() == long_integer)
}

/// Like [`serde_json::from_slice`], with each long integer as a string.
///
/// # Errors
///
/// `json` is not a `T`.
pub fn from_slice<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    let Cow::Owned(quoted) = quote(json) else { return serde_json::from_slice(json) };
    // Check the syntax of the original, so that an error has its true column.
    serde_json::from_slice::<IgnoredAny>(json)?;
    let mut value = serde_json::from_slice(&quoted)?;
    restore_bounds(&mut value);
    serde_json::from_value(value)
}

/// [`from_slice`], for text.
///
/// # Errors
///
/// `json` is not a `T`.
pub fn from_str<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    from_slice(json.as_bytes())
}

/// The first value in `text` and the text after it, or `None` if only spaces are left.
///
/// # Errors
///
/// `text` does not begin with JSON.
pub fn split_first(text: &str) -> serde_json::Result<Option<(Value, &str)>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    if values.next().transpose()?.is_none() {
        return Ok(None);
    }
    let (first, rest) = text.split_at(values.byte_offset());
    Ok(Some((from_str(first)?, rest)))
}

/// Like [`ToolCall::parse`], with each long integer as a string.
pub fn tool_call(id: impl Into<String>, name: impl Into<String>, args: &str) -> ToolCall {
    match from_str(args) {
        Ok(args) => ToolCall::new(id, name, args),
        Err(_) => ToolCall::parse(id, name, args),
    }
}

/// `json` with each long integer as a string, for a reader that does its own parsing. What is not
/// JSON stays as it is.
pub fn rewrite(json: String) -> String {
    if !has_long_integer(&json) {
        return json;
    }
    from_str::<Value>(&json).map_or(json, |value| value.to_string())
}

/// Whether `json` has a long integer outside its strings.
pub fn has_long_integer(json: &str) -> bool {
    long_integers(json.as_bytes()).next().is_some()
}

/// The first long integer of `json` that `schema` would check wrongly as a float: one that rounds to
/// a number of the schema, or any if the schema asks for multiples.
pub(crate) fn beyond_checking<'a>(json: &'a str, schema: &Value) -> Option<&'a str> {
    long_integers(json.as_bytes()).map(|token| &json[token]).find(|digits| {
        let float = digits.parse().ok();
        let is_exact = as_float(digits).is_some_and(is_round);
        any_field(schema, &|_, key, value| {
            let is_near = || listed(value).iter().any(|own| own.as_f64() == float);
            let compares = BOUNDS.contains(&key) || CHOICES.contains(&key);
            key == "multipleOf" && value.is_number() || compares && !is_exact && is_near()
        })
    })
}

/// Whether `schema` compares a number with a long integer, whose digits it has not kept as a number.
pub fn compares_long_integers(schema: &Value) -> bool {
    any_field(schema, &|fields, key, value| {
        let takes_text = fields
            .get("type")
            .is_some_and(|names| listed(names).iter().any(|name| name == "string"));
        let is_long = |choice: &Value| choice.as_str().is_some_and(is_long_integer);
        // The bounds of a 64-bit field are often written one too far out.
        let is_rounded = |bound: f64| bound.abs() > 2_f64.powi(64) && !is_round(bound);
        CHOICES.contains(&key) && !takes_text && listed(value).iter().any(is_long)
            || BOUNDS.contains(&key) && value.as_f64().is_some_and(is_rounded)
    })
}

/// Whether it has so few digits ahead of its zeros that a float has kept them all.
fn is_round(float: f64) -> bool {
    float.abs().to_string().trim_end_matches('0').len() <= f64::DIGITS as usize
}

fn listed(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Whether `test` holds for an object at any depth, with one of its keys and that key's value.
fn any_field(value: &Value, test: &impl Fn(&Map<String, Value>, &str, &Value) -> bool) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| any_field(item, test)),
        Value::Object(fields) => {
            fields.iter().any(|(key, field)| test(fields, key, field) || any_field(field, test))
        }
        _ => false,
    }
}

/// `json` without the spaces between its tokens. Its numbers stay as they were written.
pub(crate) fn compact(json: &str) -> String {
    let tokens = tokens(json.as_bytes()).map(|token| &json[token]);
    tokens.filter(|token| !token.trim_ascii().is_empty()).collect()
}

/// Makes floats again of the long integers that are the bounds of a JSON Schema, since a string
/// there would make the schema invalid. Schemas for 64-bit fields often have such bounds.
pub fn restore_bounds(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(restore_bounds),
        Value::Object(fields) => {
            let is_schema = describes_a_number(fields);
            for (key, field) in fields {
                if is_schema
                    && BOUNDS.contains(&key.as_str())
                    && let Some(digits) = field.as_str().filter(|text| is_long_integer(text))
                    && let Ok(bound) = digits.parse::<f64>()
                {
                    *field = bound.into();
                }
                restore_bounds(field);
            }
        }
        _ => {}
    }
}

fn describes_a_number(fields: &Map<String, Value>) -> bool {
    let is_numeric = |name: &Value| name == "integer" || name == "number";
    match fields.get("type") {
        Some(Value::Array(names)) => names.iter().any(is_numeric),
        name => name.is_some_and(is_numeric),
    }
}

fn quote(json: &[u8]) -> Cow<'_, [u8]> {
    let mut quoted = Vec::new();
    let mut copied = 0;
    for integer in long_integers(json) {
        quoted.extend_from_slice(&json[copied..integer.start]);
        copied = integer.end;
        quoted.push(b'"');
        quoted.extend_from_slice(&json[integer]);
        quoted.push(b'"');
    }
    if quoted.is_empty() {
        return json.into();
    }
    quoted.extend_from_slice(&json[copied..]);
    quoted.into()
}

fn long_integers(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    // Every streamed event comes through here, and nearly none needs to be split into tokens.
    let searched = if may_have_long_integer(json) { json } else { &[] };
    tokens(searched).filter(|token| {
        json[token.start] != b'"' && str::from_utf8(&json[token.clone()]).is_ok_and(is_long_integer)
    })
}

/// Whether enough digits stand in a row. This is quick, since it skips most other bytes.
pub fn may_have_long_integer(bytes: &[u8]) -> bool {
    let mut start = 0;
    while let Some(window) = bytes.get(start..start + MIN_DIGITS) {
        match window.iter().rposition(|byte| !byte.is_ascii_digit()) {
            Some(other) => start += other + 1,
            None => return true,
        }
    }
    false
}

/// Splits `json` into strings, numbers, and single bytes of all else.
fn tokens(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end;
        let rest = &json[start..];
        end += match rest.first()? {
            b'"' => length_of_string(rest),
            b'-' | b'0'..=b'9' => {
                rest.iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count()
            }
            _ => 1,
        };
        Some(start..end)
    })
}

/// The length of the string that `json` begins with, its quotes included.
fn length_of_string(json: &[u8]) -> usize {
    let mut at = 1;
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    json.len()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_integer_past_64_bits_becomes_a_string() {
        for (written, read) in [
            ("18446744073709551615", json!(u64::MAX)),
            ("18446744073709551616", json!("18446744073709551616")),
            ("-9223372036854775808", json!(i64::MIN)),
            ("-9223372036854775809", json!("-9223372036854775809")),
            ("100000000000000000000.0", json!(1e20)),
            ("100000000000000000000e1", json!(1e21)),
            ("0.500000000000000000000", json!(0.5)),
            (r#""a\" 89014103211118510720 b""#, json!("a\" 89014103211118510720 b")),
            (r#"["\\",89014103211118510720]"#, json!(["\\", "89014103211118510720"])),
        ] {
            assert_eq!(from_str::<Value>(written).ok(), Some(read), "{written}");
        }
    }

    #[test]
    fn broken_json_stays_broken() {
        for broken in
            ["{89014103211118510720: 1}", "089014103211118510720", "[89014103211118510720"]
        {
            assert!(from_str::<Value>(broken).is_err(), "{broken}");
            assert_eq!(rewrite(broken.into()), broken);
        }
    }

    #[test]
    fn a_bound_stays_a_number_only_in_a_schema() {
        let schema = from_str::<Value>(r#"[{"type":"integer","maximum":100000000000000000000}]"#);
        assert_eq!(schema.ok(), Some(json!([{ "type": "integer", "maximum": 1e20 }])));
        let data = from_str::<Value>(r#"{"maximum":100000000000000000000}"#);
        assert_eq!(data.ok(), Some(json!({ "maximum": "100000000000000000000" })));
    }

    #[test]
    fn compacting_keeps_digits_and_strings() {
        let written = "{ \"é \\\" \": [ 89014103211118510720,\n true ] }";
        assert_eq!(compact(written), r#"{"é \" ":[89014103211118510720,true]}"#);
    }

    #[test]
    fn a_schema_that_has_lost_digits_is_found() {
        for (schema, expected) in [
            (r#"{"enum":[89014103211118510720]}"#, true),
            (r#"{"items":{"type":"integer","const":89014103211118510720}}"#, true),
            (r#"{"type":"integer","maximum":89014103211118510720}"#, true),
            (r#"{"type":"string","enum":["89014103211118510720"]}"#, false),
            (r#"{"type":"integer","maximum":100000000000000000000}"#, false),
            (r#"{"type":"integer","exclusiveMaximum":18446744073709551616}"#, false),
        ] {
            assert_eq!(compares_long_integers(&from_str(schema).unwrap()), expected, "{schema}");
        }
    }

    #[test]
    fn an_integer_that_rounds_to_a_bound_cannot_be_checked() {
        let schema = json!({ "maximum": 1e20 });
        assert!(beyond_checking("[100000000000000000001]", &schema).is_some());
        assert!(
            beyond_checking("[100000000000000000000, 89014103211118510720]", &schema).is_none()
        );
        assert!(beyond_checking("89014103211118510721", &json!({ "multipleOf": 2 })).is_some());
    }
}
