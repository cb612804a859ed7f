//! What a dialect needs to turn a request into a body.

use llm_do_runtime::{ModelError, ModelRequest};
use serde_json::Value;

use crate::{
    Dialect, anthropic, chat, gemini,
    history::Encoding,
    ollama,
    recipient::{OllamaManner, Recipient},
    refusals::Adapted,
    responses,
    vendors::Quirks,
};

pub(crate) struct Encoder<'a> {
    pub(crate) model: &'a Recipient,
    /// The request, without what the model is known to refuse.
    pub(crate) request: ModelRequest<'a>,
    pub(crate) quirks: Quirks,
    pub(crate) dialect: Dialect,
    /// If this is set, Ollama's native API is used instead of `dialect`.
    pub(crate) ollama: Option<OllamaManner>,
}

impl<'a> Encoder<'a> {
    pub(crate) fn new(
        model: &'a Recipient,
        ollama: Option<OllamaManner>,
        adapted: &'a Adapted<'a>,
    ) -> Self {
        Self {
            model,
            request: adapted.request(),
            quirks: adapted.quirks,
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

    /// The request's body. `window` is the one that Ollama is asked for.
    pub(crate) fn body(&self, window: Option<u64>) -> Result<Vec<u8>, ModelError> {
        match (self.ollama, self.dialect) {
            (Some(_), _) => ollama::encode(self, window),
            (None, Dialect::Chat) => chat::encode(self),
            (None, Dialect::Responses) => responses::encode(self),
            (None, Dialect::Anthropic) => anthropic::encode(self, None, &Value::Null),
            (None, Dialect::Gemini) => gemini::encode(self),
        }
    }
}
