use std::fmt;

use serde_json::Value;

use crate::events::Attachment;

/// What a tool returns.
#[derive(Clone, Debug)]
pub struct ToolOutput {
    pub(crate) content: Value,
    pub(crate) prose: Option<String>,
    pub(crate) attachments: Vec<Attachment>,
    pub(crate) is_error: bool,
    pub(crate) is_lasting: bool,
    pub(crate) found_tools: Vec<String>,
}

impl ToolOutput {
    /// A string, or any other JSON.
    pub fn new(content: impl Into<Value>) -> Self {
        Self {
            content: content.into(),
            prose: None,
            attachments: Vec::new(),
            is_error: false,
            is_lasting: false,
            found_tools: Vec::new(),
        }
    }

    /// Adds an image or another file.
    #[must_use]
    pub fn with_attachment(mut self, attachment: Attachment) -> Self {
        self.attachments.push(attachment);
        self
    }

    /// Marks the output as a failure. Use it for a failure that has more to show than a
    /// [`ToolError`] can hold.
    #[must_use]
    pub fn failed_if(self, is_error: bool) -> Self {
        Self { is_error, ..self }
    }

    /// Keeps the text in the model's instructions after a compaction has removed the call.
    #[doc(hidden)]
    #[must_use]
    pub fn lasting(self) -> Self {
        Self { is_lasting: true, ..self }
    }

    /// Sets the text that the model reads. Events still carry the JSON content.
    #[must_use]
    pub fn with_prose(self, prose: impl Into<String>) -> Self {
        Self { prose: Some(prose.into()), ..self }
    }
}

/// Why a call failed, in words that help the model to do better. `?` makes one of any error.
#[derive(Clone, Debug)]
pub struct ToolError(pub(crate) String);

impl ToolError {
    /// An error with this message.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}
