//! What Ollama says of a model, and how large a window we ask it for.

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

const PATIENCE: Duration = Duration::from_secs(10);
const FIRST_WINDOW: u64 = 8192;
/// For a model that does not say how much it can read.
const ASSUMED_LIMIT: u64 = 131_072;
const USUAL_REPLY_TOKENS: u64 = 2048;

pub(crate) struct Served {
    /// The `num_ctx` of its Modelfile.
    fixed_window: Option<u64>,
    /// The most that it was trained to read.
    limit: Option<u64>,
    capabilities: Vec<Value>,
    /// A window takes memory, and each change of it reloads the model. So it starts small, doubles
    /// when a request needs that, and never shrinks.
    current_window: AtomicU64,
}

impl Served {
    /// From the answer of `/api/show`; `None` if that is not Ollama's.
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
    pub(crate) fn may_see(&self) -> bool {
        self.capabilities.is_empty()
            || self.capabilities.iter().any(|capability| capability == "vision")
    }

    /// The `num_ctx` for `request`: the one that is `stated` for it, or else enough.
    pub(super) fn window_for(&self, request: &ModelRequest<'_>, stated: Option<u64>) -> u64 {
        stated.or(self.fixed_window).unwrap_or_else(|| {
            let reply = request.settings.max_output_tokens.unwrap_or(USUAL_REPLY_TOKENS);
            let needed = (request.estimated_tokens() / 3 * 4).saturating_add(reply);
            let needed = needed.checked_next_power_of_two().unwrap_or(needed);
            self.current_window.fetch_max(needed, Relaxed).max(needed).min(self.most())
        })
    }

    /// Makes the window larger than `window`, unless it cannot be.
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
    patience: Duration,
) -> Result<Option<Served>, Fault> {
    let shown = endpoint
        .query(endpoint.url_beside_v1("/api/show"), Some(json!({ "model": name })), patience)
        .await?;
    Ok(Served::of(&shown))
}

/// What Ollama says of the model; `None` if its server is another program, or cannot say at present.
pub(crate) async fn detect(model: &Hosted) -> Result<Option<&Served>, ModelError> {
    let (provider, name) = (&model.provider, &model.name);
    if provider.service != Service::Ollama || provider.is_dialect_stated {
        return Ok(None);
    }
    let known = model.ollama.get_or_try_init(async || {
        match show(&provider.endpoint, name, PATIENCE).await {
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
            // The request for the reply meets the same fault, reports it and is retried. Then we ask again.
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
    patience: Duration,
) -> Option<Vec<(String, Option<u64>)>> {
    let tags = endpoint.query(endpoint.url_beside_v1("/api/tags"), None, patience).await.ok()?;
    let mut models = Vec::new();
    for name in tags["models"].as_array()?.iter().map(|model| text_of(&model["name"])) {
        let served = show(endpoint, name, patience).await.ok().flatten();
        models.push((name.to_owned(), served.and_then(|served| served.window())));
    }
    Some(models)
}
