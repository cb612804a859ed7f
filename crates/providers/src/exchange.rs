//! One attempt to get a reply. An [`Exchange`] holds what a dialect needs and sends its HTTP
//! request; `dispatch` creates one for each attempt.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use llm_do_runtime::{Deltas, ModelError, ModelRequest, Reply};
use reqwest::Url;

use crate::{
    Dialect, anthropic, chat, gemini,
    history::Encoding,
    hosted::Hosted,
    http::{EventStream, Fault},
    ollama,
    prices::Bill,
    refusals::Adapted,
    responses,
    vendors::Quirks,
};

pub(crate) struct Exchange<'a> {
    pub(crate) model: &'a Hosted,
    /// The request, without what the model is known to refuse.
    pub(crate) request: ModelRequest<'a>,
    pub(crate) quirks: Quirks,
    pub(crate) deltas: &'a Deltas,
    dialect: Dialect,
    /// If this is set, Ollama's native API is used instead of `dialect`.
    ollama: Option<&'a ollama::OllamaModel>,
}

impl<'a> Exchange<'a> {
    pub(crate) fn new(
        model: &'a Hosted,
        ollama: Option<&'a ollama::OllamaModel>,
        adapted: &'a Adapted<'a>,
        deltas: &'a Deltas,
    ) -> Self {
        Self {
            model,
            request: adapted.request(),
            quirks: adapted.quirks,
            deltas,
            dialect: adapted.dialect,
            ollama,
        }
    }

    pub(crate) fn encoding(&self) -> Encoding {
        Encoding {
            dialect: self.ollama.is_none().then_some(self.dialect),
            replays_reasoning: self.quirks.replays_reasoning,
            rejected_signatures: self.model.rejected_signatures().len(),
        }
    }

    /// Waits for the provider's rate limit, gets a reply, and reports the outcome to the limiter.
    pub(crate) async fn run(&self) -> Result<Reply, Fault> {
        let limiter = &self.model.provider.limiter;
        let tokens = if limiter.counts_tokens() { self.request.estimated_tokens() } else { 0 };
        let ticket = limiter.admit(tokens, |delay| self.deltas.throttled(delay)).await;
        let mut replied = match (self.ollama, self.dialect) {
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

    /// The request's body, to tell whether leaving something out changes it.
    pub(crate) fn fingerprint(&self) -> Option<Vec<u8>> {
        let body: Result<_, ModelError> = match (self.ollama, self.dialect) {
            (Some(_), _) => ollama::encode(self, None),
            (None, Dialect::Chat) => chat::encode(self),
            (None, Dialect::Responses) => responses::encode(self),
            (None, Dialect::Anthropic) => anthropic::encode(self, None, &serde_json::Value::Null),
            (None, Dialect::Gemini) => gemini::encode(self),
        };
        body.ok()
    }

    /// Posts `body` to a route under the provider's base URL.
    pub(crate) async fn post(&self, route: &str, body: Vec<u8>) -> Result<EventStream<'a>, Fault> {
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
