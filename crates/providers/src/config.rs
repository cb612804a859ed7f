use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

/// The API that a provider speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Dialect {
    /// OpenAI Chat Completions.
    Chat,
    /// OpenAI Responses.
    Responses,
    /// Anthropic Messages.
    Anthropic,
    /// Google Gemini.
    Gemini,
}

/// A provider of a project's own, or its changes to a built-in one.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ProviderConfig {
    /// The API that it speaks. Default: `chat`.
    pub api: Option<Dialect>,
    /// The start of its URLs, such as `http://localhost:8080/v1`.
    pub base_url: Option<String>,
    /// The name of the environment variable that holds its key.
    pub api_key_env: Option<String>,
    /// More headers for every request.
    pub headers: BTreeMap<String, String>,
    /// Whether a reply's reasoning text is sent back with the history.
    pub replay_reasoning: Option<bool>,
    /// Whether Anthropic's cache markers are placed. Default: true.
    pub prompt_cache: Option<bool>,
    /// The prices and windows of its models, by name.
    pub models: BTreeMap<String, ModelConfig>,
    /// Seconds to wait for a connection. Default: 10.
    pub connect_timeout_s: Option<f64>,
    /// Seconds to wait for the first event of a reply. Default: 300.
    pub first_event_timeout_s: Option<f64>,
    /// Seconds to wait for each later event. Default: 120.
    pub idle_timeout_s: Option<f64>,
}

/// What a project knows of a model, in place of the built-in table.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelConfig {
    /// How many tokens fit.
    pub context_window: Option<u64>,
    /// What it costs.
    pub price: Option<Price>,
}

/// US dollars for a million tokens.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// Read.
    pub input: f64,
    /// Written, reasoning included.
    pub output: f64,
    /// Read from a cache. Default: as `input`.
    pub cached_input: Option<f64>,
    /// Read, and stored in a cache. Default: as `input`.
    pub cache_write: Option<f64>,
    /// Not for tokens, but for a thousand server-side searches.
    pub web_searches: Option<f64>,
}

impl Price {
    pub(crate) fn is_negative(&self) -> bool {
        let optional =
            [self.cached_input, self.cache_write, self.web_searches].into_iter().flatten();
        optional.chain([self.input, self.output]).any(|dollars| dollars < 0.0)
    }
}
