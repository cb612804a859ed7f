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
    /// Seconds to wait for a connection. Default: 10.
    pub connect_timeout_s: Option<f64>,
    /// Seconds to wait for the first event of a reply. Default: 300.
    pub first_event_timeout_s: Option<f64>,
    /// Seconds to wait for each later event. Default: 120.
    pub idle_timeout_s: Option<f64>,
}
