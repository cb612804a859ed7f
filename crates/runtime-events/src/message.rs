//! A conversation, in a form that belongs to no provider.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One entry of an agent's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// A message from the user or the calling agent.
    User(Arc<UserMessage>),
    /// What the model replied.
    Assistant(Arc<AssistantTurn>),
    /// One result for each call of the turn before, in the order of the calls.
    ToolResults(Vec<Arc<ToolResult>>),
}

/// A message from the user or the calling agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UserMessage {
    /// Text and attachments, in order.
    pub parts: Vec<Part>,
}

impl UserMessage {
    /// A message of these parts.
    pub fn new(parts: Vec<Part>) -> Self {
        Self { parts }
    }

    /// The whole message as a model that reads only text should get it.
    ///
    /// # Errors
    ///
    /// The first attachment that is not text.
    pub fn to_text(&self) -> Result<String, &Attachment> {
        let parts: Result<Vec<_>, _> = self.parts.iter().map(Part::to_text).collect();
        Ok(parts?.join("\n\n"))
    }
}

/// A piece of a [`UserMessage`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// Text.
    Text(String),
    /// A file.
    Attachment(Attachment),
}

impl Part {
    /// The part as a model should read it.
    ///
    /// # Errors
    ///
    /// The attachment, when it is not text.
    pub fn to_text(&self) -> Result<Cow<'_, str>, &Attachment> {
        match self {
            Self::Text(text) => Ok(text.into()),
            Self::Attachment(file) => match &file.data {
                AttachmentData::Text(text) => {
                    Ok(format!("<attachment name={:?}>\n{text}\n</attachment>", file.name).into())
                }
                AttachmentData::Base64(_) => Err(file),
            },
        }
    }
}

/// A file that goes to a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attachment {
    /// Its path as it was given, or another label.
    pub name: String,
    /// Such as `text/plain` or `image/png`.
    pub media_type: String,
    /// Its content.
    pub data: AttachmentData,
}

impl Attachment {
    /// A text file.
    pub fn text(name: impl Into<String>, text: impl Into<Arc<str>>) -> Self {
        let data = AttachmentData::Text(text.into());
        Self { name: name.into(), media_type: "text/plain".into(), data }
    }

    /// Any other file, in base64: the form in which every provider takes it.
    pub fn base64(
        name: impl Into<String>,
        media_type: impl Into<String>,
        data: impl Into<Arc<str>>,
    ) -> Self {
        let data = AttachmentData::Base64(data.into());
        Self { name: name.into(), media_type: media_type.into(), data }
    }
}

/// The content of an [`Attachment`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttachmentData {
    /// Decoded text.
    Text(Arc<str>),
    /// Bytes in standard base64.
    Base64(Arc<str>),
}

/// One whole reply of a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AssistantTurn {
    /// The id of the model that wrote the turn. A provider uses it to tell whether the blocks'
    /// `provider_data` is its own.
    pub model: String,
    /// The reply, in the order that it was written.
    pub blocks: Vec<Block>,
    /// Why the reply ended.
    pub stop: StopReason,
    /// The provider's own stop reason.
    pub raw_stop: Option<String>,
    /// The history before this turn has been rewritten, so the provider's signatures in it are no
    /// longer valid.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rebased: bool,
}

impl AssistantTurn {
    /// A turn that the model finished normally.
    pub fn new(model: impl Into<String>, blocks: Vec<Block>) -> Self {
        Self {
            model: model.into(),
            blocks,
            stop: StopReason::Finished,
            raw_stop: None,
            is_rebased: false,
        }
    }

    /// The text blocks, joined.
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match &block.content {
            BlockContent::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// The calls that the model asks for, in its order.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match &block.content {
            BlockContent::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// `Some` if the model refused or was filtered, with its explanation if it gave one.
    pub fn refusal(&self) -> Option<&str> {
        let words = self.blocks.iter().find_map(|block| match &block.content {
            BlockContent::Refusal(text) => Some(text.as_str()),
            _ => None,
        });
        words.or((self.stop == StopReason::Filtered).then_some(""))
    }
}

/// Why a reply ended. Whether the agent goes on depends on the calls in it, not on this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The model was done.
    Finished,
    /// The reply reached the output limit.
    Length,
    /// The provider's content filter stopped the reply.
    Filtered,
}

/// A piece of an [`AssistantTurn`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Block {
    /// The content, in a form that every provider understands.
    pub content: BlockContent,
    /// What only its provider understands (a signature, encrypted reasoning), replayed unchanged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_data: Option<Value>,
}

impl Block {
    /// Attaches the provider's own data.
    #[must_use]
    pub fn with_provider_data(self, provider_data: Option<Value>) -> Self {
        Self { provider_data, ..self }
    }
}

impl From<BlockContent> for Block {
    fn from(content: BlockContent) -> Self {
        Self { content, provider_data: None }
    }
}

/// What a [`Block`] says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BlockContent {
    /// Text for the user.
    Text(String),
    /// The model's reasoning.
    Reasoning(String),
    /// A request to run a tool.
    ToolCall(ToolCall),
    /// The model declines.
    Refusal(String),
    /// Nothing but the block's `provider_data`.
    Opaque,
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its result. The runtime replaces an id that is empty or already used.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// Always an object, so that history stays valid: `{}` when there is a `defect`.
    pub args: Value,
    /// Why the arguments cannot be used. Such a call is answered with an error and never run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defect: Option<ArgumentDefect>,
}

impl ToolCall {
    /// A call whose arguments arrived as a JSON value. Null means none.
    pub fn new(id: impl Into<String>, name: impl Into<String>, args: Value) -> Self {
        let args = match args {
            Value::Object(fields) => Ok(fields),
            Value::Null => Ok(Map::new()),
            _ => Err(ArgumentDefect::Malformed("they are not a JSON object".into())),
        };
        Self::from_parts(id.into(), name.into(), args)
    }

    /// A call whose arguments arrived as text. Blank means none; broken JSON is never repaired.
    pub fn parse(id: impl Into<String>, name: impl Into<String>, args: &str) -> Self {
        if args.trim().is_empty() {
            return Self::new(id, name, Value::Null);
        }
        let defect = match serde_json::from_str(args) {
            Ok(args) => return Self::new(id, name, args),
            Err(error) if error.is_eof() => ArgumentDefect::CutOff,
            Err(error) => ArgumentDefect::Malformed(error.to_string()),
        };
        Self::from_parts(id.into(), name.into(), Err(defect))
    }

    fn from_parts(
        id: String,
        name: String,
        args: Result<Map<String, Value>, ArgumentDefect>,
    ) -> Self {
        match args {
            Ok(fields) => Self { id, name, args: fields.into(), defect: None },
            Err(defect) => Self { id, name, args: Map::new().into(), defect: Some(defect) },
        }
    }
}

/// Why a call's arguments cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArgumentDefect {
    /// The reply was cut off in the middle of the arguments.
    CutOff,
    /// They are not a JSON object, for this reason.
    Malformed(String),
}

/// The answer to a [`ToolCall`], as the model gets it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call.
    pub call_id: String,
    /// The tool's name.
    pub tool: String,
    /// A string, or any other JSON.
    pub content: Value,
    /// What the model reads in place of `content`, where prose serves it better than JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prose: Option<String>,
    /// Images and other files that the tool returned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// The call failed, and `content` says why.
    pub is_error: bool,
    /// The text stays in the model's context after a compaction, as a loaded skill must.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_lasting: bool,
    /// Tools that a search has found. The model is offered them while this result is in its history.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub found_tools: Vec<String>,
    /// The exit code of a failed command whose own result a hook has replaced or withheld.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Set if `prose` is only a part of the result, whose rest the model can ask for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<Box<KeptResult>>,
    /// For a call that code has made: a person, a rule or a hook has refused it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_refused: bool,
    /// For a call that a script has made: what hooks have to tell the script's model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook_note: Option<Box<str>>,
    /// Read it with [`has_unknown_outcome`](Self::has_unknown_outcome), which knows older journals.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_outcome_unknown: bool,
}

/// How a result that was cut is found again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptResult {
    /// What the model asks for it by. This follows from the content, so it is the same in every run.
    pub name: String,
    /// The result's own prose, if it had any before the cut.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prose: Option<String>,
    /// The tool has cut the content too, so only `prose` is whole.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_only_prose: bool,
}

/// The content of the result of a call that was cut off. In older journals nothing else marks such
/// a result, so this text cannot change.
const INTERRUPTED: &str = "the run was interrupted while this call was executing, so its outcome is unknown: \
    it may have taken effect in full, in part or not at all; check before you repeat it";

impl ToolResult {
    /// The result of `call`.
    pub fn new(call: &ToolCall, content: Value, is_error: bool) -> Self {
        let (call_id, tool) = (call.id.clone(), call.name.clone());
        Self {
            call_id,
            tool,
            content,
            prose: None,
            attachments: Vec::new(),
            is_error,
            is_lasting: false,
            found_tools: Vec::new(),
            exit_code: None,
            kept: None,
            is_refused: false,
            hook_note: None,
            is_outcome_unknown: false,
        }
    }

    /// The result of a call that was executing when its run ended.
    pub fn interrupted(call: &ToolCall) -> Self {
        Self::new(call, INTERRUPTED.into(), true).with_unknown_outcome()
    }

    /// Marks the result as that of a call which may or may not have taken effect.
    #[must_use]
    pub fn with_unknown_outcome(self) -> Self {
        Self { is_outcome_unknown: true, ..self }
    }

    /// Whether nobody knows if the call took effect.
    ///
    /// A call that a run's end has cut off shows so twice: in that run, where its step is left
    /// unfinished, and in the run that resumes it and tells the model.
    pub fn has_unknown_outcome(&self) -> bool {
        self.is_outcome_unknown || (self.is_error && self.content == INTERRUPTED)
    }

    /// What the model reads: the prose, or a string as it is, or anything else as compact JSON.
    pub fn text(&self) -> Cow<'_, str> {
        self.text_with(self.prose.as_deref())
    }

    /// The [`text`](Self::text) as it was before any cut.
    pub fn whole_text(&self) -> Cow<'_, str> {
        self.text_with(self.kept.as_ref().map_or(&self.prose, |kept| &kept.prose).as_deref())
    }

    fn text_with<'a>(&'a self, prose: Option<&'a str>) -> Cow<'a, str> {
        match prose.or(self.content.as_str()) {
            Some(text) => text.into(),
            None => self.content.to_string().into(),
        }
    }

    /// Like [`text`](Self::text), with `Error: ` in front of a failure. This is for APIs that have
    /// no error flag.
    pub fn flagged_text(&self) -> Cow<'_, str> {
        if self.is_error { format!("Error: {}", self.text()).into() } else { self.text() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unknown_outcome_is_stored() {
        let call = ToolCall::new("1", "mail", json!({}));
        let result = ToolResult::new(&call, "the server died".into(), true);
        assert!(!result.has_unknown_outcome());
        let stored = json!(result.with_unknown_outcome());
        assert!(ToolResult::deserialize(stored).unwrap().has_unknown_outcome());
    }

    #[test]
    fn an_older_journal_marks_an_unknown_outcome_by_its_text() {
        let content = "the run was interrupted while this call was executing, so its outcome is unknown: it may have taken effect in full, in part or not at all; check before you repeat it";
        let stored =
            json!({ "call_id": "1", "tool": "mail", "content": content, "is_error": true });
        assert!(ToolResult::deserialize(stored).unwrap().has_unknown_outcome());
    }
}
