//! The models that a user can name, apart from any agent.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use llm_do_runtime::Model;

use crate::{
    LoadError, ProviderListing, Report, Severity,
    link::{Models, Variables},
    options::LoadOptions,
    sources::Sources,
};

/// The providers and aliases of a user and a project. See [`ProjectBuilder::models`](crate::ProjectBuilder::models).
pub struct AvailableModels {
    models: Models,
    variables: Variables,
    config_path: PathBuf,
}

impl AvailableModels {
    pub(crate) fn new(
        options: &LoadOptions,
        sources: &Sources,
        config: &crate::config::ConfigFile,
        report: &mut Report,
    ) -> Self {
        let mut variables = Variables::new(options, sources);
        let models = Models::new(options, sources, config, &mut variables, report);
        Self { models, variables, config_path: config.document.path().to_owned() }
    }

    /// Where the user's configuration is, or would be.
    pub fn config_path(&self) -> &Path {
        &self.config_path
    }

    /// What an agent that names no model gets: a model's id or an alias, and any fallbacks.
    pub fn default_ids(&self) -> Vec<String> {
        self.models.default_ids().to_vec()
    }

    /// Each alias, with the ids that it stands for.
    pub fn aliases(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.models.aliases()
    }

    /// The prefix of each provider that is reached over HTTP.
    pub fn prefixes(&self) -> impl Iterator<Item = &str> {
        self.models.providers.known.prefixes()
    }

    /// Whether a provider is set up, and its models. Ollama and the user's own providers are asked.
    pub async fn list(&self, prefix: &str) -> ProviderListing {
        self.models.providers.list(prefix).await
    }

    /// The model with this id or alias, without its fallbacks.
    ///
    /// # Errors
    ///
    /// There is no such model, or it is not set up.
    pub fn model(&mut self, id: &str) -> Result<Arc<dyn Model>, LoadError> {
        let mut report = Report::default();
        let model = self.models.named(id, &self.variables, &mut report);
        model.filter(|_| report.count(Severity::Error) == 0).ok_or(LoadError(report))
    }

    /// The keys that a run on these models must not show.
    pub fn secrets(&self) -> impl Iterator<Item = String> {
        self.variables.secrets()
    }
}
