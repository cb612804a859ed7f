//! What a skill's files say to restrict it, in the spellings of Claude Code and Codex.

use serde_json::Value;

use crate::{diagnostic::Diagnostic, subagent};

/// Codex's file of settings, in a skill's folder.
pub(super) const CODEX_FILE: &str = "agents/openai.yaml";

/// The values of `key` in any case and with any separators, at the top or in the blocks in which
/// other programs keep their own keys.
fn values<'a>(fields: &'a Value, key: &'a str) -> impl Iterator<Item = &'a Value> {
    let plain = |key: &str| key.to_lowercase().replace(['_', '-'], "");
    let blocks = [fields, &fields["policy"], &fields["metadata"]];
    let entries = blocks.into_iter().filter_map(Value::as_object).flatten();
    entries
        .filter(move |(name, value)| plain(name) == plain(key) && !value.is_null())
        .map(|(_, value)| value)
}

fn switch(key: &str, value: &Value) -> Result<bool, Diagnostic> {
    let word = value.as_str().map_or_else(|| value.to_string(), str::to_lowercase);
    match word.trim() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => {
            Err(Diagnostic::error(format!("its `{key}` is `{word}`"))
                .with_hint("write true or false"))
        }
    }
}

/// Whether `fields` say that only a person may start the skill.
pub(super) fn is_kept_from_models(fields: &Value) -> Result<bool, Diagnostic> {
    for (key, keeps) in [("disable-model-invocation", true), ("allow_implicit_invocation", false)] {
        for value in values(fields, key) {
            if switch(key, value)? == keeps {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

pub(super) fn has_hooks(fields: &Value) -> bool {
    match &fields["hooks"] {
        Value::Null => false,
        Value::Object(events) => !events.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}

pub(super) fn disallowed_tools(fields: &Value) -> Result<Vec<String>, Diagnostic> {
    let mut names = Vec::new();
    for value in values(fields, "disallowed-tools") {
        let list =
            value.as_str().map_or_else(|| value.clone(), |text| subagent::tool_names(text).into());
        let list: Vec<String> = serde_json::from_value(list)
            .map_err(|_| Diagnostic::error("its `disallowed-tools` is not a list of names"))?;
        names.extend(list);
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_keeps_a_skill_from_models() {
        for fields in [
            json!({ "disable-model-invocation": "On" }),
            json!({ "disable_model_invocation": 1 }),
            json!({ "metadata": { "disableModelInvocation": "yes" } }),
            json!({ "policy": { "allow_implicit_invocation": false } }),
        ] {
            assert!(is_kept_from_models(&fields).unwrap(), "{fields}");
        }
        assert!(!is_kept_from_models(&json!({ "disable-model-invocation": "off" })).unwrap());
        assert!(is_kept_from_models(&json!({ "disable-model-invocation": "ture" })).is_err());
    }
}
