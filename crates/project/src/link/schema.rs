//! JSON Schemas that a project writes.

use std::path::{Path, PathBuf};

use llm_do_runtime::{
    exact_json,
    schema::{SchemaError, check_schema},
};
use serde_json::Value;

use super::schema_files::{self, Fault};
use crate::{
    agent_file::{AgentFile, SchemaSource},
    diagnostic::Diagnostic,
};

const HINT: &str =
    r#"write it like {"type": "object", "properties": {"path": {"type": "string"}}}"#;

/// Validates a schema that must describe an object. An invalid one is an error, since it would
/// otherwise check nothing.
pub(super) fn of_object(mut schema: Value) -> Result<Value, Diagnostic> {
    if schema
        .as_object_mut()
        .is_none_or(|fields| fields.entry("type").or_insert("object".into()) != "object")
    {
        return Err(Diagnostic::error("this schema does not describe an object").with_hint(HINT));
    }
    valid(schema)
}

fn valid(schema: Value) -> Result<Value, Diagnostic> {
    check_schema(&schema).map_err(|SchemaError { path, message, .. }| {
        Diagnostic::error(format!("this is not a valid JSON Schema, at `{path}`: {message}"))
            .with_hint(HINT)
    })?;
    Ok(schema)
}

pub(super) fn of_input(file: &AgentFile, root: &Path) -> Result<Option<Value>, Diagnostic> {
    read(file, "input_schema", file.frontmatter.input_schema.as_ref(), root, of_object)
}

/// An answer may be any JSON, but one that lists properties is meant to be an object.
pub(super) fn of_output(file: &AgentFile, root: &Path) -> Result<Option<Value>, Diagnostic> {
    let check = |schema: Value| {
        if exact_json::compares_long_integers(&schema) {
            let why = "this schema compares with an integer of over 64 bits, which cannot be done exactly";
            return Err(Diagnostic::error(why).with_hint("give that field the type `string`"));
        }
        if schema.get("properties").is_some() && schema.get("type").is_none() {
            of_object(schema)
        } else {
            valid(schema)
        }
    };
    read(file, "output_schema", file.frontmatter.output_schema.as_ref(), root, check)
}

/// The schema under `key`, with all that it takes from files.
fn read(
    file: &AgentFile,
    key: &str,
    source: Option<&SchemaSource>,
    root: &Path,
    check: fn(Value) -> Result<Value, Diagnostic>,
) -> Result<Option<Value>, Diagnostic> {
    let Some(source) = source else { return Ok(None) };
    let placed = |fault| file.document.place(&[key], false, fault);
    let schema = assemble(file, source, root, &mut Vec::new()).map_err(|fault| match fault {
        Fault::InFile(diagnostic) => diagnostic,
        Fault::InReference(diagnostic) => placed(diagnostic),
    })?;
    check(schema).map(Some).map_err(placed)
}

/// Adds each file that it tries to read to `paths`.
fn assemble(
    file: &AgentFile,
    source: &SchemaSource,
    root: &Path,
    paths: &mut Vec<PathBuf>,
) -> Result<Value, Fault> {
    match source {
        SchemaSource::Inline(fields) => {
            schema_files::inline(fields.clone().into(), file.document.path(), paths)
        }
        SchemaSource::Path(path) => schema_files::read(&locate(file, path, root), paths),
    }
}

fn locate(file: &AgentFile, path: &str, root: &Path) -> PathBuf {
    let beside = file.document.path().with_file_name(path);
    if beside.exists() { beside } else { root.join(path) }
}

/// The files that hold the agent's schemas.
pub(crate) fn paths(file: &AgentFile, root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut paths = Vec::new();
    for source in file.frontmatter.input_schema.iter().chain(&file.frontmatter.output_schema) {
        // Linking reports the fault.
        let _ = assemble(file, source, root, &mut paths);
    }
    paths.into_iter()
}
