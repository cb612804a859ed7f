//! Assembles an Anthropic turn from its stream of events. Raw blocks are kept, so that later
//! requests can send them back unchanged.

use std::collections::{BTreeMap, HashMap};

use llm_do_runtime::{
    Deltas, ServerStep,
    events::{AssistantTurn, Block, BlockContent, StopReason, ToolCall},
    exact_json,
};
use serde_json::{Value, json};

use super::KEY;
use crate::{
    content::kind_of,
    json::{append, count_of, items_of, pruned, text_of},
    prices::Bill,
};

pub(super) struct Assembler<'a> {
    deltas: &'a Deltas,
    /// The server-side tool calls in progress, by id. A call may stay open across a pause.
    steps: HashMap<String, ServerStep>,
    /// The id of the container that runs the model's code. It must be sent again after a pause.
    pub(super) container: Value,
    message: Partial,
}

#[derive(Default)]
struct Partial {
    /// The blocks by index, each with the JSON text of its tool input. A block may start before the
    /// previous one has stopped.
    blocks: BTreeMap<u64, (Value, String)>,
    usage: serde_json::Map<String, Value>,
    stop_reason: Option<String>,
    refusal: Option<String>,
    has_stopped: bool,
}

fn call_of(block: &Value, input: &str) -> ToolCall {
    let (id, name) = (text_of(&block["id"]), text_of(&block["name"]));
    if input.is_empty() {
        ToolCall::new(id, name, block["input"].clone())
    } else {
        exact_json::tool_call(id, name, input)
    }
}

impl<'a> Assembler<'a> {
    pub(super) fn new(deltas: &'a Deltas) -> Self {
        Self { deltas, steps: HashMap::new(), container: Value::Null, message: Partial::default() }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.message.stop_reason.is_some()
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.message.has_stopped
    }

    /// Handles one event. An unknown event is skipped; a known one with a missing field is an
    /// error.
    pub(super) async fn take(&mut self, mut event: Value) -> Result<(), &'static str> {
        let index = event["index"].as_u64().ok_or("a block has no index");
        match text_of(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" => self.start(index?, event["content_block"].take()).await?,
            "content_block_delta" => self.extend(index?, &event["delta"]).await?,
            "content_block_stop" => self.stop(index?),
            "message_delta" => self.end(&event["delta"], &event["usage"]),
            "message_stop" => self.message.has_stopped = true,
            // A server that does not stream sends the whole message as one event.
            "message" => {
                for (index, block) in (0..).zip(items_of(&event["content"])) {
                    self.start(index, block.clone()).await?;
                    self.stop(index);
                }
                self.end(&event, &event["usage"]);
                self.message.has_stopped = true;
            }
            _ => {}
        }
        Ok(())
    }

    fn count(&mut self, usage: &Value) {
        let counts = usage.as_object().into_iter().flatten().filter(|(_, count)| !count.is_null());
        self.message.usage.extend(counts.map(|(key, count)| (key.clone(), count.clone())));
    }

    fn end(&mut self, delta: &Value, usage: &Value) {
        self.count(usage);
        self.message.stop_reason =
            delta["stop_reason"].as_str().map(String::from).or(self.message.stop_reason.take());
        self.message.refusal = delta["stop_details"]["explanation"].as_str().map(String::from);
        if delta["container"]["id"].is_string() {
            self.container = delta["container"]["id"].clone();
        }
    }

    async fn start(&mut self, index: u64, block: Value) -> Result<(), &'static str> {
        block["type"].as_str().ok_or("a block has no type")?;
        self.deltas.text(text_of(&block["text"])).await;
        self.deltas.reasoning(text_of(&block["thinking"])).await;
        if let Some(step) = self.steps.remove(text_of(&block["tool_use_id"])) {
            let content = &block["content"];
            // Leave out the encrypted page contents, which only the provider can read.
            let hits = content.as_array().map(|hits| {
                hits.iter().map(|hit| json!({ "title": hit["title"], "url": hit["url"] })).collect()
            });
            step.finish(
                hits.unwrap_or_else(|| content.clone()),
                text_of(&content["type"]).ends_with("_error"),
            );
        }
        self.message.blocks.insert(index, (block, String::new()));
        Ok(())
    }

    async fn extend(&mut self, index: u64, delta: &Value) -> Result<(), &'static str> {
        let (block, input) =
            self.message.blocks.get_mut(&index).ok_or("a delta came before its block")?;
        let piece = |key| delta[key].as_str().ok_or("a delta has no text");
        match text_of(&delta["type"]) {
            "text_delta" => {
                append(block, "text", piece("text")?);
                self.deltas.text(piece("text")?).await;
            }
            "thinking_delta" => {
                append(block, "thinking", piece("thinking")?);
                self.deltas.reasoning(piece("thinking")?).await;
            }
            "signature_delta" => append(block, "signature", piece("signature")?),
            "input_json_delta" => input.push_str(piece("partial_json")?),
            "citations_delta" => match &mut block["citations"] {
                Value::Array(citations) => citations.push(delta["citation"].clone()),
                none => *none = json!([delta["citation"]]),
            },
            _ => {}
        }
        Ok(())
    }

    fn stop(&mut self, index: u64) {
        if let Some((block, input)) = self
            .message
            .blocks
            .get_mut(&index)
            .filter(|(block, _)| block["type"] == "server_tool_use")
        {
            let call = call_of(block, input);
            block["input"] = call.args.clone();
            let kind = kind_of(&call.name);
            self.steps.insert(call.id.clone(), self.deltas.server_step(call, kind));
        }
    }

    /// Adds the assembled message to `turn`, and resets for the message that follows a pause.
    pub(super) fn finish(&mut self, turn: &mut AssistantTurn) -> Bill {
        let bill = self.bill();
        let Partial { blocks, stop_reason, refusal, .. } = std::mem::take(&mut self.message);
        for (block, input) in blocks.into_values() {
            let (content, raw) = match text_of(&block["type"]) {
                "tool_use" => (BlockContent::ToolCall(call_of(&block, &input)), None),
                "text" => (
                    BlockContent::Text(text_of(&block["text"]).into()),
                    (!items_of(&block["citations"]).is_empty()).then(|| pruned(block)),
                ),
                "thinking" => {
                    (BlockContent::Reasoning(text_of(&block["thinking"]).into()), Some(block))
                }
                _ => (BlockContent::Opaque, Some(block)),
            };
            turn.blocks.push(
                Block::from(content)
                    .with_provider_data(raw.map(|raw| Value::from_iter([(KEY, raw)]))),
            );
        }
        turn.stop = match stop_reason.as_deref() {
            Some("max_tokens") => StopReason::Length,
            Some("refusal") => StopReason::Filtered,
            _ => StopReason::Finished,
        };
        turn.blocks.extend(
            refusal
                .filter(|_| turn.stop == StopReason::Filtered)
                .map(|words| BlockContent::Refusal(words).into()),
        );
        turn.raw_stop = stop_reason;
        bill
    }

    /// What the message has been billed so far.
    pub(super) fn bill(&self) -> Bill {
        let usage = Value::from(self.message.usage.clone());
        let cache_read = count_of(&usage["cache_read_input_tokens"]);
        let cache_write = count_of(&usage["cache_creation_input_tokens"]);
        Bill {
            // Unlike the other dialects, Anthropic leaves cache reads and writes out of
            // `input_tokens`.
            input: count_of(&usage["input_tokens"])
                .saturating_add(cache_read)
                .saturating_add(cache_write),
            cache_read,
            cache_write,
            output: count_of(&usage["output_tokens"]),
            searches: count_of(&usage["server_tool_use"]["web_search_requests"]),
            ..Bill::default()
        }
    }
}
