//! One attempt to get a reply. An [`Exchange`] holds what a dialect needs and sends its HTTP
//! request; `dispatch` creates one for each attempt.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use llm_do_runtime::{Deltas, Reply, events::Message};
use reqwest::Url;

use crate::{
    Dialect, anthropic, chat,
    encoder::Encoder,
    gemini,
    hosted::Hosted,
    http::{EventStream, Fault},
    ollama,
    prices::Bill,
    refusals::Refusal,
    responses,
    wire::Recipe,
};

pub(crate) struct Exchange<'a> {
    pub(crate) model: &'a Hosted,
    pub(crate) encoder: Encoder<'a>,
    pub(crate) deltas: &'a Deltas,
    /// What the request has been adapted to, beyond what is known of the model.
    pub(crate) refusals: &'a [Refusal],
    /// If this is set, Ollama's native API is used.
    pub(crate) ollama: Option<&'a ollama::OllamaModel>,
}

impl<'a> Exchange<'a> {
    /// Waits for the provider's rate limit, gets a reply, and reports the outcome to the limiter.
    pub(crate) async fn run(&self) -> Result<Reply, Fault> {
        let limiter = &self.model.provider.limiter;
        let tokens =
            if limiter.counts_tokens() { self.encoder.request.estimated_tokens() } else { 0 };
        let ticket = limiter.admit(tokens, |delay| self.deltas.throttled(delay)).await;
        let mut replied = match (self.ollama, self.encoder.dialect) {
            (Some(served), _) => ollama::reply(self, served).await,
            (None, Dialect::Chat) => chat::reply(self).await,
            (None, Dialect::Responses) => responses::reply(self).await,
            (None, Dialect::Anthropic) => anthropic::reply(self).await,
            (None, Dialect::Gemini) => gemini::reply(self).await,
        };
        match &mut replied {
            Ok(reply) => {
                limiter.settle(ticket, reply.usage.map_or(tokens, |usage| usage.total_tokens()));
            }
            Err(Fault { error, failure: Some(failure) }) if failure.is_rate_limit() => {
                limiter.refused(ticket, failure.retry_after);
                if failure.is_in_stream {
                    self.model.served_count.fetch_sub(1, Ordering::Relaxed);
                }
                *error = error
                    .clone()
                    .with_served_count(self.model.served_count.load(Ordering::Relaxed));
            }
            Err(Fault { failure: Some(failure), .. }) if !failure.is_mid_reply => {
                limiter.settle(ticket, 0);
            }
            Err(_) => {}
        }
        replied
    }

    /// Reports what the stream has billed so far, so that it counts even if the reply never ends.
    pub(crate) fn report(&self, bill: Option<Bill>) {
        if let Some(bill) = bill {
            self.deltas.billed(self.model.facts().usage(bill));
        }
    }

    /// Has the run store what it takes to encode `body` again. `window` is the one that Ollama is
    /// asked for.
    pub(crate) fn record(&self, body: &[u8], window: Option<u64>) {
        let recipe = Recipe {
            manner: self.encoder.model.manner,
            refusals: self.refusals.to_vec(),
            rejected_signatures: self.rejected_signatures(),
            ollama: self.encoder.ollama,
            window,
            crc: crc32fast::hash(body),
        };
        self.deltas.sending(serde_json::json!(recipe));
    }

    /// Only those of this conversation, since the model's other ones belong to other runs.
    fn rejected_signatures(&self) -> Vec<String> {
        let rejected = self.encoder.model.rejected_signatures();
        let messages: &[Message] =
            if rejected.is_empty() { &[] } else { self.encoder.request.messages };
        anthropic::signatures(messages)
            .filter(|own| rejected.contains(*own))
            .map(String::from)
            .collect()
    }

    /// Records `body`, and posts it to a route under the provider's base URL.
    pub(crate) async fn post(&self, route: &str, body: Vec<u8>) -> Result<EventStream<'a>, Fault> {
        self.record(&body, None);
        self.post_to(self.model.provider.endpoint.url(route), body).await
    }

    /// Posts `body`. If the credential is rejected and can be refreshed, retries once.
    pub(crate) async fn post_to(&self, url: Url, body: Vec<u8>) -> Result<EventStream<'a>, Fault> {
        let (endpoint, body) = (&self.model.provider.endpoint, Bytes::from(body));
        let mut may_renew = true;
        loop {
            let credential = endpoint.credentials.current().await?;
            credential
                .iter()
                .flat_map(|credential| credential.secrets())
                .for_each(|secret| self.deltas.keep_secret(secret));
            let fault = match endpoint.post(url.clone(), body.clone(), credential.as_deref()).await
            {
                Ok(events) => {
                    self.model.served_count.fetch_add(1, Ordering::Relaxed);
                    return Ok(events);
                }
                Err(fault) => fault,
            };
            let is_refused =
                fault.failure.as_ref().is_some_and(|failure| failure.is_unauthorized());
            match credential.filter(|_| is_refused && std::mem::take(&mut may_renew)) {
                Some(refused) if endpoint.credentials.replace(&refused).await? => {}
                _ => return Err(fault),
            }
        }
    }
}
