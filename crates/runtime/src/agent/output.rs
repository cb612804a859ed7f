//! Holds an agent's answer to its `output_schema`.

use serde_json::Value;

use crate::schema::LazySchema;

/// How often a model is asked again.
pub(crate) const MAX_CORRECTIONS: u32 = 2;

/// The instructions also state the schema, since not every model can be bound to one.
pub(crate) fn instructions(own: &str, schema: &LazySchema) -> String {
    let rule = format!(
        "Your final answer must be JSON alone, valid against this JSON Schema:\n{}",
        schema.as_value()
    );
    if own.is_empty() { rule } else { format!("{own}\n\n{rule}") }
}

/// The answer as compact JSON, or what is wrong with it.
pub(crate) async fn check(answer: &str, schema: &LazySchema) -> Result<String, String> {
    let fenced = answer.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let text = fenced.map_or(answer, |inside| inside.strip_prefix("json").unwrap_or(inside));
    let value: Value =
        serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
    schema.check(&value).await.map(|()| value.to_string())
}

pub(crate) fn correction(fault: &str) -> String {
    format!(
        "That answer does not suit the schema: {fault}. Send the corrected JSON, and nothing else."
    )
}
