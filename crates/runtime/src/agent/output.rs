//! Checks an agent's answer against its `output_schema`.

use serde_json::Value;

use crate::{repair, schema::LazySchema};

/// How many times a model is asked to correct an invalid answer.
pub(crate) const MAX_CORRECTIONS: u32 = 2;

/// Adds the schema to the instructions, since not every provider can enforce a schema.
pub(crate) fn instructions(own: &str, schema: &LazySchema) -> String {
    let rule = format!(
        "Your final answer must be JSON alone, valid against this JSON Schema:\n{}",
        schema.as_value()
    );
    if own.is_empty() { rule } else { format!("{own}\n\n{rule}") }
}

/// An answer that is valid under its schema.
pub(crate) struct Checked {
    /// Compact JSON.
    pub(crate) json: String,
    /// The JSON was found inside other text.
    pub(crate) was_wrapped: bool,
}

/// The answer, or what is wrong with it.
pub(crate) async fn check(answer: &str, schema: &LazySchema) -> Result<Checked, String> {
    let fenced = answer.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let text = fenced.map_or(answer, |inside| inside.strip_prefix("json").unwrap_or(inside));
    let (value, was_wrapped) = match serde_json::from_str::<Value>(text) {
        Ok(value) => (value, fenced.is_some()),
        Err(error) => {
            let found = repair::find_json(answer, schema.as_value());
            (found.ok_or_else(|| format!("it is not JSON: {error}"))?, true)
        }
    };
    schema.check(&value).await.map(|()| Checked { json: value.to_string(), was_wrapped })
}

pub(crate) fn correction(fault: &str) -> String {
    format!(
        "That answer does not suit the schema: {fault}. Send the corrected JSON, and nothing else."
    )
}
