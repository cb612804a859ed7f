//! The JSON Schemas of what the built-in tools give to code, from which a script's types are made.

use serde_json::{Map, Value, json};

pub(crate) fn text() -> Value {
    json!({ "type": "string" })
}

pub(crate) fn list_of(item: Value) -> Value {
    json!({ "type": "array", "items": item })
}

/// An object that has all of `fields`, each a name and a type.
pub(crate) fn object(fields: &[(&str, &str)]) -> Value {
    let properties: Map<_, _> =
        fields.iter().map(|&(name, kind)| (name.into(), json!({ "type": kind }))).collect();
    let required: Vec<_> = properties.keys().cloned().collect();
    json!({ "type": "object", "properties": properties, "required": required })
}
