//! Builds a provider's address, credentials and timeouts from its settings and the environment, for
//! `registry`. `clouds` does the part that is specific to Azure, Bedrock and Vertex.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use llm_do_runtime::environment::Environment;
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};

use crate::{
    Dialect, ProviderConfig, clouds,
    credentials::{Command, Credentials, KeyHeader, secret_header},
    hosted::Provider,
    http::{Endpoint, Timeout, Timeouts},
    limiter::Limiter,
    recipient::Manner,
    vendors::{OPENAI_HOST, Quirks, Service, Vendor},
};

/// Why a model id could not be resolved to a model.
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
    /// A setting is invalid. The text says how.
    #[error("{0}")]
    BadSetting(String),
}

/// A provider's address, credentials and extra headers.
pub(crate) struct Access {
    base_url: Url,
    credentials: Credentials,
    pub(crate) headers: BTreeMap<String, String>,
}

impl Access {
    pub(crate) fn new(base_url: Url, credentials: Credentials) -> Self {
        Self { base_url, credentials, headers: BTreeMap::new() }
    }
}

pub(crate) struct Setup<'a> {
    pub(crate) prefix: &'a str,
    pub(crate) vendor: Option<&'static Vendor>,
    pub(crate) config: &'a ProviderConfig,
    pub(crate) environment: &'a Environment,
}

impl Setup<'_> {
    pub(crate) fn service(&self) -> Service {
        self.vendor.map_or(Service::Standard, |vendor| vendor.service)
    }

    /// The API through which this provider serves the model `name`.
    pub(crate) fn dialect(&self, name: &str) -> Result<Dialect, ProviderError> {
        Ok(match (self.config.api, self.vendor) {
            (Some(dialect), _) => dialect,
            (None, Some(vendor)) if vendor.service.is_cloud() => {
                clouds::dialect(vendor.service, name)
            }
            // Most servers that stand in for OpenAI speak only Chat Completions.
            (None, Some(_))
                if self.prefix == "openai" && self.base_url()?.host_str() != Some(OPENAI_HOST) =>
            {
                Dialect::Chat
            }
            (None, vendor) => vendor.map_or(Dialect::Chat, |vendor| vendor.dialect),
        })
    }

    pub(crate) fn provider(
        &self,
        dialect: Dialect,
        limiter: Arc<Limiter>,
    ) -> Result<Provider, ProviderError> {
        let (config, service) = (self.config, self.service());
        let timeouts = Timeouts {
            connect: self.timeout("connect_timeout_s", config.connect_timeout_s, 10.0)?,
            first_event: self.timeout(
                "first_event_timeout_s",
                config.first_event_timeout_s,
                300.0,
            )?,
            idle: self.timeout("idle_timeout_s", config.idle_timeout_s, 120.0)?,
        };
        let mut headers = self.header_map(&config.headers)?;
        let access = match service {
            Service::Azure => self.azure()?,
            Service::Bedrock => self.bedrock(dialect)?,
            Service::Vertex => self.vertex(dialect)?,
            _ => Access::new(self.base_url()?, self.credentials(dialect)?),
        };
        for (name, value) in &self.header_map(&access.headers)? {
            headers.entry(name).or_insert(value.clone());
        }
        if dialect == Dialect::Anthropic && service != Service::Vertex {
            headers.entry("anthropic-version").or_insert(HeaderValue::from_static("2023-06-01"));
        }
        let mut quirks = self.vendor.map_or(Quirks::DEFAULT, |vendor| vendor.quirks);
        quirks.replays_reasoning = config.replay_reasoning.unwrap_or(quirks.replays_reasoning);
        quirks.marks_cache = config.prompt_cache.unwrap_or(true);
        let host = access.base_url.host_str().unwrap_or_default();
        let is_openai =
            host == OPENAI_HOST || host.ends_with(".azure.com") || service == Service::Azure;
        let is_dialect_stated = config.api.is_some();
        Ok(Provider {
            prefix: self.prefix.into(),
            manner: Manner { dialect, is_dialect_stated, service, is_openai, quirks },
            endpoint: Endpoint::new(access.base_url, headers, access.credentials, timeouts),
            limiter,
            price_list: self.vendor.map(|vendor| vendor.price_list),
        })
    }

    fn header_map(&self, headers: &BTreeMap<String, String>) -> Result<HeaderMap, ProviderError> {
        let entries = headers.iter().map(|(name, value)| {
            HeaderName::try_from(name).ok().zip(secret_header(value)).ok_or_else(|| {
                ProviderError::BadSetting(format!(
                    "`providers.{}.headers` has `{name}`, which HTTP cannot carry",
                    self.prefix
                ))
            })
        });
        entries.collect()
    }

    fn base_url(&self) -> Result<Url, ProviderError> {
        let key = format!("`providers.{}.base_url`", self.prefix);
        match (&self.config.base_url, self.vendor) {
            (Some(url), _) => parse_url(&key, url),
            (None, Some(vendor)) => {
                let url = self.environment.variable(vendor.base_url_var);
                parse_url(vendor.base_url_var, url.as_deref().unwrap_or(vendor.base_url))
            }
            (None, None) => Err(ProviderError::BadSetting(format!("{key} is missing"))),
        }
    }

    fn credentials(&self, dialect: Dialect) -> Result<Credentials, ProviderError> {
        let header = match dialect {
            Dialect::Anthropic => KeyHeader::Named("x-api-key"),
            Dialect::Gemini => KeyHeader::Named("x-goog-api-key"),
            Dialect::Chat | Dialect::Responses => KeyHeader::Bearer,
        };
        let variables = self.vendor.map_or(&[][..], |vendor| vendor.key_vars);
        match self.own_credentials(header).or_else(|| self.key_in(variables, header)) {
            Some(credentials) => credentials,
            None if self.vendor.is_some_and(|vendor| vendor.needs_key) => {
                Err(ProviderError::MissingKey(variables.join(" or ")))
            }
            None => Ok(Credentials::none()),
        }
    }

    /// The credentials that the provider's settings name, if they name any.
    pub(crate) fn own_credentials(
        &self,
        header: KeyHeader,
    ) -> Option<Result<Credentials, ProviderError>> {
        let (prefix, config) = (self.prefix, self.config);
        Some(match (&config.api_key_env, &config.api_key_command) {
            (None, None) => return None,
            (Some(variable), None) => self
                .key_in(&[variable], header)
                .unwrap_or_else(|| Err(ProviderError::MissingKey(variable.clone()))),
            (None, Some(command)) => {
                let command = Command::new(command, &config.command_folder, self.environment);
                Ok(Credentials::renewed(
                    command,
                    header,
                    format!("the key from `providers.{prefix}.api_key_command`"),
                ))
            }
            (Some(_), Some(_)) => Err(ProviderError::BadSetting(format!(
                "`providers.{prefix}` has `api_key_env` and `api_key_command`; remove one"
            ))),
        })
    }

    /// The key in the first of these variables that is set.
    pub(crate) fn key_in(
        &self,
        variables: &[&str],
        header: KeyHeader,
    ) -> Option<Result<Credentials, ProviderError>> {
        let (variable, key) = self.first_set(variables)?;
        Some(Credentials::key(variable, key, header).map_err(ProviderError::BadSetting))
    }

    pub(crate) fn first_set<'v>(&self, variables: &[&'v str]) -> Option<(&'v str, String)> {
        variables.iter().find_map(|&name| Some((name, self.environment.variable(name)?)))
    }

    fn timeout(
        &self,
        key: &str,
        configured: Option<f64>,
        default: f64,
    ) -> Result<Timeout, ProviderError> {
        /// Longer than any real wait, and small enough not to overflow when added to an `Instant`.
        const LONGEST_SECONDS: f64 = 1e8;
        let name = format!("LLM_DO_{}", key.to_uppercase());
        let (setting, seconds) = match (configured, self.environment.variable(&name)) {
            (Some(seconds), _) => (format!("`providers.{}.{key}`", self.prefix), Some(seconds)),
            (None, Some(text)) => (name, text.parse().ok()),
            (None, None) => (name, Some(default)),
        };
        match seconds.filter(|&seconds| seconds > 0.0) {
            Some(seconds) => Ok(Timeout {
                limit: Duration::from_secs_f64(seconds.min(LONGEST_SECONDS)),
                setting,
            }),
            None => Err(ProviderError::BadSetting(format!(
                "{setting} must be a number of seconds above 0"
            ))),
        }
    }
}

pub(crate) fn parse_url(setting: &str, url: &str) -> Result<Url, ProviderError> {
    let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    parsed.ok_or_else(|| {
        ProviderError::BadSetting(format!(
            "{setting} must be a URL that starts with http:// or https://"
        ))
    })
}
