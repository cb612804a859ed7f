//! A stored request as `llm-do runs requests --json` and the web display give it. docs/rerun.md
//! describes the fields.

#![expect(missing_docs, reason = "the manual describes the fields")]

use std::sync::Arc;

use llm_do_project::{
    events::{
        AssistantTurn, Attachment, AttachmentData, BlockContent, CallerTool, Message, MessageId,
        ModelSettings, Part, RunId, StepId, ToolCall, ToolChoice, ToolResult, Usage,
    },
    runtime::{Ending, StoredRequest},
};
use serde::Serialize;
use serde_json::Value;

/// What an image counts for, in bytes of text, whatever the size of its file.
const IMAGE_BYTES: usize = 4800;
const USUAL_BYTES_PER_TOKEN: f64 = 4.0;

/// A request in a list.
#[derive(Serialize)]
pub struct RequestOutline {
    pub number: usize,
    pub run_id: RunId,
    pub id: MessageId,
    pub agent: String,
    pub depth: u32,
    pub parent_step_id: Option<StepId>,
    pub model: String,
    #[serde(rename = "summary")]
    pub is_summary: bool,
    pub status: RequestStatus,
    pub error: Option<String>,
    pub usage: Option<Usage>,
    pub saved: Option<Usage>,
    pub duration_ms: Option<u64>,
    pub reply: Option<MessageView>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestStatus {
    Replied,
    Reused,
    Failed,
    Unfinished,
}

/// A request in full.
#[derive(Serialize)]
pub struct RequestView {
    #[serde(flatten)]
    pub outline: RequestOutline,
    pub instructions: Arc<str>,
    pub tools: Vec<CallerTool>,
    pub tool_choice: ToolChoice,
    pub output_schema: Option<Value>,
    pub settings: Arc<ModelSettings>,
    pub messages: Vec<MessageView>,
    pub tokens: TokenShares,
    /// What is not on record.
    pub missing: Option<&'static str>,
}

/// Where a request's input tokens go. The parts are estimated from their sizes, and add up to about
/// what the provider has counted.
#[derive(Serialize)]
pub struct TokenShares {
    pub instructions: u64,
    pub tools: u64,
    pub messages: u64,
}

#[derive(Default, Serialize)]
pub struct MessageView {
    pub role: &'static str,
    pub content: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<FileView>,
    #[serde(rename = "new")]
    pub is_new: bool,
    pub tokens: u64,
}

/// A file that is not text. The model reads any other as a part of the message.
#[derive(Serialize)]
pub struct FileView {
    pub name: String,
    pub media_type: String,
    pub bytes: usize,
}

impl RequestOutline {
    pub(crate) fn new(number: usize, request: &StoredRequest) -> Self {
        let (status, error, reply) = match &request.ending {
            Ending::Open => (RequestStatus::Unfinished, None, None),
            Ending::Failed(error) => (RequestStatus::Failed, Some(error.clone()), None),
            Ending::Replied(reply) if request.was_reused() => {
                (RequestStatus::Reused, None, Some(reply))
            }
            Ending::Replied(reply) => (RequestStatus::Replied, None, Some(reply)),
        };
        let written = reply.and_then(|reply| {
            let counted = reply.details.reused.map_or(reply.usage, |saving| saving.usage);
            let view = MessageView::of_turn(reply.turn.as_ref()?);
            Some(MessageView { is_new: true, tokens: counted.output_tokens, ..view })
        });
        Self {
            number,
            run_id: request.run_id.clone(),
            id: request.message_id,
            agent: request.scope.agent.clone(),
            depth: request.scope.depth,
            parent_step_id: request.scope.parent_step_id,
            model: request.model.clone(),
            is_summary: request.is_summary,
            status,
            error,
            usage: reply.map(|reply| reply.usage),
            saved: reply.and_then(|reply| Some(reply.details.reused?.usage)),
            duration_ms: reply.map(|reply| reply.duration_ms),
            reply: written,
        }
    }
}

impl RequestView {
    pub(crate) fn new(number: usize, request: &StoredRequest, sent: &[Message]) -> Self {
        let outline = RequestOutline::new(number, request);
        let mut definitions = request.definitions.as_deref().cloned().unwrap_or_default();
        if request.definitions.is_none() {
            let named = |name| CallerTool::new(name, "", Value::Null);
            definitions.tools = request.tool_names.iter().map(named).collect();
        }
        let mut messages = Vec::new();
        for (position, message) in sent.iter().enumerate() {
            let is_new = position >= request.known_messages;
            messages.extend(
                MessageView::of(message).into_iter().map(|it| MessageView { is_new, ..it }),
            );
        }

        let of_tool = |tool: &CallerTool| serde_json::to_string(tool).map_or(0, |json| json.len());
        let tool_bytes: usize = definitions.tools.iter().map(of_tool).sum();
        let bytes = request.instructions.len()
            + tool_bytes
            + messages.iter().map(MessageView::bytes).sum::<usize>();
        let counted = outline.saved.or(outline.usage).map_or(0, |usage| usage.input_tokens);
        let rate = match counted {
            0 => 1.0 / USUAL_BYTES_PER_TOKEN,
            counted => counted as f64 / bytes.max(1) as f64,
        };
        let tokens_in = |bytes: usize| (bytes as f64 * rate).round() as u64;
        for message in &mut messages {
            message.tokens = tokens_in(message.bytes());
        }
        let missing = match (&request.definitions, request.is_summary) {
            (Some(_), _) => None,
            (None, true) => Some("what this summary was asked with is not on record"),
            (None, false) => Some(
                "only the names of its tools are on record, since an earlier release stored it or a file is gone",
            ),
        };
        Self {
            outline,
            instructions: request.instructions.clone(),
            tools: definitions.tools,
            tool_choice: definitions.tool_choice,
            output_schema: definitions.output_schema,
            settings: request.settings.clone(),
            tokens: TokenShares {
                instructions: tokens_in(request.instructions.len()),
                tools: tokens_in(tool_bytes),
                messages: messages.iter().map(|message| message.tokens).sum(),
            },
            messages,
            missing,
        }
    }
}

impl MessageView {
    fn of(message: &Message) -> Vec<Self> {
        match message {
            Message::User(user) => vec![Self::of_parts("user", &user.parts)],
            Message::Assistant(turn) => vec![Self::of_turn(turn)],
            Message::ToolResults(results) => results.iter().map(|it| Self::of_result(it)).collect(),
        }
    }

    fn of_parts(role: &'static str, parts: &[Part]) -> Self {
        let texts: Vec<_> = parts.iter().flat_map(Part::to_text).collect();
        let files = parts.iter().filter_map(|part| part.to_text().err());
        let attachments = files.map(FileView::of).collect();
        Self { role, content: texts.join("\n\n"), attachments, ..Self::default() }
    }

    fn of_turn(turn: &AssistantTurn) -> Self {
        let reasoning = turn.blocks.iter().filter_map(|block| match &block.content {
            BlockContent::Reasoning(text) => Some(text.as_str()),
            _ => None,
        });
        Self {
            role: "assistant",
            content: turn.text(),
            reasoning: reasoning.collect(),
            refusal: turn.refusal().map(String::from),
            tool_calls: turn.tool_calls().cloned().collect(),
            ..Self::default()
        }
    }

    fn of_result(result: &ToolResult) -> Self {
        let files = result.attachments.iter().cloned().map(Part::Attachment);
        let parts: Vec<_> = [Part::Text(result.text().into())].into_iter().chain(files).collect();
        Self {
            tool: Some(result.tool.clone()),
            tool_call_id: Some(result.call_id.clone()),
            is_error: result.is_error,
            ..Self::of_parts("tool", &parts)
        }
    }

    fn bytes(&self) -> usize {
        let calls =
            self.tool_calls.iter().map(|call| call.name.len() + call.args.to_string().len());
        let files = self.attachments.iter().map(|file| file.bytes.min(IMAGE_BYTES));
        self.content.len() + self.reasoning.len() + calls.chain(files).sum::<usize>()
    }
}

impl FileView {
    fn of(file: &Attachment) -> Self {
        let (AttachmentData::Text(data) | AttachmentData::Base64(data)) = &file.data;
        let bytes = data.trim_end_matches('=').len() * 3 / 4;
        Self { name: file.name.clone(), media_type: file.media_type.clone(), bytes }
    }
}
