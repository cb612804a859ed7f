//! Implements [`Model`] for a [`Hosted`] model. When the provider refuses a setting, the request is
//! retried without it; `refusals` decides what to drop, and `exchange` sends each attempt.

use std::borrow::Cow;

use llm_do_runtime::{
    Deltas, LoadProgress, Model, ModelError, ModelErrorKind, ModelRequest, Reply, async_trait,
    events::{ModelSettings, ServerTool, ServerToolType},
};

use crate::{
    Dialect, chat,
    encoder::Encoder,
    exchange::Exchange,
    hosted::Hosted,
    http::Fault,
    ollama,
    prices::Bill,
    recipient::OllamaManner,
    refusals::{self, Adapted, Refusal},
};

impl Hosted {
    /// Sends the request, and retries it without each optional setting or file that the provider
    /// refuses. A refusal is remembered only after the request has succeeded without that thing,
    /// since an error may name a setting that did not cause it.
    async fn negotiate(
        &self,
        request: &ModelRequest<'_>,
        deltas: &Deltas,
    ) -> Result<Reply, ModelError> {
        let ollama = ollama::detect(self).await?;
        let manner = ollama.map(|served| OllamaManner { accepts_images: served.accepts_images() });
        let mut refusals = self.refusals().clone();
        let remembered = refusals.len();
        let mut chat_error = None;
        loop {
            let adapted = Adapted::new(&self.recipient, manner, request, &refusals);
            let encoder = Encoder::new(&self.recipient, manner, &adapted);
            let exchange = Exchange { model: self, encoder, deltas, refusals: &refusals, ollama };
            for warning in &adapted.warnings {
                self.warn_once(deltas, warning).await;
            }
            let Fault { error, failure } = match exchange.run().await {
                Ok(reply) => {
                    self.remember(refusals.split_off(remembered), deltas).await;
                    return Ok(reply);
                }
                Err(fault) => fault,
            };
            let Some(failure) = failure else { return Err(error) };
            if let Some(reply) = chat::unparsed_call(self, &failure) {
                return Ok(reply);
            }
            let sent = exchange.encoder.body(None).ok();
            let changes_the_request = |refusal: &Refusal| {
                let adapted = Adapted::new(
                    &self.recipient,
                    manner,
                    request,
                    &[&refusals[..], std::slice::from_ref(refusal)].concat(),
                );
                Encoder::new(&self.recipient, manner, &adapted).body(None).ok() != sent
            };
            let suspects = refusals::suspects(&failure, &exchange.encoder.request);
            match suspects.into_iter().find(changes_the_request) {
                Some(refusal) => {
                    chat_error =
                        chat_error.or((refusal == Refusal::ChatCompletions).then_some(error));
                    refusals.push(refusal);
                }
                // If the fallback to Responses failed too, the gateway lacks that route, and its
                // error from Chat Completions is more useful.
                None if error.kind() == ModelErrorKind::Fatal => {
                    return Err(chat_error.unwrap_or(error));
                }
                None => return Err(error),
            }
        }
    }

    async fn remember(&self, refusals: Vec<Refusal>, deltas: &Deltas) {
        for refusal in refusals {
            self.warn_once(deltas, &refusal.warning()).await;
            let mut known = self.refusals();
            if !known.contains(&refusal) {
                known.push(refusal);
            }
        }
    }
}

#[async_trait]
impl Model for Hosted {
    fn id(&self) -> &str {
        &self.id
    }

    fn identity(&self) -> Cow<'_, str> {
        format!("{} {}", self.id, self.provider.endpoint.address()).into()
    }

    fn context_window(&self) -> Option<u64> {
        self.facts().window.or_else(|| self.ollama.get()?.as_ref()?.window())
    }

    async fn prepare(&self, _: &LoadProgress) -> Result<(), ModelError> {
        ollama::detect(self).await.map(drop)
    }

    fn takes_tool_choice(&self) -> bool {
        true
    }

    fn is_priced(&self, settings: &ModelSettings) -> bool {
        let mut tools = settings.server_side_tools.iter().map(|tool| tool.tool_type);
        let has_extras = self.provider.manner.dialect == Dialect::Responses
            && tools.clone().any(|tool| tool != ServerToolType::WebSearch);
        !has_extras && self.facts().is_priced(tools.any(|tool| tool == ServerToolType::WebSearch))
    }

    fn price(&self, input: u64, output: u64) -> Option<f64> {
        self.facts().usage(Bill { input, output, ..Bill::default() }).cost_usd
    }

    fn check_server_tool(&self, tool: &ServerTool) -> Result<(), String> {
        use ServerToolType::{CodeExecution, ImageGeneration, WebFetch, WebSearch};
        let (id, name) = (&self.id, tool.tool_type.name());
        let options: &[&str] = match (self.provider.manner.dialect, tool.tool_type) {
            (Dialect::Anthropic, WebSearch | WebFetch) => {
                &["max_uses", "allowed_domains", "blocked_domains"]
            }
            (Dialect::Responses, WebSearch) => &["max_uses", "allowed_domains"],
            (Dialect::Anthropic | Dialect::Responses | Dialect::Gemini, CodeExecution)
            | (Dialect::Responses, ImageGeneration)
            | (Dialect::Gemini, WebSearch | WebFetch) => &[],
            _ => return Err(format!("`{id}` has no server-side `{name}`")),
        };
        let (allows, blocks) = (!tool.allowed_domains.is_empty(), !tool.blocked_domains.is_empty());
        let given = [
            ("max_uses", tool.max_uses.is_some()),
            ("allowed_domains", allows),
            ("blocked_domains", blocks),
        ];
        match given.into_iter().find(|(option, is_given)| *is_given && !options.contains(option)) {
            Some((option, _)) => {
                Err(format!("the server-side `{name}` of `{id}` has no `{option}`"))
            }
            None if allows && blocks => {
                Err(format!("`{name}` takes `allowed_domains` or `blocked_domains`, not both"))
            }
            None => Ok(()),
        }
    }

    async fn reply(
        &self,
        request: &ModelRequest<'_>,
        deltas: &Deltas,
    ) -> Result<Reply, ModelError> {
        // An agent that was built through the library has not been through a project's checks.
        request
            .settings
            .server_side_tools
            .iter()
            .try_for_each(|tool| self.check_server_tool(tool))
            .map_err(ModelError::fatal)?;
        self.negotiate(request, deltas).await
    }
}
