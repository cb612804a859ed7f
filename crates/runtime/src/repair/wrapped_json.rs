//! Finds the JSON of an answer among the words around it.

use serde_json::Value;

/// Each attempt may scan the rest of the text, so their number is limited.
const MAX_TRIES: usize = 100;

/// The one object or array in `text` that is of the schema's type. `None` if there are several
/// that differ, or if some JSON is broken: a piece of broken JSON is not the answer.
pub(crate) fn find_json(text: &str, schema: &Value) -> Option<Value> {
    let (mut rest, mut found) = (text, None);
    for _ in 0..MAX_TRIES {
        let Some(start) = rest.find(['{', '[']) else { return found };
        rest = &rest[start..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let Some(Ok(value)) = values.next() else {
            rest = &rest[1..];
            if rest.trim_start().starts_with(['"', '{', '[']) {
                return None;
            }
            continue;
        };
        rest = &rest[values.byte_offset()..];
        let kind = if value.is_object() { "object" } else { "array" };
        if schema["type"].as_str().is_none_or(|wanted| wanted == kind) {
            if found.as_ref().is_some_and(|first| *first != value) {
                return None;
            }
            found = Some(value);
        }
    }
    None
}
