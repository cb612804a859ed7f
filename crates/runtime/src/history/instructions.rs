//! How an agent's system prompt is made of its parts.

use std::sync::Arc;

use serde_json::Value;

/// Adds the schema to the instructions, since not every provider can enforce a schema.
pub(crate) fn with_schema(own: &str, schema: &Value) -> String {
    let rule =
        format!("Your final answer must be JSON alone, valid against this JSON Schema:\n{schema}");
    if own.is_empty() { rule } else { format!("{own}\n\n{rule}") }
}

/// Adds what the agent's toolsets have to say.
pub(crate) fn with_added(own: &str, added: &str) -> String {
    format!("{own}\n\n{added}").trim_start().into()
}

/// The system prompt of an agent call that began with `first`, and whose toolsets add `added`.
pub(crate) fn join(first: &Arc<str>, added: &str, schema: Option<&Value>) -> Arc<str> {
    if added.is_empty() {
        return first.clone();
    }
    let Some(schema) = schema else { return with_added(first, added).into() };
    let own = first.strip_suffix(&with_schema("", schema)).unwrap_or(first);
    with_schema(&with_added(own.strip_suffix("\n\n").unwrap_or(own), added), schema).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_toolsets_add_goes_ahead_of_the_schema() {
        let schema = json!({ "type": "object" });
        for own in ["", "Be brief."] {
            let joined = join(&with_schema(own, &schema).into(), "Use git.", Some(&schema));
            assert_eq!(*joined, with_schema(&with_added(own, "Use git."), &schema));
        }
    }
}
