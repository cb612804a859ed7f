use std::fmt;

use serde_json::Value;

use crate::events::{Attachment, KeptResult, ToolResult};

/// What a tool returns.
#[derive(Clone, Debug)]
pub struct ToolOutput {
    pub(crate) content: Value,
    pub(crate) prose: Option<String>,
    pub(crate) attachments: Vec<Attachment>,
    pub(crate) is_error: bool,
    pub(crate) is_lasting: bool,
    pub(crate) is_outcome_unknown: bool,
    pub(crate) found_tools: Vec<String>,
    /// The text of which the tool has cut a part.
    pub(crate) whole_text: Option<String>,
    /// For a recorded result that was cut.
    pub(crate) kept: Option<Box<KeptResult>>,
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
            is_outcome_unknown: false,
            found_tools: Vec::new(),
            whole_text: None,
            kept: None,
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

    /// Marks the output as that of a call which was cut off, so that nobody can tell how much of it
    /// took effect. The output itself has to tell the model so. A read-only call is never marked.
    #[must_use]
    pub fn cut_off_if(self, is_outcome_unknown: bool) -> Self {
        Self { is_outcome_unknown, ..self }
    }

    /// Keeps the text in the model's instructions after a compaction has removed the call.
    #[doc(hidden)]
    #[must_use]
    pub fn lasting(self) -> Self {
        Self { is_lasting: true, ..self }
    }

    /// For an output that the tool has cut by itself: gives all of it, for the model to ask for.
    #[doc(hidden)]
    #[must_use]
    pub fn with_whole_text(self, text: Option<String>) -> Self {
        Self { whole_text: text, ..self }
    }

    /// Sets the text that the model reads. Events still carry the JSON content.
    #[must_use]
    pub fn with_prose(self, prose: impl Into<String>) -> Self {
        Self { prose: Some(prose.into()), ..self }
    }
}

/// Why a call failed, in words that help the model to do better. `?` makes one of any error.
#[derive(Clone, Debug)]
pub struct ToolError {
    pub(crate) message: String,
    kind: ToolErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ToolErrorKind {
    Failed,
    UnknownOutcome,
    OutOfResources,
    Refused,
}

impl ToolError {
    /// An error with this message.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), kind: ToolErrorKind::Failed }
    }

    /// The tool cannot know whether the call took effect, say because its server died or its time
    /// ran out. The model is told to check before it repeats the call. For a read-only call this is
    /// an ordinary error.
    pub fn unknown_outcome(cause: impl fmt::Display) -> Self {
        Self { message: cause.to_string(), kind: ToolErrorKind::UnknownOutcome }
    }

    /// This process lacked file descriptors, processes or memory, and the call has had no effect.
    /// The model is not told. The call is tried again for a while; then the run ends, and a resume
    /// executes the call.
    pub fn out_of_resources(cause: impl fmt::Display) -> Self {
        Self { message: cause.to_string(), kind: ToolErrorKind::OutOfResources }
    }

    /// The error that code gets for a call of its own that has failed.
    #[doc(hidden)]
    pub fn of_result(result: &ToolResult) -> Self {
        let kind = if result.is_refused {
            ToolErrorKind::Refused
        } else if result.has_unknown_outcome() {
            ToolErrorKind::UnknownOutcome
        } else {
            ToolErrorKind::Failed
        };
        Self { message: result.text().into_owned(), kind }
    }

    /// Whether a person, a rule or a hook has refused the call that this is the error of.
    pub fn is_refusal(&self) -> bool {
        self.kind == ToolErrorKind::Refused
    }

    /// Whether nobody knows if the call took effect.
    pub fn has_unknown_outcome(&self) -> bool {
        self.kind == ToolErrorKind::UnknownOutcome
    }

    /// Whether it was made by [`out_of_resources`](Self::out_of_resources).
    pub fn is_out_of_resources(&self) -> bool {
        self.kind == ToolErrorKind::OutOfResources
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self::new(error.to_string())
    }
}
