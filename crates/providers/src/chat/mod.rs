//! The OpenAI Chat Completions dialect, which many other servers imitate. `request` encodes a
//! request, `chunk` parses the streamed events, and `reply` and `calls` assemble them.

mod calls;
mod chunk;
mod reply;
mod request;

use llm_do_runtime::{
    Reply,
    events::{ArgumentDefect, AssistantTurn, BlockContent, ToolCall},
};
use serde_json::Value;

pub(crate) use self::request::encode;
use self::{chunk::Chunk, reply::Assembler};
use crate::{
    exchange::Exchange,
    hosted::Hosted,
    http::{END_OF_STREAM, Failure, Fault},
    json::text_of,
    prices::Bill,
};

pub(crate) async fn reply(exchange: &Exchange<'_>) -> Result<Reply, Fault> {
    let &Exchange { model, deltas, .. } = exchange;
    let mut events = exchange.post("/chat/completions", encode(&exchange.encoder)?).await?;
    let mut reply = Assembler::default();
    loop {
        // Usage comes after the finish reason, so keep reading. The reply is complete by then, so a
        // read error does not fail it.
        let data =
            if reply.is_finished() { events.next_trailer().await } else { events.next().await? };
        match data {
            Some(data) if data.trim() == END_OF_STREAM => break,
            Some(data) => {
                let chunk = Chunk::decode(&data, &events, |bill| exchange.report(bill))?;
                let added = reply.take(chunk, events.url())?;
                deltas.reasoning(added.reasoning).await;
                deltas.text(added.text).await;
            }
            None if reply.is_finished() => break,
            None => return Err(events.cut_short().into()),
        }
    }
    events.release();
    Ok(reply.finish(model))
}

/// Groq answers with an error when its model writes a tool call that does not parse or does not
/// match the tool's schema. That is the model's mistake, so the error is turned into a malformed
/// call, which the model is then told about.
pub(crate) fn unparsed_call(model: &Hosted, failure: &Failure) -> Option<Reply> {
    if !failure.mentions(&["tool_use_failed"]) {
        return None;
    }
    let written = failure.failed_generation.as_deref().unwrap_or_default();
    let parsed: Value = serde_json::from_str(written).unwrap_or_default();
    let mut call = ToolCall::new("", text_of(&parsed["name"]), Value::Null);
    let written = &written[..written.floor_char_boundary(500)];
    call.defect =
        Some(ArgumentDefect::Malformed(format!("{} You wrote: {written}", failure.message)));
    let turn = AssistantTurn::new(&model.id, vec![BlockContent::ToolCall(call).into()]);
    Some(Reply::new(turn, Some(model.facts().usage(Bill::default()))))
}
