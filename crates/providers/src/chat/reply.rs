//! Builds one reply from its chunks, whether there are many or one.

use llm_do_runtime::{
    ModelError, Reply,
    events::{AssistantTurn, Block, BlockContent, StopReason},
};
use serde_json::{Value, json};

use super::{
    calls::Calls,
    chunk::{Chunk, Delta},
};
use crate::{hosted::Hosted, http::MAX_REPLY_BYTES, prices::Bill};

const MAX_CALLS: usize = 10_000;

#[derive(Default)]
pub(super) struct Assembler {
    text: String,
    reasoning: String,
    /// The JSON key that the reasoning arrived under. It must be sent back under the same key.
    reasoning_key: Option<&'static str>,
    reasoning_details: Vec<Value>,
    extra_content: Option<Value>,
    refusal: String,
    calls: Calls,
    finish_reason: Option<String>,
    finished: bool,
    bill: Option<Bill>,
    bytes: usize,
}

/// What one chunk added.
#[derive(Default)]
pub(super) struct ChunkText {
    pub(super) text: String,
    pub(super) reasoning: String,
}

impl Assembler {
    pub(super) fn is_finished(&self) -> bool {
        self.finished
    }

    pub(super) fn take(&mut self, chunk: Chunk, url: &str) -> Result<ChunkText, ModelError> {
        self.bill = chunk.bill().or(self.bill);
        let mut added = ChunkText::default();
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(added) };
        match (choice.delta, choice.message) {
            (Some(delta), _) => self.take_delta(delta, &mut added),
            (None, Some(mut whole)) if self.bytes == 0 => {
                for (position, call) in (0..).zip(whole.tool_calls.iter_mut().flatten()) {
                    call.index = Some(position);
                }
                self.take_delta(*whole, &mut added);
                self.finished = true;
            }
            _ => {}
        }
        if let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) {
            if matches!(reason.as_str(), "error" | "insufficient_system_resource" | "network_error")
            {
                return Err(ModelError::transient(format!(
                    "{url} gave up on its reply ({reason})"
                )));
            }
            // Keep the first reason: a later `stop` must not hide that the reply was truncated.
            self.finish_reason.get_or_insert(reason);
            self.finished = true;
        }
        if self.bytes > MAX_REPLY_BYTES || self.calls.len() > MAX_CALLS {
            let limit = MAX_REPLY_BYTES >> 20;
            return Err(ModelError::fatal(format!(
                "the reply from {url} is over {limit} MiB or {MAX_CALLS} tool calls"
            )));
        }
        Ok(added)
    }

    fn take_delta(&mut self, delta: Delta, added: &mut ChunkText) {
        let keyed =
            [("reasoning_content", delta.reasoning_content), ("reasoning", delta.reasoning)];
        // Some servers send the same text under both keys.
        if let Some((key, text)) = keyed.into_iter().find_map(|(key, text)| match *text? {
            Value::String(text) if !text.is_empty() => Some((key, text)),
            _ => None,
        }) {
            self.reasoning_key.get_or_insert(key);
            added.reasoning = text;
        }
        match delta.content {
            Value::String(text) => added.text = text,
            Value::Array(parts) => parts.iter().for_each(|part| take_part(part, added)),
            _ => {}
        }
        let refusal = delta.refusal.unwrap_or_default();
        self.bytes += added.text.len() + added.reasoning.len() + refusal.len();
        self.text.push_str(&added.text);
        self.reasoning.push_str(&added.reasoning);
        self.refusal.push_str(&refusal);
        if let Some(extra) = delta.extra_content {
            self.extra_content = Some(*extra);
        }
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.bytes += detail.to_string().len();
            merge_detail(&mut self.reasoning_details, detail);
        }
        for fragment in delta.tool_calls.into_iter().flatten() {
            self.bytes += self.calls.take(fragment);
            if self.calls.len() > MAX_CALLS {
                break;
            }
        }
    }

    pub(super) fn finish(self, model: &Hosted) -> Reply {
        let mut blocks = Vec::new();
        if !self.reasoning.is_empty() || !self.reasoning_details.is_empty() {
            let data =
                json!({ "key": self.reasoning_key, "reasoning_details": self.reasoning_details });
            blocks.push(
                Block::from(BlockContent::Reasoning(self.reasoning)).with_provider_data(Some(data)),
            );
        }
        if !self.text.is_empty() || self.extra_content.is_some() {
            let data = self.extra_content.map(|extra| json!({ "extra_content": extra }));
            blocks.push(Block::from(BlockContent::Text(self.text)).with_provider_data(data));
        }
        if !self.refusal.is_empty() {
            blocks.push(BlockContent::Refusal(self.refusal).into());
        }
        blocks.extend(self.calls.into_blocks());
        let mut turn = AssistantTurn::new(&model.id, blocks);
        turn.stop = match self.finish_reason.as_deref() {
            Some("length" | "max_tokens" | "model_length") => StopReason::Length,
            Some("content_filter" | "sensitive") => StopReason::Filtered,
            _ => StopReason::Finished,
        };
        turn.raw_stop = self.finish_reason;
        Reply::new(turn, self.bill.map(|bill| model.facts().usage(bill)))
    }
}

/// Mistral's reasoning models send content as parts: `text`, and `thinking` with parts of its own.
fn take_part(part: &Value, added: &mut ChunkText) {
    added.text.extend(part["text"].as_str());
    added.reasoning.extend(part["thinking"].as_str());
    let thoughts = part["thinking"].as_array().into_iter().flatten();
    added.reasoning.extend(thoughts.filter_map(|thought| thought["text"].as_str()));
}

/// OpenRouter streams a signed detail in pieces, and wants it back whole.
fn merge_detail(details: &mut Vec<Value>, piece: Value) {
    let continues = |last: &Value| {
        last["type"] == piece["type"]
            && last["index"] == piece["index"]
            && piece["type"] != "reasoning.encrypted"
    };
    match (details.last_mut().filter(|last| continues(last)), piece) {
        (Some(Value::Object(last)), Value::Object(fields)) => {
            for (key, value) in fields {
                match (last.get_mut(&key), value) {
                    (Some(Value::String(text)), Value::String(more))
                        if key == "text" || key == "summary" =>
                    {
                        text.push_str(&more);
                    }
                    (_, Value::Null) => {}
                    (_, value) => drop(last.insert(key, value)),
                }
            }
        }
        (_, piece) => details.push(piece),
    }
}
