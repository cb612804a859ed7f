//! Whether an answer is the one that is wanted. A cell is text, and stands for the value that it spells.

use llm_do_host::project::runtime::{exact_json, json::is_subset};
use serde_json::Value;

pub(super) struct Equals {
    pub(super) text: String,
    pub(super) ignores_case: bool,
    /// The text is one cell of a row, which may hold an object or a list.
    pub(super) is_cell: bool,
}

impl Equals {
    /// `is_json` says that the agent has an output schema.
    pub(super) fn holds(&self, answer: &str, is_json: bool) -> bool {
        let [text, answer] = [&self.text, answer].map(|it| folded(it.trim(), self.ignores_case));
        // In plain text, `1.0` is not `1`.
        let may_be_spelt_otherwise =
            |value: &Value| is_json || (self.is_cell && (value.is_object() || value.is_array()));
        text == answer
            || exact_json::from_str(&answer).is_ok_and(|value: Value| {
                may_be_spelt_otherwise(&value) && is_equal(&text.into(), &value)
            })
    }
}

pub(super) fn folded(text: &str, ignores_case: bool) -> String {
    if ignores_case { text.to_lowercase() } else { text.into() }
}

/// The text of an answer that is a JSON string.
pub(super) fn text_in(answer: &str) -> Option<String> {
    serde_json::from_str(answer).ok()
}

/// Whether `value` has all that `wanted` has, at any depth.
pub(super) fn has_fields(wanted: &Value, value: &Value) -> bool {
    is_subset(&typed_like(wanted, value), value)
}

/// Whether `value` has all that `wanted` has, and no more.
pub(super) fn is_equal(wanted: &Value, value: &Value) -> bool {
    let wanted = typed_like(wanted, value);
    is_subset(&wanted, value) && has_no_more(&wanted, value)
}

/// `wanted`, with each text read as JSON where `value` has an object, a list or null.
fn typed_like(wanted: &Value, value: &Value) -> Value {
    match (wanted, value) {
        (Value::String(text), Value::Null) if text.is_empty() => Value::Null,
        (Value::String(text), Value::Object(_) | Value::Array(_) | Value::Null) => {
            exact_json::from_str(text).unwrap_or_else(|_| wanted.clone())
        }
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .map(|(key, field)| (key.clone(), typed_like(field, &value[key])))
            .collect(),
        (Value::Array(items), Value::Array(_)) => {
            items.iter().enumerate().map(|(at, item)| typed_like(item, &value[at])).collect()
        }
        _ => wanted.clone(),
    }
}

/// Whether `value`, of which `wanted` is a subset, has no further field at any depth.
fn has_no_more(wanted: &Value, value: &Value) -> bool {
    match (wanted, value) {
        (Value::Object(wanted), Value::Object(fields)) => fields
            .iter()
            .all(|(key, field)| wanted.get(key).is_some_and(|wanted| has_no_more(wanted, field))),
        (Value::Array(wanted), Value::Array(items)) => {
            wanted.iter().zip(items).all(|(wanted, item)| has_no_more(wanted, item))
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cell(text: &str) -> Equals {
        Equals { text: text.into(), ignores_case: false, is_cell: true }
    }

    #[test]
    fn an_object_in_a_cell_may_be_spelt_in_any_way() {
        let wanted = cell(r#"{"a":1,"b":[2]}"#);
        assert!(wanted.holds(r#"{ "b": [2], "a": 1.0 }"#, false));
        assert!(!wanted.holds(r#"{"a":1,"b":[2],"c":3}"#, false));
    }

    #[test]
    fn a_number_is_compared_by_its_value_only_under_a_schema() {
        assert!(cell("1.0").holds("1", true) && cell("True").holds("true", true));
        assert!(!cell("1.0").holds("1", false));
    }

    #[test]
    fn a_cell_in_a_field_stands_for_its_list_or_for_null() {
        let wanted = json!({ "tags": r#"["a"]"#, "note": "" });
        assert!(is_equal(&wanted, &json!({ "tags": ["a"], "note": null })));
        assert!(!has_fields(&wanted, &json!({ "tags": ["b"], "note": null })));
        assert!(!has_fields(&wanted, &json!({ "tags": ["a"] })));
    }
}
