//! Reduces JSON Schemas for Anthropic, which supports a subset of the standard and rejects a schema
//! that uses anything else.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use crate::json::items_of;

/// Anthropic's limits for a whole structured-output schema: how many fields may be optional, and
/// how many may have a union type.
const MAX_OPTIONAL_FIELDS: usize = 24;
const MAX_UNIONS: usize = 16;
const COMBINERS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

/// The schema to send as the structured-output format for an answer of this `schema`, or `None` if
/// Anthropic cannot enforce it.
pub(super) fn for_structured_output(schema: &Value) -> Option<Value> {
    let (kept, mut optional, mut unions) = (subset(schema)?, 0, 0);
    let mut pending = vec![&kept];
    while let Some(part) = pending.pop() {
        unions += usize::from(part["anyOf"].is_array() || part["type"].is_array());
        for (name, field) in part["properties"].as_object().into_iter().flatten() {
            optional +=
                usize::from(!items_of(&part["required"]).iter().any(|required| required == name));
            pending.push(field);
        }
        pending.extend(items_of(&part["anyOf"]).iter().chain(part.get("items")));
    }
    (optional <= MAX_OPTIONAL_FIELDS && unions <= MAX_UNIONS).then_some(kept)
}

/// Rewrites a tool's parameters without a top-level `anyOf`, `oneOf` or `allOf`, which the API
/// rejects. The result has the fields of all the branches, and its description states the original
/// constraint. The runtime still validates each call against the real schema.
pub(super) fn as_one_object(schema: Cow<'_, Value>) -> Cow<'_, Value> {
    let Some(top) =
        schema.as_object().filter(|top| COMBINERS.iter().any(|key| top.contains_key(*key)))
    else {
        return schema;
    };
    let (rules, mut merged): (Map<_, _>, Map<_, _>) =
        top.clone().into_iter().partition(|(key, _)| COMBINERS.contains(&key.as_str()));
    let mut fields = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut required = items_of(&schema["required"]).to_vec();
    for (combiner, branches) in &rules {
        let branches: Vec<_> =
            items_of(branches).iter().map(|branch| resolved(branch, &schema)).collect();
        for (name, field) in
            branches.iter().filter_map(|branch| branch["properties"].as_object()).flatten()
        {
            match fields.get_mut(name) {
                Some(known) if known != field && schema["properties"].get(name).is_none() => {
                    *known = json!({ "anyOf": [known.take(), field] });
                }
                Some(_) => {}
                None => drop(fields.insert(name.clone(), field.clone())),
            }
        }
        for name in branches.iter().flat_map(|branch| items_of(&branch["required"])) {
            let is_always = combiner == "allOf"
                || branches.iter().all(|branch| items_of(&branch["required"]).contains(name));
            if is_always && !required.contains(name) {
                required.push(name.clone());
            }
        }
    }
    let own = schema["description"].as_str().unwrap_or_default();
    let description =
        format!("{own} The arguments must also suit this schema: {}", Value::from(rules));
    merged.extend([
        ("type".into(), "object".into()),
        ("description".into(), description.trim_start().into()),
        ("properties".into(), fields.into()),
        ("required".into(), required.into()),
    ]);
    Cow::Owned(merged.into())
}

fn resolved<'a>(branch: &'a Value, root: &'a Value) -> &'a Value {
    let target =
        branch["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    target.unwrap_or(branch)
}

/// The part of `schema` that Anthropic supports; the runtime still validates the rest. Returns
/// `None` if that part would forbid a valid answer, as for an object with arbitrary keys.
fn subset(schema: &Value) -> Option<Value> {
    let fields = schema.as_object()?;
    let is_object = schema["type"] == "object"
        || schema["type"].as_array().is_some_and(|types| types.contains(&"object".into()));
    let has_free_keys = !schema["properties"].is_object()
        || fields.get("additionalProperties").is_some_and(|more| more != false);
    let has_shape = ["type", "anyOf", "enum", "const"].iter().any(|key| fields.contains_key(*key));
    let is_unsupported = ["$ref", "allOf", "oneOf", "patternProperties", "prefixItems"]
        .iter()
        .any(|key| fields.contains_key(*key));
    if !has_shape
        || is_unsupported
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
