//! Checks an agent's answer against its `output_schema`.

use serde_json::Value;

use crate::{exact_json, repair, schema::LazySchema};

/// How many times a model is asked to correct an invalid answer.
pub(crate) const MAX_CORRECTIONS: u32 = 2;
/// How much of an invalid answer its error quotes.
const MAX_QUOTED_CHARACTERS: usize = 500;

/// An answer that is valid under its schema.
pub(crate) struct Checked {
    /// Compact JSON.
    pub(crate) json: String,
    /// The JSON was in a code fence.
    pub(crate) was_fenced: bool,
    /// The choices whose letter case was changed, in words.
    pub(crate) recased: Vec<String>,
}

/// The answer, or what is wrong with it. JSON among other words is no answer, since the words may
/// say that it is only an example, or take it back.
pub(crate) async fn check(answer: &str, schema: &LazySchema) -> Result<Checked, String> {
    let fenced = inside_fence(answer);
    let text = fenced.unwrap_or(answer);
    let mut value: Value =
        serde_json::from_str(text).map_err(|error| format!("it is not JSON alone: {error}"))?;
    if let Some(digits) = exact_json::beyond_checking(text, schema.as_value()) {
        return Err(format!(
            "{digits:.100} has too many digits to be checked against the schema's limits"
        ));
    }
    // An answer is text, so it can keep the digits that `value` has lost.
    let exact = exact_json::has_long_integer(text).then(|| exact_json::compact(text));
    let mut recased = Vec::new();
    if let Err(fault) = schema.check(&value).await {
        recased = repair::match_case(&mut value, schema.as_value());
        if recased.is_empty() || exact.is_some() {
            return Err(fault);
        }
        schema.check(&value).await?;
    }
    let json = exact.unwrap_or_else(|| value.to_string());
    Ok(Checked { json, was_fenced: fenced.is_some(), recased })
}

/// What is in the code fence, if `answer` is nothing else.
fn inside_fence(answer: &str) -> Option<&str> {
    let inside = answer.trim().strip_prefix("```")?.strip_suffix("```")?.trim_matches('`').trim();
    let label = inside.split(|letter: char| !letter.is_ascii_alphanumeric()).next()?;
    let is_json = ["json", "jsonc", "json5"].iter().any(|name| label.eq_ignore_ascii_case(name));
    Some(if is_json { &inside[label.len()..] } else { inside })
}

pub(crate) fn correction(fault: &str) -> String {
    format!(
        "That answer does not suit the schema: {fault}. Send the corrected JSON, and nothing else."
    )
}

/// The `fault` of the last `answer`, with the answer itself, which a failed run has no other place for.
pub(crate) fn failure(fault: &str, answer: &str) -> String {
    let answer = answer.trim();
    if answer.is_empty() {
        return format!("{fault}. The model's answer was empty");
    }
    let more = if answer.chars().nth(MAX_QUOTED_CHARACTERS).is_some() { "…" } else { "" };
    format!("{fault}. The model answered: {answer:.MAX_QUOTED_CHARACTERS$}{more}")
}
