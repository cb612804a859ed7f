//! The settings of a provider, as a project or a user writes them. `setup` turns them into a
//! working provider.

use std::{collections::BTreeMap, num::NonZeroU64, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The API that a provider speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Dialect {
    /// OpenAI Chat Completions.
    #[default]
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
    /// In place of `api_key_env`: a command that prints a key or token. It is run again when that is
    /// five minutes old, or is refused.
    pub api_key_command: Option<KeyCommand>,
    /// Where that command runs: the folder of the file that names it.
    #[serde(skip)]
    pub command_folder: PathBuf,
    /// The most requests that are sent in a minute, evenly spaced.
    pub requests_per_minute: Option<NonZeroU64>,
    /// The most tokens, read and written, that are used in any minute.
    pub tokens_per_minute: Option<NonZeroU64>,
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

impl ProviderConfig {
    /// Merges these settings over `lower`, which fills in whatever is unset. Settings with their
    /// own `base_url` inherit nothing, so that a key meant for one server never goes to another.
    #[must_use]
    pub fn over(self, mut lower: Self) -> Self {
        if self.base_url.is_some() {
            return self;
        }
        if self.api_key_env.is_some() || self.api_key_command.is_some() {
            lower.api_key_env = self.api_key_env;
            lower.api_key_command = self.api_key_command;
            lower.command_folder = self.command_folder;
        }
        lower.headers.extend(self.headers);
        lower.models.extend(self.models);
        Self {
            api: self.api.or(lower.api),
            requests_per_minute: self.requests_per_minute.or(lower.requests_per_minute),
            tokens_per_minute: self.tokens_per_minute.or(lower.tokens_per_minute),
            replay_reasoning: self.replay_reasoning.or(lower.replay_reasoning),
            prompt_cache: self.prompt_cache.or(lower.prompt_cache),
            connect_timeout_s: self.connect_timeout_s.or(lower.connect_timeout_s),
            first_event_timeout_s: self.first_event_timeout_s.or(lower.first_event_timeout_s),
            idle_timeout_s: self.idle_timeout_s.or(lower.idle_timeout_s),
            ..lower
        }
    }
}

/// A command that prints a key.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "it must be a command line, or a list of a program and its arguments"
)]
#[non_exhaustive]
pub enum KeyCommand {
    /// A line for the shell.
    Line(String),
    /// A program and its arguments.
    Words(Vec<String>),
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
