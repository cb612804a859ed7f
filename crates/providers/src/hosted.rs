//! The state of a model behind an HTTP API, which all dialects share. `dispatch` implements `Model`
//! for it.

use std::{
    borrow::Cow,
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, atomic::AtomicU64},
};

use llm_do_runtime::{
    Deltas,
    events::{AssistantTurn, Block},
};
use serde_json::Value;

use crate::{
    Dialect,
    config::ModelConfig,
    history::HistoryCache,
    http::Endpoint,
    limiter::Limiter,
    ollama,
    prices::ModelFacts,
    refusals::Refusal,
    vendors::{Quirks, Service},
};

/// What the models of one provider share.
pub(crate) struct Provider {
    pub(crate) prefix: String,
    pub(crate) service: Service,
    pub(crate) dialect: Dialect,
    /// Whether the settings name the dialect, in which case no other is tried.
    pub(crate) is_dialect_stated: bool,
    pub(crate) limiter: Arc<Limiter>,
    pub(crate) endpoint: Endpoint,
    pub(crate) quirks: Quirks,
    /// The vendor's name in the price table.
    pub(crate) price_list: Option<&'static str>,
}

pub(crate) struct Hosted {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) provider: Arc<Provider>,
    /// Thinking signatures that the API has rejected, and would reject on every later turn too.
    rejected_signatures: Mutex<HashSet<String>>,
    pub(crate) history_cache: HistoryCache,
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
        let id = format!("{}:{name}", provider.prefix);
        Self {
            id,
            name: name.into(),
            provider,
            rejected_signatures: Mutex::default(),
            history_cache: HistoryCache::default(),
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

    pub(crate) fn rejected_signatures(&self) -> MutexGuard<'_, HashSet<String>> {
        self.rejected_signatures.lock().unwrap_or_else(PoisonError::into_inner)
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

    /// Whether this provider wrote the turn. Signatures from another provider are not valid here.
    pub(crate) fn wrote(&self, turn: &AssistantTurn) -> bool {
        turn.model.split(':').next() == Some(&self.provider.prefix)
    }

    /// The raw block as this provider sent it, stored under the dialect's `key`.
    pub(crate) fn own_data<'a>(
        &self,
        turn: &AssistantTurn,
        block: &'a Block,
        key: &str,
    ) -> Option<&'a Value> {
        block.provider_data.as_ref().filter(|_| self.wrote(turn))?.get(key)
    }

    /// The id to send for a tool call. An id from another provider may break this one's format
    /// rules, so it is hashed to nine letters and digits.
    pub(crate) fn call_id<'a>(&self, turn: Option<&AssistantTurn>, id: &'a str) -> Cow<'a, str> {
        if turn.is_some_and(|turn| self.wrote(turn)) {
            id.into()
        } else {
            format!("{:09x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(id) >> 28)
                .into()
        }
    }
}
