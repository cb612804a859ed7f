//! Resolves a model id to its [`Model`], and caches the models, providers and rate limiters.
//! `setup` builds each provider.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use llm_do_runtime::{Model, environment::Environment};

use crate::{
    ProviderConfig, clouds,
    hosted::{Hosted, Provider},
    limiter::Limiter,
    setup::{ProviderError, Setup},
    vendors::{Service, VENDORS, implied_prefix},
};

/// The built-in providers and a project's own. Models of one provider share its connections and
/// its rate limit.
#[derive(Default)]
pub struct Providers {
    configs: BTreeMap<String, ProviderConfig>,
    environment: Environment,
    rate_share: crate::RateShare,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    limiters: HashMap<String, Arc<Limiter>>,
    /// A cloud has one provider for each of its dialects.
    providers: Vec<Arc<Provider>>,
    /// Cached, because a model remembers what its provider has refused.
    models: HashMap<String, Arc<Hosted>>,
}

impl Providers {
    /// The built-in providers, plus `configs`. A config with a built-in prefix overrides that
    /// provider's settings.
    pub fn new(configs: BTreeMap<String, ProviderConfig>) -> Self {
        Self { configs, ..Self::default() }
    }

    /// Reads keys and addresses from these variables, in place of the process's.
    #[must_use]
    pub fn with_environment(self, environment: Environment) -> Self {
        Self { environment, ..self }
    }

    /// Limits this process to its share of each configured rate limit.
    #[doc(hidden)]
    #[must_use]
    pub fn with_rate_share(self, rate_share: crate::RateShare) -> Self {
        Self { rate_share, ..self }
    }

    /// Every prefix that is known.
    pub fn prefixes(&self) -> impl Iterator<Item = &str> {
        let own = self.configs.keys().map(String::as_str);
        let own = own.filter(|prefix| VENDORS.iter().all(|vendor| vendor.prefix != *prefix));
        VENDORS.iter().map(|vendor| vendor.prefix).chain(own)
    }

    /// The environment variables that may hold a provider's key, other than a cloud's.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        let built_in = VENDORS.iter().flat_map(|vendor| vendor.key_vars.iter().copied());
        built_in.chain(self.configs.values().filter_map(|config| config.api_key_env.as_deref()))
    }

    /// If this is the id of a cloud's model, the variables that hold that cloud's secrets. Other
    /// programs use them too, so they are hidden from tools only when a run uses the cloud.
    pub fn cloud_variables(&self, id: &str) -> &'static [&'static str] {
        let setup = self.split(id).and_then(|(prefix, _)| self.setup(prefix));
        setup.map_or(&[], |setup| clouds::secret_variables(setup.service()))
    }

    /// Removes from `config` the settings that an environment variable also sets for the provider
    /// `prefix`, so that the variable wins.
    pub fn yield_to_variables(
        prefix: &str,
        config: &mut ProviderConfig,
        environment: &Environment,
    ) {
        let is_set = |name: &&str| environment.variable(name).is_some();
        if let Some(vendor) = VENDORS.iter().find(|vendor| vendor.prefix == prefix) {
            if let Some(address) = environment.variable(vendor.base_url_var)
                && let Some(configured) = config.base_url.take()
                && address.trim_end_matches('/') != configured.trim_end_matches('/')
            {
                // These were meant for the server at the configured address.
                config.api_key_command = None;
                config.api_key_env = None;
                config.headers.clear();
            }
            // A key that is meant for the vendor must not go to the address that `config` keeps.
            let mut key_variables =
                vendor.key_vars.iter().chain(clouds::secret_variables(vendor.service));
            if key_variables.any(is_set) && config.base_url.is_none() {
                config.api_key_command = None;
                config.api_key_env.take_if(|name| !is_set(&name.as_str()));
            }
        }
        config.connect_timeout_s.take_if(|_| is_set(&"LLM_DO_CONNECT_TIMEOUT_S"));
        config.first_event_timeout_s.take_if(|_| is_set(&"LLM_DO_FIRST_EVENT_TIMEOUT_S"));
        config.idle_timeout_s.take_if(|_| is_set(&"LLM_DO_IDLE_TIMEOUT_S"));
    }

    /// The model with this id. Nothing is sent or loaded until it is asked for a reply.
    ///
    /// # Errors
    ///
    /// The id, the provider's settings or its key are not usable.
    pub fn model(&self, id: &str) -> Result<Arc<dyn Model>, ProviderError> {
        let (prefix, name) = self.split(id)?;
        let (setup, provider) = (self.setup(prefix)?, self.provider(prefix, name)?);
        let config = setup.config.models.get(name);
        if config.and_then(|config| config.price.as_ref()).is_some_and(|price| price.is_negative())
        {
            return Err(ProviderError::BadSetting(format!(
                "its price in `providers.{prefix}.models` is below 0"
            )));
        }
        // Vertex puts the model's name in the URL path.
        if setup.service() == Service::Vertex && name.contains(['/', '\\', '?', '#', '%']) {
            return Err(ProviderError::BadSetting(
                "give only the model's name, as in `vertex:gemini-2.5-pro`".into(),
            ));
        }
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let model = cache.models.entry(format!("{prefix}:{name}"));
        Ok(model.or_insert_with(|| Arc::new(Hosted::new(provider, name, config.cloned()))).clone())
    }

    /// Splits a model id into the provider's prefix and the model's name.
    fn split<'a>(&self, id: &'a str) -> Result<(&'a str, &'a str), ProviderError> {
        implied_prefix(id)
            .filter(|_| !self.prefixes().any(|known| id.split(':').next() == Some(known)))
            .map(|prefix| (prefix, id))
            .or_else(|| id.split_once(':'))
            .map(|(prefix, name)| (prefix, name.trim()))
            .filter(|(prefix, name)| !prefix.is_empty() && !name.is_empty())
            .ok_or_else(|| ProviderError::MalformedId(id.to_owned()))
    }

    pub(crate) fn setup<'a>(&'a self, prefix: &'a str) -> Result<Setup<'a>, ProviderError> {
        static UNCHANGED: LazyLock<ProviderConfig> = LazyLock::new(ProviderConfig::default);
        let own = self.configs.get(prefix);
        let has_own_address = own.is_some_and(|config| config.base_url.is_some());
        // For compatibility, a provider with a cloud's name and its own `base_url` is the project's
        // own provider, not the built-in cloud.
        let vendor = VENDORS.iter().find(|vendor| {
            vendor.prefix == prefix && !(vendor.service.is_cloud() && has_own_address)
        });
        if own.is_none() && vendor.is_none() {
            return Err(ProviderError::UnknownPrefix(prefix.to_owned()));
        }
        Ok(Setup {
            prefix,
            vendor,
            config: own.unwrap_or(&UNCHANGED),
            environment: &self.environment,
        })
    }

    /// The provider `prefix`, as it serves the model `name`.
    pub(crate) fn provider(
        &self,
        prefix: &str,
        name: &str,
    ) -> Result<Arc<Provider>, ProviderError> {
        let setup = self.setup(prefix)?;
        let dialect = setup.dialect(name)?;
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = cache
            .providers
            .iter()
            .find(|known| known.prefix == prefix && known.manner.dialect == dialect)
        {
            return Ok(known.clone());
        }
        let owner = self.limit_owner(&setup);
        let limits = self.setup(owner)?.config;
        let limiter = cache.limiters.entry(owner.to_owned()).or_insert_with(|| {
            let mut limiter = Limiter::new(limits.requests_per_minute, limits.tokens_per_minute);
            limiter.share = self.rate_share.clone();
            Arc::new(limiter)
        });
        let provider = Arc::new(setup.provider(dialect, limiter.clone())?);
        cache.providers.push(provider.clone());
        Ok(provider)
    }

    /// The prefix whose rate limiter this provider uses. `openai-chat` shares the limiter of
    /// `openai`, since they are one account, unless either has its own address or key, or
    /// `openai-chat` has limits of its own.
    fn limit_owner<'a>(&self, setup: &Setup<'a>) -> &'a str {
        let is_usual = |config: &ProviderConfig| {
            config.base_url.is_none()
                && config.api_key_env.is_none()
                && config.api_key_command.is_none()
        };
        let has_limits =
            setup.config.requests_per_minute.or(setup.config.tokens_per_minute).is_some();
        let first = setup
            .vendor
            .filter(|own| !own.service.is_cloud() && is_usual(setup.config) && !has_limits)
            .and_then(|own| VENDORS.iter().find(|vendor| vendor.base_url_var == own.base_url_var));
        first
            .map(|vendor| vendor.prefix)
            .filter(|first| self.configs.get(*first).is_none_or(is_usual))
            .unwrap_or(setup.prefix)
    }
}
