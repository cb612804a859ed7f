//! Ollama's native API. Its OpenAI-compatible routes cannot set the context window, and silently
//! truncate a prompt that is too long. `request` encodes a request, and `served` sizes the window.

mod request;
mod served;

use std::time::Duration;

use llm_do_runtime::{
    ModelError, ModelErrorKind, Reply,
    events::{AssistantTurn, BlockContent, StopReason, ToolCall},
};
use serde_json::Value;

pub(crate) use self::{
    request::encode,
    served::{OllamaModel, detect, list},
};
use crate::{
    exchange::Exchange,
    http::{EventStream, Fault},
    json::{count_of, items_of, text_of},
    prices::Bill,
};

/// A reply that ends within this many tokens of the window's end was cut off by the window.
const WINDOW_SLACK: u64 = 16;

pub(crate) async fn reply(exchange: &Exchange<'_>, served: &OllamaModel) -> Result<Reply, Fault> {
    let (model, request) = (exchange.model, &exchange.encoder.request);
    let stated = request.context_window.or(model.facts().window);
    let url = model.provider.endpoint.url_beside_v1("/api/chat");
    loop {
        let window = served.window_for(request, stated);
        let grow = || stated.is_none() && served.grow_past(window);
        let body = encode(&exchange.encoder, Some(window))?;
        exchange.record(&body, Some(window));
        let events = match exchange.post_to(url.clone(), body).await {
            Err(fault) if fault.error.kind() == ModelErrorKind::ContextOverflow && grow() => {
                continue;
            }
            sent => sent?.by_lines(),
        };
        let reply = read(exchange, events).await?;
        let usage = reply.usage.unwrap_or_default();
        if reply.turn.stop == StopReason::Length
            && usage.total_tokens().saturating_add(WINDOW_SLACK) >= window
            && grow()
        {
            let message = format!(
                "the reply of `{}` filled its window of {window} tokens, which is now larger",
                model.id
            );
            return Err(ModelError::new(ModelErrorKind::Transient(Some(Duration::ZERO)), message)
                .with_usage(usage)
                .into());
        }
        return Ok(reply);
    }
}

fn bill_of(event: &serde_json::Value) -> Option<Bill> {
    let input = event["prompt_eval_count"].as_u64()?;
    Some(Bill { input, output: count_of(&event["eval_count"]), ..Bill::default() })
}

async fn read(exchange: &Exchange<'_>, mut events: EventStream<'_>) -> Result<Reply, Fault> {
    let (mut reasoning, mut text, mut calls) = (String::new(), String::new(), Vec::new());
    let read_usage = |event: &serde_json::Value| exchange.report(bill_of(event));
    let last = loop {
        let Some(event) = events.next_json(false, read_usage).await? else { continue };
        let message = &event["message"];
        let (thought, words) = (text_of(&message["thinking"]), text_of(&message["content"]));
        exchange.deltas.reasoning(thought).await;
        exchange.deltas.text(words).await;
        reasoning += thought;
        text += words;
        calls.extend(items_of(&message["tool_calls"]).iter().map(call_of));
        if event["done"] == true {
            break event;
        }
    };
    events.release();
    let said = [
        (!reasoning.is_empty()).then_some(BlockContent::Reasoning(reasoning)),
        (!text.is_empty()).then_some(BlockContent::Text(text)),
    ];
    let blocks = said.into_iter().flatten().chain(calls).map(Into::into).collect();
    let mut turn = AssistantTurn::new(&exchange.model.id, blocks);
    turn.stop =
        if last["done_reason"] == "length" { StopReason::Length } else { StopReason::Finished };
    turn.raw_stop = last["done_reason"].as_str().map(String::from);
    Ok(Reply::new(turn, bill_of(&last).map(|bill| exchange.model.facts().usage(bill))))
}

fn call_of(call: &Value) -> BlockContent {
    let function = &call["function"];
    BlockContent::ToolCall(ToolCall::new(
        text_of(&call["id"]),
        text_of(&function["name"]),
        function["arguments"].clone(),
    ))
}
