//! Puts a conversation into the messages that chat templates take.

use std::sync::Arc;

use llm_do_runtime::{
    ModelError, ModelRequest, ToolSpec,
    events::{AssistantTurn, Attachment, BlockContent, Message, Part, ToolCall, ToolResult},
};
use serde_json::{Value, json};

use super::{CALL_CLOSE, CALL_OPEN, Vocabulary, jinja::to_json};

/// What a model is told, in a form that can go to another thread.
pub(crate) struct Conversation {
    pub(crate) instructions: String,
    pub(crate) messages: Vec<Message>,
    pub(crate) tools: Vec<Arc<ToolSpec>>,
    pub(crate) output_schema: Option<Value>,
}

impl From<&ModelRequest<'_>> for Conversation {
    fn from(request: &ModelRequest<'_>) -> Self {
        Self {
            instructions: request.instructions.into(),
            messages: request.messages.into(),
            tools: request.tools.into(),
            output_schema: request.output_schema.cloned(),
        }
    }
}

/// What a template supports. Anything else is rewritten as plain turns.
#[derive(Clone, Copy, Default)]
pub(super) struct Abilities {
    pub(super) system_role: bool,
    pub(super) tools: bool,
    pub(super) parallel_calls: bool,
}

/// Every string from the conversation is escaped on its way in.
pub(super) struct Messages<'a> {
    list: Vec<Value>,
    abilities: Abilities,
    vocabulary: &'a Vocabulary,
}

impl<'a> Messages<'a> {
    /// The template's `messages` and `tools`.
    pub(super) fn of(
        conversation: &Conversation,
        abilities: Abilities,
        vocabulary: &'a Vocabulary,
    ) -> Result<(Vec<Value>, Option<Vec<Value>>), ModelError> {
        let mut this = Self { list: Vec::new(), abilities, vocabulary };
        let tools: Vec<_> = conversation.tools.iter().map(|tool| this.tool(tool)).collect();
        let mut system = vocabulary.escape(&conversation.instructions);
        if !abilities.tools && !tools.is_empty() {
            system = paragraphs([system, tool_instructions(&tools)]);
        }
        if abilities.system_role && !system.is_empty() {
            this.say("system", std::mem::take(&mut system));
        }

        let mut history = conversation.messages.iter().peekable();
        while let Some(message) = history.next() {
            match message {
                Message::User(user) => {
                    let text = vocabulary.escape(&user.to_text().map_err(not_text)?);
                    this.say("user", paragraphs([std::mem::take(&mut system), text]));
                }
                Message::Assistant(turn) => {
                    let results = match history.peek() {
                        Some(Message::ToolResults(results)) => &results[..],
                        _ => &[],
                    };
                    if abilities.tools {
                        this.native_turn(turn, results)?;
                    } else {
                        this.plain_turn(turn, results)?;
                    }
                }
                Message::ToolResults(_) => {}
            }
        }
        Ok((this.list, (abilities.tools && !tools.is_empty()).then_some(tools)))
    }

    fn say(&mut self, role: &str, content: String) {
        self.list.push(json!({"role": role, "content": content}));
    }

    fn native_turn(
        &mut self,
        turn: &AssistantTurn,
        results: &[Arc<ToolResult>],
    ) -> Result<(), ModelError> {
        let reasoning = turn.blocks.iter().filter_map(|block| match &block.content {
            BlockContent::Reasoning(text) => Some(self.vocabulary.escape(text)),
            _ => None,
        });
        let mut message = json!({
            "role": "assistant",
            "content": self.vocabulary.escape(&turn.text()),
            "reasoning_content": paragraphs(reasoning),
        });
        let calls: Vec<_> = turn
            .tool_calls()
            .map(|call| json!({"id": call.id, "type": "function", "function": self.call(call)}))
            .collect();
        if calls.is_empty() {
            self.list.push(message);
            return Ok(());
        }
        let at_once = if self.abilities.parallel_calls { calls.len() } else { 1 };
        for (calls, results) in calls.chunks(at_once).zip(results.chunks(at_once)) {
            message["tool_calls"] = calls.into();
            self.list.push(message);
            for result in results {
                self.list.push(json!({
                    "role": "tool",
                    "tool_call_id": result.call_id,
                    "name": self.vocabulary.escape(&result.tool),
                    "content": self.result(result)?,
                }));
            }
            message = json!({"role": "assistant", "content": ""});
        }
        Ok(())
    }

    /// Calls in the form that [`tool_instructions`] asks for, and results as the user's next words.
    fn plain_turn(
        &mut self,
        turn: &AssistantTurn,
        results: &[Arc<ToolResult>],
    ) -> Result<(), ModelError> {
        let text = self.vocabulary.escape(&turn.text());
        let calls: Vec<_> = turn.tool_calls().map(|call| self.call(call)).collect();
        if calls.is_empty() {
            self.say("assistant", text);
            return Ok(());
        }
        self.say(
            "assistant",
            paragraphs([text, format!("{CALL_OPEN}{}{CALL_CLOSE}", line(&calls))]),
        );
        let mut report = Vec::new();
        for result in results {
            let tool = self.vocabulary.escape(&result.tool);
            report.push(format!("The tool {tool} returned:\n{}", self.result(result)?));
        }
        report.push("Using this, answer my question in plain words.".into());
        self.say("user", paragraphs(report));
        Ok(())
    }

    fn tool(&self, tool: &ToolSpec) -> Value {
        let function = json!({
            "name": tool.name(),
            "description": tool.description(),
            "parameters": tool.parameters(),
        });
        json!({"type": "function", "function": self.escape_json(&function)})
    }

    fn call(&self, call: &ToolCall) -> Value {
        self.escape_json(&json!({"name": call.name, "arguments": call.args}))
    }

    fn result(&self, result: &ToolResult) -> Result<String, ModelError> {
        let mut parts = vec![result.flagged_text().into_owned()];
        for file in &result.attachments {
            // Name the file instead of failing, since a tool sent it and not the user.
            let left_out = |file: &Attachment| {
                format!("[{} ({}) is left out: you can read only text]", file.name, file.media_type)
            };
            parts.push(
                Part::Attachment(file.clone())
                    .to_text()
                    .map_or_else(left_out, |text| text.into_owned()),
            );
        }
        Ok(self.vocabulary.escape(&paragraphs(parts)))
    }

    fn escape_json(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.vocabulary.escape(text).into(),
            Value::Array(items) => items.iter().map(|item| self.escape_json(item)).collect(),
            Value::Object(fields) => fields
                .iter()
                .map(|(key, value)| (self.vocabulary.escape(key), self.escape_json(value)))
                .collect(),
            other => other.clone(),
        }
    }
}

/// Asks for calls in the form that SmolLM2 was trained on.
fn tool_instructions(tools: &[Value]) -> String {
    format!(
        "You are an expert at calling functions. To get what the user's question needs, call one \
         or more of these tools:\n\
         <tools>{}</tools>\n\n\
         To call tools, write exactly this format and no other text, with arguments of the right \
         type. If no tool is needed, make the list empty: [].\n\
         {CALL_OPEN}[\n\
         {{\"name\": \"tool_name\", \"arguments\": {{\"parameter\": \"value\"}}}}\n\
         ]{CALL_CLOSE}",
        line(tools)
    )
}

fn line(values: &[Value]) -> String {
    // JSON values always serialise.
    to_json(&values, None).unwrap_or_default()
}

fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn not_text(file: &Attachment) -> ModelError {
    ModelError::fatal(format!(
        "the local model reads only text, and `{}` is {}; leave it out, or choose a model that \
         takes such files",
        file.name, file.media_type
    ))
}
