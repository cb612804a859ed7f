//! Long text, a page at a time.

use serde::Deserialize;
use serde_json::{Value, json};

const DEFAULT_CHARS: usize = 20_000;
const MAX_CHARS: usize = 1_000_000;

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Page {
    max_chars: Option<usize>,
    offset: Option<usize>,
}

impl Page {
    /// The schema of a tool that takes one string, and a page.
    pub(crate) fn parameters(name: &str, description: &str) -> Value {
        json!({
            "type": "object",
            "properties": {
                name: { "type": "string", "description": description },
                "max_chars": { "type": "integer", "minimum": 1, "default": DEFAULT_CHARS, "description": "The most characters to return." },
                "offset": { "type": "integer", "minimum": 0, "default": 0, "description": "How many characters to skip." },
            },
            "required": [name],
            "additionalProperties": false,
        })
    }

    pub(crate) fn of(self, text: &str) -> Value {
        let (offset, max_chars) =
            (self.offset.unwrap_or(0), self.max_chars.unwrap_or(DEFAULT_CHARS).min(MAX_CHARS));
        let content: String = text.chars().skip(offset).take(max_chars).collect();
        let (total_chars, chars_read) = (text.chars().count(), content.chars().count());
        json!({
            "content": content,
            "truncated": offset.saturating_add(chars_read) < total_chars,
            "total_chars": total_chars,
            "offset": offset,
            "chars_read": chars_read,
        })
    }
}
