//! Makes a test of a stored run: a script that replays its models, or a case for an eval file.

mod case;
mod script;

use std::path::Path;

pub use case::add_case;
pub use script::script;
use serde_json::Value;

/// What is to be written to a file.
pub struct Exported {
    /// All of the file.
    pub text: String,
    /// What it cannot reproduce.
    pub warnings: Vec<String>,
}

fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "json")
}

fn to_yaml(value: &Value) -> Result<String, String> {
    let text = serde_saphyr::to_string(value).map_err(|error| error.to_string())?;
    // Files are read without trailing spaces, which would change a YAML block of text. Fall back to
    // JSON, which is valid YAML and keeps any text.
    let reads_back = llm_do_host::project::document::Document::of_text("x.yaml".as_ref(), &text)
        .is_ok_and(|read| read.value() == value);
    Ok(match value {
        _ if reads_back => text,
        Value::Array(items) => items.iter().map(|item| format!("- {item}\n")).collect(),
        _ => format!("{value:#}\n"),
    })
}
