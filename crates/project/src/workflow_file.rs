//! A workflow's file, read as that of an agent which is code. So it is named, listed, called, served
//! and watched for changes as any agent is.

use std::path::Path;

use llm_do_script::{SourceError, WorkflowFile};
use serde_json::{Map, Value};

use crate::{
    diagnostic::Diagnostic,
    document::{Document, place_in},
};

pub(crate) const FOLDER: &str = ".claude/workflows";
const EXTENSIONS: [&str; 2] = ["js", "mjs"];
/// The keys of `meta` that mean what they do in an agent's file. The others are for Claude Code.
const AGENT_KEYS: [&str; 5] = ["name", "description", "private", "input_schema", "output_schema"];

pub(crate) fn has_its_ending(path: &Path) -> bool {
    path.extension().is_some_and(|own| EXTENSIONS.iter().any(|it| own.eq_ignore_ascii_case(it)))
}

pub(crate) fn diagnostic(path: &Path, text: &str, error: SourceError) -> Diagnostic {
    let line = text.lines().nth(error.line.saturating_sub(1)).unwrap_or_default();
    let column = error.column.unwrap_or(line.len() - line.trim_start().len() + 1);
    Diagnostic::error(error.message).in_file(path, place_in(text, error.line, column))
}

/// The workflow, and its `meta` as the frontmatter of an agent.
pub(crate) fn parse(path: &Path, text: &str) -> Result<(WorkflowFile, Document), Diagnostic> {
    let file = WorkflowFile::parse(text).map_err(|error| diagnostic(path, text, error))?;
    let mut fields = Map::new();
    for (key, value) in &file.meta {
        // JavaScript's habit is `inputSchema`, and a schema that is passed over would check nothing.
        let is_meant =
            |own: &&str| own.replace('_', "").eq_ignore_ascii_case(&key.replace('_', ""));
        fields.extend(AGENT_KEYS.into_iter().find(is_meant).map(|own| (own.into(), value.clone())));
    }
    if let (Some(Value::String(description)), Some(Value::String(when))) =
        (fields.get_mut("description"), file.meta.get("whenToUse"))
    {
        description.extend(["\n", when]);
    }
    Ok((file, Document::new(path, fields.into(), String::new())))
}
