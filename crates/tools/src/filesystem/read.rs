use std::{path::Path, sync::Arc};

use llm_do_runtime::{Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait};
use serde::Deserialize;
use serde_json::{Value, json};

use super::read_text;
use crate::{blocking::blocking, root::Root};

const DEFAULT_CHARS: usize = 20_000;
const MAX_CHARS: usize = 1_000_000;

pub(super) struct ReadFile {
    root: Arc<Path>,
    spec: Arc<ToolSpec>,
}

#[derive(Deserialize)]
struct Args {
    path: String,
    max_chars: Option<usize>,
    offset: Option<usize>,
}

impl ReadFile {
    pub(super) fn new(root: Arc<Path>) -> Self {
        let parameters = json!({
            "type": "object",
            "properties": {
                "path": { "type": "string", "description": "The file's path." },
                "max_chars": { "type": "integer", "minimum": 1, "default": DEFAULT_CHARS, "description": "The most characters to return." },
                "offset": { "type": "integer", "minimum": 0, "default": 0, "description": "How many characters to skip." },
            },
            "required": ["path"],
            "additionalProperties": false,
        });
        let description =
            "Reads a text file. If the result is truncated, call again with a larger offset.";
        Self {
            root,
            spec: Arc::new(ToolSpec::new("read_file", description, parameters).read_only()),
        }
    }
}

#[async_trait]
impl Tool for ReadFile {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn call(&self, args: Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        let (Args { path, max_chars, offset }, root) =
            (serde_json::from_value(args)?, self.root.clone());
        blocking(move || {
            let root = Root::open(&root)?;
            let text = read_text(&root, &root.resolve(&path)?, &path)?.text;
            let (offset, max_chars) =
                (offset.unwrap_or(0), max_chars.unwrap_or(DEFAULT_CHARS).min(MAX_CHARS));
            let content: String = text.chars().skip(offset).take(max_chars).collect();
            let (total_chars, chars_read) = (text.chars().count(), content.chars().count());
            Ok(ToolOutput::new(json!({
                "content": content,
                "truncated": offset.saturating_add(chars_read) < total_chars,
                "total_chars": total_chars,
                "offset": offset,
                "chars_read": chars_read,
            })))
        })
        .await
    }
}
