//! The OpenAI Responses dialect, used statelessly: nothing is stored at the provider. This module
//! assembles the streamed reply, and `request` encodes the request.

mod request;

use std::collections::HashMap;

use llm_do_runtime::{
    Deltas, Reply, ServerStep,
    events::{AssistantTurn, Block, BlockContent, ServerToolType, StopReason, ToolCall},
    exact_json,
};
use serde_json::{Value, json};

pub(crate) use self::request::encode;
use crate::{
    content::kind_of,
    exchange::Exchange,
    hosted::Hosted,
    http::Fault,
    json::{count_of, items_of, text_of},
    prices::Bill,
};

/// The key under which this dialect stores the raw item in a block's provider data.
const KEY: &str = "responses";

pub(crate) async fn reply(exchange: &Exchange<'_>) -> Result<Reply, Fault> {
    let &Exchange { model, deltas, .. } = exchange;
    let mut events = exchange.post("/responses", encode(&exchange.encoder)?).await?;
    let mut assembler =
        Assembler { deltas, items: Vec::new(), streamed: String::new(), steps: HashMap::new() };
    let read_usage = |event: &Value| exchange.report(bill_of(&event["response"]["usage"]));
    loop {
        let Some(event) = events.next_json(false, read_usage).await? else { continue };
        if let Some(response) =
            assembler.take(event).await.map_err(|fault| events.unreadable(fault))?
        {
            if response["status"] == "failed" {
                return Err(events.reported(&json!({ "error": "the response failed" }).to_string()));
            }
            events.release();
            return Ok(assembler.finish(model, &response).await);
        }
    }
}

fn bill_of(usage: &Value) -> Option<Bill> {
    let details = &usage["input_tokens_details"];
    Some(Bill {
        input: usage["input_tokens"].as_u64()?,
        cache_read: count_of(&details["cached_tokens"]),
        cache_write: count_of(&details["cache_write_tokens"]),
        output: count_of(&usage["output_tokens"]),
        ..Bill::default()
    })
}

struct Assembler<'a> {
    deltas: &'a Deltas,
    /// The finished output items, in order. Not every server numbers them, or repeats them at the
    /// end.
    items: Vec<Value>,
    streamed: String,
    steps: HashMap<String, ServerStep>,
}

fn server_tool_of(item: &Value) -> Option<ServerToolType> {
    match text_of(&item["type"]) {
        "web_search_call" => Some(ServerToolType::WebSearch),
        "code_interpreter_call" => Some(ServerToolType::CodeExecution),
        "image_generation_call" => Some(ServerToolType::ImageGeneration),
        _ => None,
    }
}

impl Assembler<'_> {
    /// Handles one event, and returns the response once it has ended. An unknown event is skipped;
    /// a known one with a missing field is an error.
    async fn take(&mut self, mut event: Value) -> Result<Option<Value>, &'static str> {
        let delta = event["delta"].as_str().ok_or("a delta has no text");
        match text_of(&event["type"]) {
            "response.output_text.delta" => {
                self.streamed.push_str(delta?);
                self.deltas.text(delta?).await;
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                self.deltas.reasoning(delta?).await;
            }
            "response.output_item.added" => {
                if let Some(step) = self.open_step(&event["item"]) {
                    self.steps.insert(text_of(&event["item"]["id"]).into(), step);
                }
            }
            "response.output_item.done" => self.add(event["item"].take())?,
            ending @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let status = ending.trim_start_matches("response.").to_owned();
                let mut response = Some(event["response"].take())
                    .filter(Value::is_object)
                    .ok_or("its last event has no response")?;
                if response["status"] != "incomplete" {
                    response["status"] = status.into();
                }
                return self.end(response).map(Some);
            }
            // A server that does not stream sends the whole response as one event.
            "" if event["object"] == "response" => return self.end(event).map(Some),
            _ => {}
        }
        Ok(None)
    }

    fn end(&mut self, mut response: Value) -> Result<Value, &'static str> {
        // Add the items that never got an event of their own, such as one that was cut off.
        if let Value::Array(items) = response["output"].take() {
            items.into_iter().skip(self.items.len()).try_for_each(|item| self.add(item))?;
        }
        Ok(response)
    }

    fn open_step(&self, item: &Value) -> Option<ServerStep> {
        let name = server_tool_of(item)?.name();
        let args = Some(item["action"].clone()).filter(Value::is_object).unwrap_or_default();
        Some(
            self.deltas.server_step(ToolCall::new(text_of(&item["id"]), name, args), kind_of(name)),
        )
    }

    fn add(&mut self, item: Value) -> Result<(), &'static str> {
        let is_broken_call = item["type"] == "function_call"
            && !(item["name"].is_string() && item["arguments"].is_string());
        if !item["type"].is_string() || is_broken_call {
            return Err("an item lacks its type, name or arguments");
        }
        if let Some(step) =
            self.steps.remove(text_of(&item["id"])).or_else(|| self.open_step(&item))
        {
            let mut result = item.clone();
            if let Some(fields) = result.as_object_mut() {
                fields.retain(|key, _| key != "id" && key != "type");
            }
            step.finish(result, item["status"] == "failed");
        }
        self.items.push(item);
        Ok(())
    }

    async fn finish(self, model: &Hosted, response: &Value) -> Reply {
        let used: Vec<_> = self.items.iter().filter_map(server_tool_of).collect();
        let searches =
            self.items.iter().filter(|item| item["action"]["type"] == "search").count() as u64;
        let mut turn =
            AssistantTurn::new(&model.id, self.items.into_iter().flat_map(blocks).collect());
        if self.streamed.is_empty() {
            self.deltas.text(turn.text()).await;
        } else if turn.text().is_empty() {
            turn.blocks.push(BlockContent::Text(self.streamed).into());
        }
        let reason = response["incomplete_details"]["reason"].as_str();
        turn.stop = match reason {
            Some("content_filter") => StopReason::Filtered,
            _ if response["status"] == "incomplete" => StopReason::Length,
            _ => StopReason::Finished,
        };
        turn.raw_stop = reason.or(response["status"].as_str()).map(String::from);
        let has_extras = used.iter().any(|&tool| tool != ServerToolType::WebSearch);
        let bill = bill_of(&response["usage"]).map(|bill| Bill { searches, has_extras, ..bill });
        let mut reply = Reply::new(turn, bill.map(|bill| model.facts().usage(bill)));
        reply.is_cumulative = !used.is_empty();
        reply
    }
}

fn blocks(item: Value) -> Vec<Block> {
    let joined = |list: &str, key: &str| {
        items_of(&item[list]).iter().map(|part| text_of(&part[key])).collect::<String>()
    };
    let content = match text_of(&item["type"]) {
        "message" => BlockContent::Text(joined("content", "text")),
        "reasoning" => {
            BlockContent::Reasoning(joined("summary", "text") + &joined("content", "text"))
        }
        "function_call" => BlockContent::ToolCall(exact_json::tool_call(
            text_of(&item["call_id"]),
            text_of(&item["name"]),
            text_of(&item["arguments"]),
        )),
        _ => BlockContent::Opaque,
    };
    let refusal = Some(joined("content", "refusal"))
        .filter(|words| !words.is_empty())
        .map(|words| BlockContent::Refusal(words).into());
    [Block::from(content).with_provider_data(Some(Value::from_iter([(KEY, item)])))]
        .into_iter()
        .chain(refusal)
        .collect()
}
