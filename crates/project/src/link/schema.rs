//! JSON Schemas that a project writes.

use std::path::Path;

use serde_json::Value;

use crate::{
    agent_file::{AgentFile, SchemaSource},
    diagnostic::Diagnostic,
    document::{self, Document},
};

/// Refuses what could not be a tool's parameters, rather than let it check nothing.
pub(super) fn of_object(mut schema: Value) -> Result<Value, Diagnostic> {
    let hint = r#"write it like {"type": "object", "properties": {"path": {"type": "string"}}}"#;
    if schema
        .as_object_mut()
        .is_none_or(|fields| fields.entry("type").or_insert("object".into()) != "object")
    {
        return Err(Diagnostic::error("this schema does not describe an object").with_hint(hint));
    }
    jsonschema::validator_for(&schema).map_err(|error| {
        Diagnostic::error(format!(
            "this is not a valid JSON Schema, at `{}`: {error}",
            error.instance_path()
        ))
        .with_hint(hint)
    })?;
    Ok(schema)
}

/// The agent's `input_schema`, read from its file if it is a path.
pub(super) fn of_input(file: &AgentFile, root: &Path) -> Result<Option<Value>, Diagnostic> {
    let placed = |fault| file.document.place(&["input_schema"], false, fault);
    let schema = match &file.frontmatter.input_schema {
        None => return Ok(None),
        Some(SchemaSource::Inline(fields)) => fields.clone().into(),
        Some(SchemaSource::Path(path)) => {
            let beside = file.document.path().with_file_name(path);
            let path = if beside.exists() { beside } else { root.join(path) };
            let unreadable = |error| {
                placed(
                    document::unreadable(&path, &error)
                        .with_hint("the path is relative to this file"),
                )
            };
            Document::parse(&path, document::read_text(&path).map_err(unreadable)?)?.into_value()
        }
    };
    of_object(schema).map(Some).map_err(placed)
}
