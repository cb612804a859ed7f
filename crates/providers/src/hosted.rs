//! The state of a model behind an HTTP API, which all dialects share. `dispatch` implements `Model`
//! for it.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, atomic::AtomicU64},
};

use llm_do_runtime::Deltas;

use crate::{
    config::ModelConfig,
    http::Endpoint,
    limiter::Limiter,
    ollama,
    prices::ModelFacts,
    recipient::{Manner, Recipient},
    refusals::Refusal,
};

/// What the models of one provider share.
pub(crate) struct Provider {
    pub(crate) prefix: String,
    pub(crate) manner: Manner,
    pub(crate) limiter: Arc<Limiter>,
    pub(crate) endpoint: Endpoint,
    /// The vendor's name in the price table.
    pub(crate) price_list: Option<&'static str>,
}

pub(crate) struct Hosted {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) provider: Arc<Provider>,
    pub(crate) recipient: Recipient,
    config: Option<ModelConfig>,
    facts: OnceLock<ModelFacts>,
    warnings: Mutex<HashSet<String>>,
    /// What the provider's errors have shown that this model refuses.
    refusals: Mutex<Vec<Refusal>>,
    /// How many requests for this model the provider has accepted.
    pub(crate) served_count: AtomicU64,
    /// Ollama's metadata for the model, once fetched. The inner value is `None` if the server is
    /// not Ollama.
    pub(crate) ollama: tokio::sync::OnceCell<Option<ollama::OllamaModel>>,
}

impl Hosted {
    pub(crate) fn new(provider: Arc<Provider>, name: &str, config: Option<ModelConfig>) -> Self {
        let recipient = Recipient::new(&provider.prefix, name, provider.manner);
        Self {
            id: recipient.id.clone(),
            name: name.into(),
            provider,
            recipient,
            config,
            facts: OnceLock::new(),
            warnings: Mutex::default(),
            refusals: Mutex::default(),
            served_count: 0.into(),
            ollama: tokio::sync::OnceCell::new(),
        }
    }

    pub(crate) fn facts(&self) -> &ModelFacts {
        self.facts.get_or_init(|| {
            ModelFacts::of(self.provider.price_list, &self.name, self.config.as_ref())
        })
    }

    /// Emits a warning about this model, unless the same one has already been emitted.
    pub(crate) async fn warn_once(&self, deltas: &Deltas, what: &str) {
        let is_new =
            self.warnings.lock().unwrap_or_else(PoisonError::into_inner).insert(what.into());
        if is_new {
            deltas.warn(format!("`{}` {what}", self.id)).await;
        }
    }

    pub(crate) fn refusals(&self) -> MutexGuard<'_, Vec<Refusal>> {
        self.refusals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
