//! Fetches Ollama's metadata for a model, and chooses the context window (`num_ctx`) to request.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use llm_do_runtime::{ModelError, ModelErrorKind, ModelRequest};
use serde_json::{Value, json};

use crate::{
    hosted::Hosted,
    http::{Endpoint, Fault},
    json::{items_of, text_of},
    vendors::Service,
};

const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_WINDOW: u64 = 8192;
/// The maximum window for a model that does not report its context length.
const ASSUMED_LIMIT: u64 = 131_072;
const DEFAULT_REPLY_TOKENS: u64 = 2048;

pub(crate) struct OllamaModel {
    /// The `num_ctx` of its Modelfile.
    fixed_window: Option<u64>,
    /// The context length that the model was trained for.
    limit: Option<u64>,
    capabilities: Vec<Value>,
    /// A larger window takes more memory, and every change reloads the model. So the window starts
    /// small, doubles when a request needs more, and never shrinks.
    current_window: AtomicU64,
}

impl OllamaModel {
    /// Parses the response of `/api/show`. Returns `None` if it is not in Ollama's format.
    fn of(shown: &Value) -> Option<Self> {
        ["model_info", "capabilities", "modelfile", "details"]
            .iter()
            .find_map(|key| shown.get(key))?;
        let mut info = shown["model_info"].as_object().into_iter().flatten();
        let limit = info
            .find(|(key, _)| key.split_once('.').is_some_and(|(_, rest)| rest == "context_length"));
        let limit = limit.and_then(|(_, tokens)| tokens.as_u64()).filter(|&tokens| tokens > 0);
        let fixed_window = text_of(&shown["parameters"])
            .lines()
            .find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
        Some(Self {
            fixed_window: fixed_window
                .map(|tokens: u64| tokens.min(limit.unwrap_or(tokens)))
                .filter(|&tokens| tokens > 0),
            limit,
            capabilities: items_of(&shown["capabilities"]).to_vec(),
            current_window: FIRST_WINDOW.into(),
        })
    }

    /// How many tokens fit at most.
    pub(crate) fn window(&self) -> Option<u64> {
        self.fixed_window.or(self.limit)
    }

    /// False if Ollama says that the model takes no images.
    pub(crate) fn accepts_images(&self) -> bool {
        self.capabilities.is_empty()
            || self.capabilities.iter().any(|capability| capability == "vision")
    }

    /// The `num_ctx` for `request`: the `stated` window, or else the Modelfile's, or else one that
    /// is large enough for the request.
    pub(super) fn window_for(&self, request: &ModelRequest<'_>, stated: Option<u64>) -> u64 {
        stated.or(self.fixed_window).unwrap_or_else(|| {
            let reply = request.settings.max_output_tokens.unwrap_or(DEFAULT_REPLY_TOKENS);
            let needed = (request.estimated_tokens() / 3 * 4).saturating_add(reply);
            let needed = needed.checked_next_power_of_two().unwrap_or(needed);
            self.current_window.fetch_max(needed, Relaxed).max(needed).min(self.most())
        })
    }

    /// Grows the window beyond `window`. Returns false if it is fixed or already at its maximum.
    pub(super) fn grow_past(&self, window: u64) -> bool {
        self.current_window.fetch_max(window.saturating_mul(2), Relaxed);
        self.fixed_window.is_none() && window < self.most()
    }

    fn most(&self) -> u64 {
        self.limit.unwrap_or(ASSUMED_LIMIT)
    }
}

async fn show(
    endpoint: &Endpoint,
    name: &str,
    timeout: Duration,
) -> Result<Option<OllamaModel>, Fault> {
    let shown = endpoint
        .query(endpoint.url_beside_v1("/api/show"), Some(json!({ "model": name })), timeout)
        .await?;
    Ok(OllamaModel::of(&shown))
}

/// Fetches and caches Ollama's metadata for the model. Returns `None` if the server is not Ollama,
/// or cannot answer at the moment.
pub(crate) async fn detect(model: &Hosted) -> Result<Option<&OllamaModel>, ModelError> {
    let (provider, name) = (&model.provider, &model.name);
    if provider.manner.service != Service::Ollama || provider.manner.is_dialect_stated {
        return Ok(None);
    }
    let known = model.ollama.get_or_try_init(async || {
        match show(&provider.endpoint, name, QUERY_TIMEOUT).await {
            Ok(served) => Ok(served),
            Err(Fault { failure: Some(failure), .. })
                if failure.status == Some(404)
                    && failure.message.starts_with(&format!("model '{name}")) =>
            {
                Err(Some(ModelError::unavailable(format!(
                    "Ollama has no model `{name}`; get it with `ollama pull {name}`"
                ))))
            }
            Err(Fault { failure: Some(failure), .. })
                if failure.kind() == ModelErrorKind::Fatal =>
            {
                Ok(None)
            }
            // Cache nothing. The chat request will hit the same error and report it, and its retry
            // repeats this detection.
            Err(_) => Err(None),
        }
    });
    match known.await {
        Ok(served) => Ok(served.as_ref()),
        Err(error) => error.map_or(Ok(None), Err),
    }
}

/// The models that Ollama has, with their windows; `None` if it does not answer as Ollama.
pub(crate) async fn list(
    endpoint: &Endpoint,
    timeout: Duration,
) -> Option<Vec<(String, Option<u64>)>> {
    let tags = endpoint.query(endpoint.url_beside_v1("/api/tags"), None, timeout).await.ok()?;
    let mut models = Vec::new();
    for name in tags["models"].as_array()?.iter().map(|model| text_of(&model["name"])) {
        let served = show(endpoint, name, timeout).await.ok().flatten();
        models.push((name.to_owned(), served.and_then(|served| served.window())));
    }
    Some(models)
}
