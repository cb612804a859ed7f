//! Merges provider settings. The project's override the user's, which override the built-in ones.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use llm_do_providers::{Listing, ProviderConfig, ProviderError, Providers};
use llm_do_runtime::Model;

use super::variables::{self, Variables};
use crate::{
    config::ConfigFile,
    diagnostic::{Diagnostic, Report},
    document::Document,
    sources::Sources,
};

pub(super) const LOCAL: &str = "local";
pub(super) const SCRIPT: &str = "script";

pub(crate) struct LinkedProviders {
    pub(crate) known: Providers,
    /// The variable that a provider's settings need and lack, by prefix.
    unset: HashMap<String, String>,
}

impl LinkedProviders {
    pub(super) fn new(
        options: &crate::options::LoadOptions,
        sources: &Sources,
        user: &ConfigFile,
        variables: &mut Variables,
        report: &mut Report,
    ) -> Self {
        let mut configs = checked(&user.config.providers, &user.document, report);
        for (prefix, config) in &mut configs {
            Providers::yield_to_variables(prefix, config, &variables.environment);
        }
        for (prefix, own) in
            checked(&sources.project.manifest.providers, &sources.project.document, report)
        {
            let config = match configs.remove(&prefix) {
                Some(of_user) => own.over(of_user),
                None => own,
            };
            configs.insert(prefix, config);
        }
        let mut unset = HashMap::new();
        for (prefix, config) in &mut configs {
            let headers = config.headers.values_mut().map(|value| (value, true));
            for (text, is_header) in
                config.base_url.iter_mut().map(|url| (url, false)).chain(headers)
            {
                match variables.expand(text, is_header) {
                    Ok(expanded) => *text = expanded,
                    Err(variable) => drop(unset.insert(prefix.clone(), variable)),
                }
            }
            // Disable the provider, so that nothing can use its incomplete settings.
            if unset.contains_key(prefix) {
                config.base_url = Some(String::new());
            }
        }
        let known = Providers::new(configs)
            .with_environment(variables.environment.clone())
            .with_rate_share(options.rate_share.clone());
        known.key_variables().for_each(|name| variables.keep_secret(name));
        Self { known, unset }
    }

    fn missing(&self, prefix: &str) -> Option<ProviderError> {
        self.unset.get(prefix).cloned().map(ProviderError::MissingKey)
    }

    pub(super) fn model(&self, id: &str) -> Result<Arc<dyn Model>, ProviderError> {
        match self.missing(id.split(':').next().unwrap_or(id)) {
            Some(error) => Err(error),
            None => self.known.model(id),
        }
    }

    pub(crate) async fn list(&self, prefix: &str) -> Listing {
        let mut listing = self.known.list(prefix).await;
        listing.fault = self.missing(prefix).map(|error| error.to_string()).or(listing.fault);
        listing
    }
}

/// The `providers` of one file, with their faults reported.
fn checked(
    configs: &BTreeMap<String, ProviderConfig>,
    document: &Document,
    report: &mut Report,
) -> BTreeMap<String, ProviderConfig> {
    let mut configs = configs.clone();
    for (prefix, config) in &mut configs {
        config.command_folder = document.folder();
        if prefix == LOCAL || prefix == SCRIPT || prefix.contains(':') {
            let error = document.key_error(
                &["providers", prefix],
                format!("`{prefix}` cannot be a provider's prefix"),
            );
            report.add(error.with_hint("choose another name, with no colon"));
        }
        if config.api_key_env.take_if(|name| !variables::is_variable_name(name)).is_some() {
            // Do not quote the line, which may hold the key itself.
            let error = Diagnostic::error(format!(
                "`providers.{prefix}.api_key_env` is not the name of a variable"
            ));
            report.add(
                error
                    .with_hint("put the key in an environment variable, and name that")
                    .in_file(document.path(), None),
            );
        }
    }
    configs
}
