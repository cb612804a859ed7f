//! The parts of an argument's value that a pattern is matched against.

use serde_json::Value;

/// The items of a list, and of the lists in it. Any other value is its own one item.
pub(super) fn items(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(list) => list.iter().flat_map(items).collect(),
        other => vec![other],
    }
}

/// The texts, numbers and booleans in `value`, at any depth.
pub(super) fn leaves(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(list) => list.iter().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values().flat_map(leaves).collect(),
        Value::Null => Vec::new(),
        other => vec![other],
    }
}
