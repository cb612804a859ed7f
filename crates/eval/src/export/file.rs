//! The file that an export writes.

use std::{fs, path::Path};

use llm_do_host::project::document::Document;
use serde_json::Value;

use super::error::ExportError;

/// What is to be written to a file.
pub struct Exported {
    /// All of the file.
    pub text: String,
    /// What it cannot reproduce.
    pub warnings: Vec<String>,
}

impl Exported {
    /// Writes the file, and any folders above it.
    ///
    /// # Errors
    ///
    /// It would be too large to load, or cannot be written.
    pub fn write(&self, path: &Path) -> Result<(), ExportError> {
        if self.text.len() as u64 > Document::MAX_BYTES {
            return Err(ExportError::TooLarge(path.into()));
        }
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        let written = folder.and_then(|()| fs::write(path, &self.text));
        written.map_err(|source| ExportError::Unwritable { path: path.into(), source })
    }
}

pub(super) fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "json")
}

pub(super) fn to_yaml(value: &Value) -> Result<String, ExportError> {
    let text = serde_saphyr::to_string(value)?;
    // Files are read without trailing spaces, which would change a YAML block of text. Fall back to
    // JSON, which is valid YAML and keeps any text.
    let reads_back =
        Document::of_text("x.yaml".as_ref(), &text).is_ok_and(|read| read.value() == value);
    Ok(match value {
        _ if reads_back => text,
        Value::Array(items) => items.iter().map(|item| format!("- {item}\n")).collect(),
        _ => format!("{value:#}\n"),
    })
}
