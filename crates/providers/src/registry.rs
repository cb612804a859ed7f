//! From a model's id to its [`Model`].

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use llm_do_runtime::{Model, support::Environment};
use reqwest::{
    Url,
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue},
};

use crate::{
    Dialect, ProviderConfig,
    hosted::{Hosted, Provider},
    http::{Endpoint, Timeout, Timeouts},
    vendors::{OPENAI_HOST, Quirks, VENDORS, Vendor, implied_prefix},
};

/// The built-in providers and a project's own. Models of one provider share its connections.
#[derive(Default)]
pub struct Providers {
    configs: BTreeMap<String, ProviderConfig>,
    environment: Environment,
    connected: Mutex<HashMap<String, Arc<Provider>>>,
}

/// Why a model's id gives no model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProviderError {
    /// The id is not `provider:name`.
    #[error("`{0}` is not a model id, which is `provider:name`")]
    MalformedId(String),
    /// No provider has this prefix.
    #[error("unknown provider `{0}`")]
    UnknownPrefix(String),
    /// The variable that holds the provider's key is unset or empty.
    #[error("the environment variable {0} is not set")]
    MissingKey(String),
    /// A setting is wrong, in this way.
    #[error("{0}")]
    BadSetting(String),
}

impl Providers {
    /// The built-in providers, with `configs` added or laid over them by prefix.
    pub fn new(configs: BTreeMap<String, ProviderConfig>) -> Self {
        Self { configs, ..Self::default() }
    }

    /// Reads keys and addresses from these variables, in place of the process's.
    #[must_use]
    pub fn with_environment(self, environment: Environment) -> Self {
        Self { environment, ..self }
    }

    /// Every prefix that is known.
    pub fn prefixes(&self) -> impl Iterator<Item = &str> {
        VENDORS.iter().map(|vendor| vendor.prefix).chain(self.configs.keys().map(String::as_str))
    }

    /// The environment variables that may hold a provider's key.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        let built_in = VENDORS.iter().flat_map(|vendor| vendor.key_vars.iter().copied());
        built_in.chain(self.configs.values().filter_map(|config| config.api_key_env.as_deref()))
    }

    /// The model with this id. Nothing is sent or loaded until it is asked for a reply.
    ///
    /// # Errors
    ///
    /// The id, the provider's settings or its key are not usable.
    pub fn model(&self, id: &str) -> Result<Arc<dyn Model>, ProviderError> {
        let (prefix, name) = implied_prefix(id)
            .filter(|_| !self.prefixes().any(|known| id.split(':').next() == Some(known)))
            .map(|prefix| (prefix, id))
            .or_else(|| id.split_once(':'))
            .filter(|(prefix, name)| !prefix.is_empty() && !name.trim().is_empty())
            .ok_or_else(|| ProviderError::MalformedId(id.to_owned()))?;
        let mut connected = self.connected.lock().unwrap_or_else(PoisonError::into_inner);
        let provider = match connected.get(prefix) {
            Some(provider) => provider.clone(),
            None => connected
                .entry(prefix.to_owned())
                .or_insert(Arc::new(self.provider(prefix)?))
                .clone(),
        };
        let config = self.configs.get(prefix).and_then(|config| config.models.get(name.trim()));
        if config.and_then(|config| config.price.as_ref()).is_some_and(|price| price.is_negative())
        {
            return Err(ProviderError::BadSetting("its price in project.json is below 0".into()));
        }
        Ok(Arc::new(Hosted::new(provider, name.trim(), config.cloned())))
    }

    fn provider(&self, prefix: &str) -> Result<Provider, ProviderError> {
        let vendor = VENDORS.iter().find(|vendor| vendor.prefix == prefix);
        let config = match (self.configs.get(prefix), vendor) {
            (Some(config), _) => config,
            (None, Some(_)) => &ProviderConfig::default(),
            (None, None) => return Err(ProviderError::UnknownPrefix(prefix.to_owned())),
        };
        let environment = &self.environment;
        let base_url = base_url(environment, prefix, config, vendor)?;
        let dialect = config.api.unwrap_or(match vendor {
            // Most servers that stand in for OpenAI speak only Chat Completions.
            Some(_) if prefix == "openai" && base_url.host_str() != Some(OPENAI_HOST) => {
                Dialect::Chat
            }
            Some(vendor) => vendor.dialect,
            None => Dialect::Chat,
        });
        let timeouts = Timeouts {
            connect: timeout(
                environment,
                prefix,
                "connect_timeout_s",
                config.connect_timeout_s,
                10.0,
            )?,
            first_event: timeout(
                environment,
                prefix,
                "first_event_timeout_s",
                config.first_event_timeout_s,
                300.0,
            )?,
            idle: timeout(environment, prefix, "idle_timeout_s", config.idle_timeout_s, 120.0)?,
        };
        let mut headers = HeaderMap::new();
        for (name, value) in &config.headers {
            let bad = || {
                ProviderError::BadSetting(format!(
                    "`providers.{prefix}.headers` has `{name}`, which HTTP cannot carry"
                ))
            };
            headers.insert(
                HeaderName::try_from(name).map_err(|_| bad())?,
                secret_header(value).ok_or_else(bad)?,
            );
        }
        let key = key(environment, config, vendor)?;
        if let Some((variable, key)) = &key {
            let bad = || {
                ProviderError::BadSetting(format!(
                    "{variable} holds a character that no key has; copy the key again"
                ))
            };
            let (name, value) = match dialect {
                Dialect::Anthropic => (HeaderName::from_static("x-api-key"), key.clone()),
                Dialect::Gemini => (HeaderName::from_static("x-goog-api-key"), key.clone()),
                Dialect::Chat | Dialect::Responses => (AUTHORIZATION, format!("Bearer {key}")),
            };
            headers.entry(name).or_insert(secret_header(&value).ok_or_else(bad)?);
        }
        if dialect == Dialect::Anthropic {
            headers.entry("anthropic-version").or_insert(HeaderValue::from_static("2023-06-01"));
        }
        let mut quirks = vendor.map_or(Quirks::USUAL, |vendor| vendor.quirks);
        quirks.replays_reasoning = config.replay_reasoning.unwrap_or(quirks.replays_reasoning);
        quirks.marks_cache = config.prompt_cache.unwrap_or(true);
        let endpoint =
            Endpoint::new(base_url, headers, key.map(|(variable, _)| variable), timeouts);
        Ok(Provider {
            prefix: prefix.into(),
            dialect,
            endpoint,
            quirks,
            price_list: vendor.map(|vendor| vendor.price_list),
        })
    }
}

fn secret_header(value: &str) -> Option<HeaderValue> {
    let mut header = HeaderValue::from_str(value).ok().filter(|_| value.is_ascii())?;
    header.set_sensitive(true);
    Some(header)
}

fn base_url(
    environment: &Environment,
    prefix: &str,
    config: &ProviderConfig,
    vendor: Option<&Vendor>,
) -> Result<Url, ProviderError> {
    let key = format!("`providers.{prefix}.base_url`");
    let (setting, url) = match (&config.base_url, vendor) {
        (Some(url), _) => (key.as_str(), url.clone()),
        (None, Some(vendor)) => (
            vendor.base_url_var,
            environment.variable(vendor.base_url_var).unwrap_or(vendor.base_url.into()),
        ),
        (None, None) => return Err(ProviderError::BadSetting(format!("{key} is missing"))),
    };
    let parsed = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    parsed.ok_or_else(|| {
        ProviderError::BadSetting(format!(
            "{setting} must be a URL that starts with http:// or https://"
        ))
    })
}

/// The variable that holds the key, and the key.
fn key(
    environment: &Environment,
    config: &ProviderConfig,
    vendor: Option<&Vendor>,
) -> Result<Option<(String, String)>, ProviderError> {
    let (names, needed) = match (&config.api_key_env, vendor) {
        (Some(name), _) => (vec![name.as_str()], true),
        (None, Some(vendor)) => (vendor.key_vars.to_vec(), vendor.needs_key),
        (None, None) => return Ok(None),
    };
    match names.iter().find_map(|&name| Some((name.to_owned(), environment.variable(name)?))) {
        None if needed => Err(ProviderError::MissingKey(names.join(" or "))),
        found => Ok(found),
    }
}

fn timeout(
    environment: &Environment,
    prefix: &str,
    key: &str,
    configured: Option<f64>,
    default: f64,
) -> Result<Timeout, ProviderError> {
    /// Longer than any real wait, and short enough to add to a clock.
    const LONGEST_SECONDS: f64 = 1e8;
    let name = format!("LLM_DO_{}", key.to_uppercase());
    let (setting, seconds) = match (configured, environment.variable(&name)) {
        (Some(seconds), _) => (format!("`providers.{prefix}.{key}`"), Some(seconds)),
        (None, Some(text)) => (name, text.parse().ok()),
        (None, None) => (name, Some(default)),
    };
    match seconds.filter(|&seconds| seconds > 0.0) {
        Some(seconds) => {
            Ok(Timeout { limit: Duration::from_secs_f64(seconds.min(LONGEST_SECONDS)), setting })
        }
        None => {
            Err(ProviderError::BadSetting(format!("{setting} must be a number of seconds above 0")))
        }
    }
}
