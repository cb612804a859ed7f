//! OpenAI Chat Completions, and the many servers that speak something like it.

mod calls;
mod chunk;
mod reply;
mod request;

use std::sync::Arc;

use llm_do_runtime::{Deltas, Model, ModelError, ModelRequest, Reply, async_trait};

use self::{chunk::Chunk, reply::Assembler};
use crate::{http::Endpoint, vendors::Quirks};

const END_OF_STREAM: &str = "[DONE]";

pub(crate) struct ChatModel {
    id: String,
    prefix: String,
    name: String,
    endpoint: Arc<Endpoint>,
    quirks: Quirks,
}

impl ChatModel {
    pub(crate) fn new(prefix: &str, name: &str, endpoint: Arc<Endpoint>, quirks: Quirks) -> Self {
        Self {
            id: format!("{prefix}:{name}"),
            prefix: prefix.into(),
            name: name.into(),
            endpoint,
            quirks,
        }
    }
}

#[async_trait]
impl Model for ChatModel {
    fn id(&self) -> &str {
        &self.id
    }

    async fn reply(
        &self,
        request: &ModelRequest<'_>,
        deltas: &Deltas,
    ) -> Result<Reply, ModelError> {
        let mut events =
            self.endpoint.post("/chat/completions", request::encode(self, request)?).await?;
        let mut reply = Assembler::default();
        loop {
            // Usage comes after the finish reason, so read on; but the reply no longer depends on it.
            let data = if reply.is_finished() {
                events.next_trailer().await
            } else {
                events.next().await?
            };
            match data {
                Some(data) if data.trim() == END_OF_STREAM => break,
                Some(data) => {
                    let news = reply.take(Chunk::decode(&data, events.url())?, events.url())?;
                    deltas.reasoning(news.reasoning).await;
                    deltas.text(news.text).await;
                }
                None if reply.is_finished() => break,
                None => {
                    let url = events.url();
                    return Err(ModelError::transient(format!(
                        "the reply from {url} ended before it was complete"
                    )));
                }
            }
        }
        events.release();
        Ok(reply.finish(&self.id))
    }
}
