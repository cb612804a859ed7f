//! A model behind an HTTP API, as the dialects see it. `dispatch` chooses among them.

use std::{
    borrow::Cow,
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, atomic::AtomicU64},
};

use llm_do_runtime::{
    Deltas,
    events::{AssistantTurn, Block, Message},
};
use serde_json::Value;

use crate::{
    Dialect,
    config::ModelConfig,
    http::Endpoint,
    limiter::Limiter,
    ollama,
    prices::Facts,
    refusals::Refusal,
    vendors::{Quirks, Service},
};

/// What the models of one provider share.
pub(crate) struct Provider {
    pub(crate) prefix: String,
    pub(crate) service: Service,
    pub(crate) dialect: Dialect,
    /// The settings name the dialect, so no other is tried.
    pub(crate) is_dialect_stated: bool,
    pub(crate) limiter: Arc<Limiter>,
    pub(crate) endpoint: Endpoint,
    pub(crate) quirks: Quirks,
    /// Its name in the table of prices.
    pub(crate) price_list: Option<&'static str>,
}

pub(crate) struct Hosted {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) provider: Arc<Provider>,
    /// Signatures that the API has refused, which would be refused on every later turn too.
    void_signatures: Mutex<HashSet<String>>,
    config: Option<ModelConfig>,
    facts: OnceLock<Facts>,
    warnings: Mutex<HashSet<String>>,
    /// What it has been found to refuse.
    refusals: Mutex<Vec<Refusal>>,
    /// How many of its requests the provider has taken.
    pub(crate) served_count: AtomicU64,
    /// What Ollama says of it, once that is known; `None` inside if the server is not Ollama.
    pub(crate) ollama: tokio::sync::OnceCell<Option<ollama::Served>>,
}

impl Hosted {
    pub(crate) fn new(provider: Arc<Provider>, name: &str, config: Option<ModelConfig>) -> Self {
        let id = format!("{}:{name}", provider.prefix);
        Self {
            id,
            name: name.into(),
            provider,
            void_signatures: Mutex::default(),
            config,
            facts: OnceLock::new(),
            warnings: Mutex::default(),
            refusals: Mutex::default(),
            served_count: 0.into(),
            ollama: tokio::sync::OnceCell::new(),
        }
    }

    pub(crate) fn facts(&self) -> &Facts {
        self.facts
            .get_or_init(|| Facts::of(self.provider.price_list, &self.name, self.config.as_ref()))
    }

    pub(crate) fn void_signatures(&self) -> MutexGuard<'_, HashSet<String>> {
        self.void_signatures.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives a warning about this model, unless it has been given.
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

    /// Whether this provider wrote the turn. Another's signatures mean nothing to it.
    pub(crate) fn wrote(&self, turn: &AssistantTurn) -> bool {
        turn.model.split(':').next() == Some(&self.provider.prefix)
    }

    /// A block as this provider sent it, in the dialect `key`.
    pub(crate) fn own_data<'a>(
        &self,
        turn: &AssistantTurn,
        block: &'a Block,
        key: &str,
    ) -> Option<&'a Value> {
        block.provider_data.as_ref().filter(|_| self.wrote(turn))?.get(key)
    }

    /// Each message, with the turn that it is or that it answers.
    pub(crate) fn with_turns(
        messages: &[Message],
    ) -> impl Iterator<Item = (&Message, Option<&AssistantTurn>)> {
        messages.iter().scan(None, |last, message| {
            if let Message::Assistant(turn) = message {
                *last = Some(&**turn);
            }
            Some((message, *last))
        })
    }

    /// A call's id. Another provider's may break this one's rules, so it becomes nine letters and digits.
    pub(crate) fn call_id<'a>(&self, turn: Option<&AssistantTurn>, id: &'a str) -> Cow<'a, str> {
        match turn.is_some_and(|turn| self.wrote(turn)) {
            true => id.into(),
            false => {
                format!("{:09x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(id) >> 28)
                    .into()
            }
        }
    }
}
