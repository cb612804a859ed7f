//! OpenAI Chat Completions, and the many servers that speak something like it.

mod calls;
mod chunk;
mod reply;
mod request;

use llm_do_runtime::{Deltas, ModelError, ModelRequest, Reply};

use self::{chunk::Chunk, reply::Assembler};
use crate::{hosted::Hosted, http::END_OF_STREAM};

pub(crate) async fn reply(
    model: &Hosted,
    request: &ModelRequest<'_>,
    deltas: &Deltas,
) -> Result<Reply, ModelError> {
    let mut events =
        model.provider.endpoint.post("/chat/completions", request::encode(model, request)?).await?;
    let mut reply = Assembler::default();
    loop {
        // Usage comes after the finish reason, so read on; but the reply no longer depends on it.
        let data =
            if reply.is_finished() { events.next_trailer().await } else { events.next().await? };
        match data {
            Some(data) if data.trim() == END_OF_STREAM => break,
            Some(data) => {
                let news = reply.take(Chunk::decode(&data, &events)?, events.url())?;
                deltas.reasoning(news.reasoning).await;
                deltas.text(news.text).await;
            }
            None if reply.is_finished() => break,
            None => return Err(events.cut_short()),
        }
    }
    events.release();
    Ok(reply.finish(model))
}
