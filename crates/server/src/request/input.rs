//! A request's `input`, and the conversation that it stands for.

use std::{collections::HashMap, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use llm_do_host::Answer;
use llm_do_project::{
    events::{
        AssistantTurn, Attachment, Block, BlockContent, Message, Part, ToolCall, ToolResult,
        UserMessage,
    },
    runtime::exact_json,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::parsing::parse;
use crate::error::ApiError;

const MAX_ITEMS: usize = 20_000;

/// A user's text, or a conversation.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the input; `items` reads it, with better errors")]
pub(super) enum Input {
    Text(String),
    Items(Vec<InputItem>),
}

/// A message needs no `type`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum InputItem {
    Message {
        role: Role,
        content: Content,
    },
    FunctionCall {
        call_id: String,
        name: String,
        arguments: String,
    },
    FunctionCallOutput {
        call_id: String,
        output: Content,
    },
    McpApprovalResponse {
        approval_request_id: String,
        approve: bool,
        reason: Option<String>,
    },
    /// An item of a stored response.
    ItemReference {
        id: String,
    },
    /// What `/v1/responses/compact` has made of a conversation.
    Compaction {
        encrypted_content: String,
    },
    // Items that this server emits are accepted back, and ignored.
    Reasoning {},
    McpCall {},
    McpApprovalRequest {},
    FileSearchCall {},
    WebSearchCall {},
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    User,
    Assistant,
    System,
    Developer,
}

/// Text, or parts: `input_text`, `output_text`, `refusal`, and `input_image` and `input_file` as `data:` URLs.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
pub(crate) struct Content(#[schemars(with = "Value")] Vec<Part>);

impl TryFrom<Value> for Content {
    type Error = String;

    fn try_from(content: Value) -> Result<Self, String> {
        match content {
            Value::String(text) => Ok(Self(vec![Part::Text(text)])),
            Value::Array(parts) => parts.iter().map(part).collect::<Result<_, _>>().map(Self),
            _ => Err("content must be text, or a list of parts".into()),
        }
    }
}

fn part(part: &Value) -> Result<Part, String> {
    let text = |key: &str| {
        part[key]
            .as_str()
            .map(|text| Part::Text(text.into()))
            .ok_or(format!("a part lacks its `{key}`"))
    };
    match part["type"].as_str().unwrap_or_default() {
        "input_text" | "output_text" | "text" => text("text"),
        "refusal" => text("refusal"),
        "input_image" => file(
            "image",
            part["image_url"].as_str().filter(|url| url.starts_with("data:")),
            "image_url",
        ),
        "input_file" => file(
            part["filename"].as_str().unwrap_or("file"),
            part["file_data"].as_str(),
            "file_data",
        ),
        other => Err(format!("a part of type `{other:.100}` is not supported")),
    }
}

fn file(name: &str, data: Option<&str>, key: &str) -> Result<Part, String> {
    let data = data.ok_or(format!("send the file itself, as a `data:` URL in `{key}`: this server opens no URL, path or file id"))?;
    let bytes = STANDARD.decode(data.split_once(";base64,").map_or(data, |(_, data)| data));
    let bytes = bytes.map_err(|_| format!("`{key}` is not base64"))?;
    llm_do_tools::attachment_from_bytes(name, &bytes)
        .map(Part::Attachment)
        .map_err(|error| error.to_string())
}

impl Content {
    fn split(self) -> (String, Vec<Attachment>) {
        let (mut texts, mut files) = (Vec::new(), Vec::new());
        for part in self.0 {
            match part {
                Part::Text(text) => texts.push(text),
                Part::Attachment(file) => files.push(file),
            }
        }
        (texts.join("\n\n"), files)
    }

    fn listed(&self, text_type: &str) -> Value {
        let listed = |part: &Part| match part {
            Part::Text(text) => json!({ "type": text_type, "text": text, "annotations": [] }),
            Part::Attachment(file) if file.media_type.starts_with("image/") => {
                json!({ "type": "input_image", "detail": "auto" })
            }
            Part::Attachment(file) => json!({ "type": "input_file", "filename": file.name }),
        };
        self.0.iter().map(listed).collect()
    }
}

pub(super) fn is_tool_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// What a compaction item holds. It is encoded, and not encrypted: its reader has seen the conversation.
#[derive(serde::Serialize, Deserialize)]
struct CompactionContent {
    summary: String,
    instructions: Vec<String>,
}

pub(crate) fn seal(summary: String, instructions: Vec<String>) -> String {
    STANDARD.encode(json!(CompactionContent { summary, instructions }).to_string())
}

/// The messages that a compaction item stands for.
fn decode_compaction(sealed: &str) -> Option<Vec<InputItem>> {
    let CompactionContent { summary, instructions } =
        serde_json::from_slice(&STANDARD.decode(sealed).ok()?).ok()?;
    let turns = [
        (Role::User, format!("<summary of=\"what came before\">\n{summary}\n</summary>")),
        (Role::Assistant, "Noted.".into()),
    ];
    let messages = instructions.into_iter().map(|text| (Role::System, text)).chain(turns);
    Some(
        messages
            .map(|(role, text)| InputItem::Message {
                role,
                content: Content(vec![Part::Text(text)]),
            })
            .collect(),
    )
}

pub(crate) fn items(input: Value) -> Result<Vec<InputItem>, ApiError> {
    let item = |(position, mut item): (usize, Value)| {
        if item.is_object() && item["type"].is_null() {
            item["type"] = if item["role"].is_null() && item["id"].is_string() {
                "item_reference"
            } else {
                "message"
            }
            .into();
        }
        let param = format!("input[{position}]");
        match parse(&param, item)? {
            InputItem::Compaction { encrypted_content } => decode_compaction(&encrypted_content)
                .ok_or_else(|| ApiError::invalid(&param, "this compaction is not from llm-do")),
            item => Ok(vec![item]),
        }
    };
    match input {
        Value::Null => Ok(Vec::new()),
        Value::String(text) => Ok(vec![InputItem::Message {
            role: Role::User,
            content: Content(vec![Part::Text(text)]),
        }]),
        Value::Array(items) if items.len() <= MAX_ITEMS => Ok(items
            .into_iter()
            .enumerate()
            .map(item)
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .flatten()
            .collect()),
        _ => Err(ApiError::invalid(
            "input",
            format!("it must be text, or a list of at most {MAX_ITEMS} items"),
        )),
    }
}

impl InputItem {
    /// The id of what it answers, if it is an answer.
    pub(crate) fn answers(&self) -> Option<&str> {
        match self {
            Self::FunctionCallOutput { call_id: id, .. }
            | Self::McpApprovalResponse { approval_request_id: id, .. } => Some(id),
            _ => None,
        }
    }

    pub(crate) fn to_answer(&self) -> Option<Answer> {
        Some(match self.clone() {
            Self::FunctionCallOutput { output, .. } => {
                let (text, files) = output.split();
                Answer::Result(text.into(), files)
            }
            Self::McpApprovalResponse { approve: true, .. } => Answer::Approve,
            Self::McpApprovalResponse { reason, .. } => Answer::Deny(reason),
            _ => return None,
        })
    }

    /// The text and the files of a message of the user's.
    pub(crate) fn of_the_user(&self) -> Option<(String, Vec<Attachment>)> {
        match self {
            Self::Message { role: Role::User, content } => Some(content.clone().split()),
            _ => None,
        }
    }

    pub(crate) fn is_instruction(&self) -> bool {
        matches!(self, Self::Message { role: Role::System | Role::Developer, .. })
    }

    pub(crate) fn is_from_model(&self) -> bool {
        matches!(self, Self::Message { role: Role::Assistant, .. })
    }

    /// As `input_items` shows it, without its id and without the data of files.
    pub(crate) fn listed(&self) -> Option<Value> {
        let mut listed = match self {
            Self::Message { role, content } => {
                let (role, text_type) = match role {
                    Role::User => ("user", "input_text"),
                    Role::Assistant => ("assistant", "output_text"),
                    Role::System => ("system", "input_text"),
                    Role::Developer => ("developer", "input_text"),
                };
                json!({ "type": "message", "role": role, "content": content.listed(text_type) })
            }
            Self::FunctionCall { call_id, name, arguments } => {
                json!({ "type": "function_call", "call_id": call_id, "name": name, "arguments": arguments })
            }
            Self::FunctionCallOutput { call_id, output } => {
                json!({ "type": "function_call_output", "call_id": call_id, "output": output.clone().split().0 })
            }
            Self::McpApprovalResponse { approval_request_id, approve, reason } => {
                json!({ "type": "mcp_approval_response", "approval_request_id": approval_request_id, "approve": approve, "reason": reason })
            }
            _ => return None,
        };
        listed["status"] = "completed".into();
        Some(listed)
    }
}

/// The items, split at the last user message.
#[derive(Default)]
pub(crate) struct History {
    pub(crate) instructions: Vec<String>,
    pub(crate) earlier: Vec<Message>,
    pub(crate) task: Option<(String, Vec<Attachment>)>,
    pub(crate) later: Vec<Message>,
}

/// A turn of the model's that is being put together.
#[derive(Default)]
struct Turn {
    blocks: Vec<Block>,
    /// By the client's id of each call: its place among the calls, and the call.
    open: HashMap<String, (usize, ToolCall)>,
    results: Vec<(usize, Arc<ToolResult>)>,
}

impl Turn {
    fn end(&mut self, history: &mut Vec<Message>) -> Result<(), ApiError> {
        let Self { blocks, open, mut results } = std::mem::take(self);
        if let Some(id) = open.keys().min() {
            return Err(ApiError::invalid(
                "input",
                format!("the function call `{id:.100}` has no output"),
            ));
        }
        results.sort_by_key(|(place, _)| *place);
        history.extend(
            (!blocks.is_empty())
                .then(|| Message::Assistant(Arc::new(AssistantTurn::new("", blocks)))),
        );
        history.extend((!results.is_empty()).then(|| {
            Message::ToolResults(results.into_iter().map(|(_, result)| result).collect())
        }));
        Ok(())
    }
}

impl History {
    /// Converts all the items into `earlier` messages. The calls get new ids that begin with
    /// `salt`, since a client's ids may repeat, or have a form that a provider refuses.
    pub(crate) fn whole(items: Vec<InputItem>, salt: &str) -> Result<Self, ApiError> {
        let (mut history, mut instructions, mut turn) = (Vec::new(), Vec::new(), Turn::default());
        let invalid = |why: String| Err(ApiError::invalid("input", why));
        for (position, item) in items.into_iter().enumerate() {
            let goes_on_with_turn = matches!(
                item,
                InputItem::Message { role: Role::Assistant, .. } | InputItem::FunctionCall { .. }
            );
            if goes_on_with_turn && turn.open.is_empty() && !turn.results.is_empty() {
                turn.end(&mut history)?;
            }
            match item {
                InputItem::Message { role: Role::System | Role::Developer, content } => {
                    instructions.push(content.split().0);
                }
                InputItem::Message { role: Role::User, content } => {
                    turn.end(&mut history)?;
                    match history.last_mut() {
                        Some(Message::User(before)) => {
                            Arc::make_mut(before).parts.extend(content.0);
                        }
                        _ => history.push(Message::User(Arc::new(UserMessage::new(content.0)))),
                    }
                }
                InputItem::Message { content, .. } => {
                    let text = Some(content.split().0).filter(|text| !text.trim().is_empty());
                    turn.blocks.extend(text.map(|text| BlockContent::Text(text).into()));
                }
                InputItem::FunctionCall { name, .. } if !is_tool_name(&name) => {
                    return invalid(format!("`{name:.100}` is not a function's name"));
                }
                InputItem::FunctionCall { call_id, name, arguments } => {
                    let call =
                        exact_json::tool_call(format!("{salt:.4}{position:05}"), name, &arguments);
                    turn.blocks.push(BlockContent::ToolCall(call.clone()).into());
                    if turn.open.insert(call_id.clone(), (position, call)).is_some() {
                        return invalid(format!("two function calls have the id `{call_id:.100}`"));
                    }
                }
                InputItem::FunctionCallOutput { call_id, output } => {
                    let Some((place, call)) = turn.open.remove(&call_id) else {
                        return invalid(format!(
                            "no function call waits for the output of `{call_id:.100}`"
                        ));
                    };
                    let (text, files) = output.split();
                    let mut result = ToolResult::new(&call, text.into(), false);
                    result.attachments = files;
                    turn.results.push((place, Arc::new(result)));
                }
                _ => {}
            }
        }
        turn.end(&mut history)?;
        Ok(Self { instructions, earlier: history, ..Self::default() })
    }

    pub(crate) fn of(items: Vec<InputItem>, salt: &str) -> Result<Self, ApiError> {
        let Self { instructions, earlier: mut history, .. } = Self::whole(items, salt)?;
        let invalid = |why: String| Err(ApiError::invalid("input", why));
        let Some(task_at) = history.iter().rposition(|message| matches!(message, Message::User(_)))
        else {
            return if history.is_empty() {
                Ok(Self { instructions, ..Self::default() })
            } else {
                invalid("it has no user message".into())
            };
        };
        let later = history.split_off(task_at + 1);
        if matches!(later.last(), Some(Message::Assistant(_))) {
            return invalid("it must end in a user message, or in a function's output".into());
        }
        let task = match history.pop() {
            Some(Message::User(task)) => Some(Content(Arc::unwrap_or_clone(task).parts).split()),
            _ => None,
        };
        Ok(Self { instructions, earlier: history, task, later })
    }
}
