//! Mends JSON text that other programs write, and compares JSON values.

use std::borrow::Cow;

use serde_json::Value;

/// Replaces each escaped lone surrogate in `json` with U+FFFD. JavaScript writes those when it cuts
/// a string in the middle of an emoji, and serde_json rejects them.
pub fn without_lone_surrogates(json: &[u8]) -> Cow<'_, [u8]> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (Cow::Borrowed(json), 0);
    while let Some(gap) =
        json.get(at..).and_then(|rest| rest.iter().position(|&byte| byte == b'\\'))
    {
        at += gap;
        at += match unit_at(at) {
            Some(0xd800..=0xdbff) if matches!(unit_at(at + 6), Some(0xdc00..=0xdfff)) => 12,
            Some(0xd800..=0xdfff) => {
                mended.to_mut()[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            _ => 2,
        };
    }
    mended
}

/// Whether `whole` has every field of `part`, at any depth. A list must have the same items in order.
/// A text in `part` also stands for the number or the boolean that it spells, as a table's cell does.
pub fn is_subset(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(part), Value::Object(whole)) => {
            part.iter().all(|(key, field)| whole.get(key).is_some_and(|own| is_subset(field, own)))
        }
        (Value::Array(part), Value::Array(whole)) => {
            part.len() == whole.len()
                && part.iter().zip(whole).all(|(item, own)| is_subset(item, own))
        }
        (Value::Number(part), Value::Number(whole)) if part.is_f64() || whole.is_f64() => {
            part.as_f64() == whole.as_f64()
        }
        (Value::String(text), Value::Number(_) | Value::Bool(_)) => {
            serde_json::from_str(&text.to_lowercase())
                .is_ok_and(|spelt: Value| !spelt.is_string() && is_subset(&spelt, whole))
        }
        _ => part == whole,
    }
}
