//! Long text, a page at a time.

use llm_do_runtime::ToolContext;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::results;

const DEFAULT_CHARS: usize = 20_000;
const MAX_CHARS: usize = 1_000_000;

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Page {
    max_chars: Option<usize>,
    offset: Option<usize>,
    #[serde(skip)]
    is_for_code: bool,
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

    /// The JSON Schema of a page.
    pub(crate) fn result_schema() -> Value {
        results::object(&[
            ("content", "string"),
            ("truncated", "boolean"),
            ("total_chars", "integer"),
        ])
    }

    /// Code has no window to fill, so it gets all of the text unless it asks for less.
    pub(crate) fn for_caller_of(self, context: &ToolContext) -> Self {
        Self { is_for_code: !context.is_for_a_model(), ..self }
    }

    pub(crate) fn is_for_code(self) -> bool {
        self.is_for_code
    }

    pub(crate) fn pager(self) -> Pager {
        let max_chars = if self.is_for_code {
            self.max_chars.unwrap_or(usize::MAX)
        } else {
            self.max_chars.unwrap_or(DEFAULT_CHARS).min(MAX_CHARS)
        };
        Pager {
            offset: self.offset.unwrap_or(0),
            max_chars,
            content: String::new(),
            chars_read: 0,
            total_chars: 0,
        }
    }

    pub(crate) fn of(self, text: &str) -> Value {
        let mut pager = self.pager();
        pager.push(text);
        pager.into_json()
    }
}

/// Keeps one page of a text that comes in pieces.
pub(crate) struct Pager {
    pub(crate) offset: usize,
    max_chars: usize,
    pub(crate) content: String,
    pub(crate) chars_read: usize,
    total_chars: usize,
}

impl Pager {
    pub(crate) fn push(&mut self, text: &str) {
        let (chars, to_skip) = (text.chars().count(), self.offset.saturating_sub(self.total_chars));
        let to_take = chars.saturating_sub(to_skip).min(self.max_chars - self.chars_read);
        if to_take > 0 {
            self.content.extend(text.chars().skip(to_skip).take(to_take));
        }
        self.chars_read += to_take;
        self.total_chars += chars;
    }

    pub(crate) fn is_truncated(&self) -> bool {
        self.offset.saturating_add(self.chars_read) < self.total_chars
    }

    pub(crate) fn into_json(self) -> Value {
        json!({
            "content": self.content,
            "truncated": self.is_truncated(),
            "total_chars": self.total_chars,
            "offset": self.offset,
            "chars_read": self.chars_read,
        })
    }
}
