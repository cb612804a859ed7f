//! Anthropic binds a reply to only a part of JSON Schema, and refuses a schema with more in it.

use serde_json::{Map, Value};

/// The part of `schema` that it takes; the runtime still checks the rest. `None` where that part
/// would forbid a valid answer, as for an object with free keys.
pub(super) fn subset(schema: &Value) -> Option<Value> {
    let fields = schema.as_object()?;
    let is_object = schema["type"] == "object"
        || schema["type"].as_array().is_some_and(|types| types.contains(&"object".into()));
    let has_free_keys = !schema["properties"].is_object()
        || fields.get("additionalProperties").is_some_and(|more| more != false);
    let has_shape = ["type", "anyOf", "enum", "const"].iter().any(|key| fields.contains_key(*key));
    let is_beyond = ["$ref", "allOf", "oneOf", "patternProperties", "prefixItems"]
        .iter()
        .any(|key| fields.contains_key(*key));
    if !has_shape
        || is_beyond
        || (is_object && has_free_keys)
        || (schema["type"] == "array" && !fields.contains_key("items"))
    {
        return None;
    }
    let mut literals =
        schema["enum"].as_array().into_iter().flatten().chain(fields.get("const")).peekable();
    let has_literals = literals.peek().is_some();
    if literals.any(|literal| literal.is_object() || literal.is_array()) {
        return None;
    }
    let mut kept = Map::new();
    for (key, value) in fields {
        let value = match key.as_str() {
            "type" if has_literals => continue,
            "type" | "description" | "enum" | "const" | "required" => value.clone(),
            "items" => subset(value)?,
            "anyOf" => value.as_array()?.iter().map(subset).collect::<Option<_>>()?,
            "properties" => value
                .as_object()?
                .iter()
                .map(|(name, field)| Some((name, subset(field)?)))
                .collect::<Option<_>>()?,
            _ => continue,
        };
        kept.insert(key.clone(), value);
    }
    kept.extend(is_object.then(|| ("additionalProperties".into(), false.into())));
    Some(kept.into())
}
