//! The Anthropic Messages dialect. `request` encodes a request, `reply` assembles the streamed
//! reply, and `schema` reduces a JSON Schema to what the API accepts.

mod reply;
mod request;
mod schema;

use llm_do_runtime::{
    ModelError, ModelErrorKind, Reply,
    events::{AssistantTurn, Message, Usage},
};

use self::reply::Assembler;
pub(crate) use self::request::encode;
use crate::{exchange::Exchange, hosted::Hosted, http::Fault, json::text_of, vendors::Service};

/// The key under which this dialect stores the raw block in a block's provider data.
const KEY: &str = "anthropic";
const MAX_PAUSES: usize = 10;

/// The signatures of the thinking blocks in `messages`.
pub(crate) fn signatures(messages: &[Message]) -> impl Iterator<Item = &str> {
    let blocks = messages.iter().flat_map(|message| {
        if let Message::Assistant(turn) = message { &turn.blocks[..] } else { &[] }
    });
    blocks.filter_map(|block| request::signature(block.provider_data.as_ref()?.get(KEY)?))
}

/// Marks the signature of every thinking block in `messages` as rejected, so that those blocks are
/// not sent again. Returns whether any signature was newly marked.
fn reject_thinking(model: &Hosted, messages: &[Message]) -> bool {
    let mut rejected = model.recipient.rejected_signatures();
    let before = rejected.len();
    rejected.extend(signatures(messages).map(String::from));
    rejected.len() > before
}

pub(crate) async fn reply(exchange: &Exchange<'_>) -> Result<Reply, Fault> {
    let mut usage = Usage::default();
    let &Exchange { model, deltas, .. } = exchange;
    let request = &exchange.encoder.request;
    let route = match model.provider.manner.service {
        Service::Vertex => format!("/models/{}:streamRawPredict", model.name),
        _ => "/v1/messages".into(),
    };
    let mut turn = AssistantTurn::new(&model.id, Vec::new());
    let mut assembler = Assembler::new(deltas);
    for pauses in 0..=MAX_PAUSES {
        let send = || async {
            let body = encode(&exchange.encoder, Some(&turn), &assembler.container)?;
            if pauses == 0 {
                exchange.post(&route, body).await
            } else {
                // What is on record is the request that began the turn.
                exchange.post_to(model.provider.endpoint.url(&route), body).await
            }
        };
        let is_about_thinking = |Fault { error, .. }: &Fault| {
            let message = error.to_string();
            error.kind() == ModelErrorKind::Fatal
                && message.contains("thinking")
                && (message.contains("signature") || message.contains("block"))
        };
        let mut events = match send().await {
            Err(error) if is_about_thinking(&error) && reject_thinking(model, request.messages) => {
                send().await?
            }
            sent => sent?,
        };
        while !assembler.has_stopped() {
            // The counts come in parts, which the assembler adds up, and never with an error.
            let Some(event) = events.next_json(assembler.is_finished(), |_| {}).await? else {
                break;
            };
            let has_usage = event["usage"].is_object() || event["message"]["usage"].is_object();
            let taken = assembler.take(event).await;
            if has_usage {
                let mut so_far = usage;
                so_far += model.facts().usage(assembler.bill());
                deltas.billed(so_far);
            }
            taken.map_err(|fault| events.unreadable(fault))?;
        }
        events.release();
        usage += model.facts().usage(assembler.finish(&mut turn));
        let stopped =
            |kind, why| Err(ModelError::new(kind, format!("`{}` {why}", model.id)).into());
        match turn.raw_stop.as_deref() {
            Some("schema_enforcement_failed") => {
                return stopped(ModelErrorKind::Transient(None), "could not follow the schema");
            }
            Some("model_context_window_exceeded") => {
                return stopped(
                    ModelErrorKind::ContextOverflow,
                    "filled its context window in the middle of a reply",
                );
            }
            _ => {}
        }
        // The API pauses a long search. It carries on when the partial turn is sent back unchanged.
        if turn.raw_stop.as_deref() != Some("pause_turn") {
            let used_server = turn.blocks.iter().any(|block| {
                block
                    .provider_data
                    .as_ref()
                    .is_some_and(|data| text_of(&data[KEY]["type"]) == "server_tool_use")
            });
            let mut reply = Reply::new(turn, Some(usage).filter(|usage| usage.total_tokens() > 0));
            reply.is_cumulative = used_server || usage.requests > 1;
            return Ok(reply);
        }
    }
    Err(ModelError::fatal(format!(
        "`{}` paused its turn over {MAX_PAUSES} times; lower the `max_uses` of its server-side tools",
        model.id
    )).into())
}
