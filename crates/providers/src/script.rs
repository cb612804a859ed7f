//! A model that replies from a file, for testing agents offline.

use std::{borrow::Cow, time::Duration};

use llm_do_runtime::{
    Deltas, Model, ModelError, ModelRequest, Reply, async_trait,
    events::{
        AssistantTurn, Block, BlockContent, Message, ModelSettings, Part, ServerTool, ToolCall,
        Usage,
    },
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// What a [`ScriptModel`] says. The first reply whose conditions all hold is given.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "llm-do script")]
pub struct Script {
    /// The window that the model claims, in tokens.
    context_window: Option<u64>,
    replies: Vec<ScriptedReply>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ScriptedReply {
    /// Condition: the agent has this name.
    agent: Option<String>,
    /// Condition: this is the model's nth turn since the user's message, from 1.
    turn: Option<usize>,
    /// Condition: the user's message contains this text.
    input: Option<String>,
    /// Condition: the agent's instructions contain this text.
    instructions: Option<String>,
    /// Condition: the newest message, the user's or the tools' results, contains this text.
    r#match: Option<String>,
    /// Milliseconds to wait before replying.
    delay_ms: u64,
    /// Milliseconds to wait after each word.
    word_delay_ms: u64,
    /// Fail with this message.
    error: Option<String>,
    /// The failure is one that the runtime retries.
    retryable: bool,
    reasoning: String,
    /// The text, or a list of its pieces. `$input` and `$result`, as whole values here and in `args`, stand for the user's
    /// message and the newest results. With a JSON pointer, as in `$result/0/url`, they pick a part.
    text: Text,
    calls: Vec<ScriptedCall>,
    /// `$input` and the like are only text here.
    literal: bool,
    usage: Option<ScriptedUsage>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "it must be text, or a list of texts")]
enum Text {
    Whole(String),
    Pieces(Vec<String>),
}

impl Default for Text {
    fn default() -> Self {
        Self::Pieces(Vec::new())
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ScriptedCall {
    tool: String,
    #[serde(default)]
    args: Map<String, Value>,
    /// Makes the call once for each item of this list, or line of this text, as `$item`.
    #[serde(default)]
    each: Value,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ScriptedUsage {
    input_tokens: u64,
    output_tokens: u64,
    cost_usd: f64,
}

/// A model that replies from a [`Script`]. It is stateless and chooses each reply from the request
/// alone, so it gives the same replies however concurrent calls interleave.
pub struct ScriptModel {
    id: String,
    identity: String,
    script: Script,
}

impl ScriptModel {
    /// A model with this id that follows `script`.
    pub fn new(id: impl Into<String>, script: Script) -> Self {
        let id = id.into();
        Self { identity: id.clone(), id, script }
    }

    /// Gives it the digest of its file, so that a rerun takes a changed script for another model.
    #[must_use]
    pub fn with_digest(self, digest: &str) -> Self {
        Self { identity: format!("{} {digest}", self.id), ..self }
    }
}

/// The parts of a request that conditions and placeholders refer to.
struct RequestView<'a> {
    agent: &'a str,
    instructions: &'a str,
    turn: usize,
    input: String,
    result: Option<String>,
    /// The content of the first of the newest results.
    content: Option<&'a Value>,
    is_literal: bool,
}

impl<'a> RequestView<'a> {
    fn of(request: &ModelRequest<'a>) -> Self {
        let mut view = Self {
            agent: request.agent,
            instructions: request.instructions,
            turn: 1,
            input: String::new(),
            result: None,
            content: None,
            is_literal: false,
        };
        for message in request.messages.iter().rev() {
            match message {
                Message::Assistant(_) => view.turn += 1,
                Message::ToolResults(results) => {
                    view.content = view.content.or(results.first().map(|result| &result.content));
                    let texts = results.iter().map(|result| result.flagged_text());
                    view.result.get_or_insert_with(|| texts.collect::<Vec<_>>().join("\n"));
                }
                Message::User(user) => {
                    let texts: Vec<_> = user.parts.iter().flat_map(Part::to_text).collect();
                    view.input = texts.join("\n\n");
                    break;
                }
            }
        }
        view
    }

    fn matches(&self, reply: &ScriptedReply) -> bool {
        let newest = self.result.as_ref().unwrap_or(&self.input);
        reply.agent.as_ref().is_none_or(|agent| agent == self.agent)
            && reply.instructions.as_ref().is_none_or(|text| self.instructions.contains(text))
            && reply.turn.is_none_or(|turn| turn == self.turn)
            && reply.input.as_ref().is_none_or(|text| self.input.contains(text))
            && reply.r#match.as_ref().is_none_or(|text| newest.contains(text))
    }

    /// `template`, or what it stands for if it is a placeholder.
    fn fill(&self, template: &Value, item: &Value) -> Value {
        let text = template.as_str().filter(|_| !self.is_literal).unwrap_or_default();
        let (name, pointer) = text.split_at(text.find('/').unwrap_or(text.len()));
        let part_of = |whole: &Value| whole.pointer(pointer).cloned().unwrap_or_default();
        match (name, pointer) {
            ("$input", "") => self.input.as_str().into(),
            ("$result", "") => self.result.as_deref().unwrap_or_default().into(),
            ("$input", _) => {
                // A typed input is the JSON after any results of `before` steps.
                let start = self.input.rfind("\n\n{\n").map_or(0, |gap| gap + 2);
                let mut values =
                    serde_json::Deserializer::from_str(&self.input[start..]).into_iter();
                part_of(&values.next().and_then(Result::ok).unwrap_or_default())
            }
            ("$result", _) => part_of(self.content.unwrap_or(&Value::Null)),
            ("$item", _) => part_of(item),
            _ => template.clone(),
        }
    }

    fn text(&self, text: &Text) -> String {
        let pieces = match text {
            Text::Whole(whole) => std::slice::from_ref(whole),
            Text::Pieces(pieces) => pieces,
        };
        let fill = |piece: &String| match self.fill(&piece.as_str().into(), &Value::Null) {
            Value::String(text) => text,
            other => other.to_string(),
        };
        pieces.iter().map(fill).collect()
    }

    fn calls(&self, call: &ScriptedCall) -> Vec<Block> {
        let whole_list =
            self.content.filter(|content| call.each == "$result" && content.is_array());
        let items = match whole_list.cloned().unwrap_or_else(|| self.fill(&call.each, &Value::Null))
        {
            Value::Array(items) => items,
            Value::String(text) => text.lines().map(Value::from).collect(),
            other => vec![other],
        };
        let block = |item| {
            let args = call.args.iter().map(|(name, value)| (name.clone(), self.fill(value, item)));
            BlockContent::ToolCall(ToolCall::new("", &call.tool, args.collect())).into()
        };
        items.iter().map(block).collect()
    }
}

#[async_trait]
impl Model for ScriptModel {
    fn id(&self) -> &str {
        &self.id
    }

    fn identity(&self) -> Cow<'_, str> {
        self.identity.as_str().into()
    }

    fn is_priced(&self, _: &ModelSettings) -> bool {
        true
    }

    fn takes_tool_choice(&self) -> bool {
        true
    }

    fn check_server_tool(&self, _: &ServerTool) -> Result<(), String> {
        Ok(())
    }

    fn context_window(&self) -> Option<u64> {
        self.script.context_window
    }

    async fn reply(
        &self,
        request: &ModelRequest<'_>,
        deltas: &Deltas,
    ) -> Result<Reply, ModelError> {
        let view = RequestView::of(request);
        let reply =
            self.script.replies.iter().find(|reply| view.matches(reply)).ok_or_else(|| {
                let (id, RequestView { agent, turn, .. }) = (&self.id, &view);
                ModelError::fatal(format!(
                    "{id} has no reply for turn {turn} of agent `{agent}`; add one to `replies`"
                ))
            })?;
        let view = RequestView { is_literal: reply.literal, ..view };
        let wait = async |ms| {
            if ms > 0 {
                tokio::time::sleep(Duration::from_millis(ms)).await;
            }
        };
        wait(reply.delay_ms).await;
        let text = view.text(&reply.text);
        for word in reply.reasoning.split_inclusive(' ') {
            deltas.reasoning(word).await;
            wait(reply.word_delay_ms).await;
        }
        for word in text.split_inclusive(' ') {
            deltas.text(word).await;
            wait(reply.word_delay_ms).await;
        }
        if let Some(message) = &reply.error {
            return Err(if reply.retryable {
                ModelError::transient(message)
            } else {
                ModelError::fatal(message)
            });
        }
        let reasoning =
            (!reply.reasoning.is_empty()).then(|| BlockContent::Reasoning(reply.reasoning.clone()));
        let text = (!text.is_empty()).then(|| BlockContent::Text(text));
        let calls = reply.calls.iter().flat_map(|call| view.calls(call));
        let blocks = reasoning.into_iter().chain(text).map(Block::from).chain(calls).collect();
        let ScriptedUsage { input_tokens, output_tokens, cost_usd } =
            reply.usage.unwrap_or_default();
        let usage = Usage::new(input_tokens, output_tokens).with_cost_usd(cost_usd);
        Ok(Reply::new(AssistantTurn::new(&self.id, blocks), Some(usage)))
    }
}
