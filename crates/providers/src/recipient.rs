//! All that the encoding of a request depends on, apart from the request. It holds no address and no
//! credential, so a stored request can be encoded again without its project.

use std::{
    borrow::Cow,
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{Mutex, MutexGuard, PoisonError},
};

use llm_do_runtime::events::{AssistantTurn, Block};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Dialect,
    history::HistoryCache,
    vendors::{Quirks, Service},
    wire::is_default,
};

/// How a provider wants its requests. A journal has this for each one, so defaults are left out.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Manner {
    #[serde(rename = "api", skip_serializing_if = "is_default")]
    pub(crate) dialect: Dialect,
    /// Whether the settings name the dialect, in which case no other is tried.
    #[serde(rename = "stated", skip_serializing_if = "is_default")]
    pub(crate) is_dialect_stated: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) service: Service,
    /// The server is OpenAI's own, or Azure's.
    #[serde(rename = "openai", skip_serializing_if = "is_default")]
    pub(crate) is_openai: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) quirks: Quirks,
}

/// What an encoder has to know of a model that is served through Ollama's native API.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct OllamaManner {
    #[serde(rename = "images")]
    pub(crate) accepts_images: bool,
}

pub(crate) struct Recipient {
    pub(crate) id: String,
    pub(crate) prefix: String,
    pub(crate) name: String,
    pub(crate) manner: Manner,
    /// Thinking signatures that the API has rejected, and would reject on every later turn too.
    rejected_signatures: Mutex<HashSet<String>>,
    pub(crate) history_cache: HistoryCache,
}

impl Recipient {
    pub(crate) fn new(prefix: &str, name: &str, manner: Manner) -> Self {
        Self {
            id: format!("{prefix}:{name}"),
            prefix: prefix.into(),
            name: name.into(),
            manner,
            rejected_signatures: Mutex::default(),
            history_cache: HistoryCache::default(),
        }
    }

    pub(crate) fn rejected_signatures(&self) -> MutexGuard<'_, HashSet<String>> {
        self.rejected_signatures.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether this provider wrote the turn. Signatures from another provider are not valid here.
    pub(crate) fn wrote(&self, turn: &AssistantTurn) -> bool {
        turn.model.split(':').next() == Some(&self.prefix)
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
