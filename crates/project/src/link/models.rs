//! Which model each agent gets.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use globset::GlobBuilder;
use llm_do_providers::{ProviderError, Providers, ScriptModel};
use llm_do_runtime::{Model, support::Environment};

use super::variables::{self, Variables};
use crate::{
    agent_file::AgentFile,
    diagnostic::{Diagnostic, Report},
    document::{self, Document, UnknownKeys},
    options::LoadOptions,
    sources::Sources,
};

const MODEL_VARIABLE: &str = "LLM_DO_MODEL";
const LOCAL: &str = "local";
const SCRIPT: &str = "script";

pub(super) struct Models<'a> {
    forced: Option<&'a str>,
    root: &'a Path,
    providers: Arc<Providers>,
    /// The variable that a provider's settings need and lack, by prefix.
    unset: HashMap<String, String>,
    /// Agents with one id share one model, and so one copy of a local model's weights.
    made: HashMap<(String, PathBuf), Arc<dyn Model>>,
}

enum Fault {
    /// This machine lacks something.
    Missing(Diagnostic),
    Wrong(Diagnostic),
    Reported,
}

impl<'a> Models<'a> {
    pub(super) fn new(
        options: &'a LoadOptions,
        sources: &'a Sources,
        variables: &mut Variables,
        report: &mut Report,
    ) -> Self {
        let (mut configs, document) =
            (sources.project.manifest.providers.clone(), &sources.project.document);
        let mut unset = HashMap::new();
        for (prefix, config) in &mut configs {
            if prefix == LOCAL || prefix == SCRIPT || prefix.contains(':') {
                let error = document.key_error(
                    &["providers", prefix],
                    format!("`{prefix}` cannot be a provider's prefix"),
                );
                report.add(error.with_hint("choose another name, with no colon"));
            }
            if config.api_key_env.take_if(|name| !variables::is_variable_name(name)).is_some() {
                // No line of source, which may well hold the key itself.
                let error = Diagnostic::error(format!(
                    "`providers.{prefix}.api_key_env` is not the name of a variable"
                ));
                report.add(
                    error
                        .with_hint("put the key in an environment variable, and name that")
                        .in_file(document.path(), None),
                );
            }
            let headers = config.headers.values_mut().map(|value| (value, true));
            for (text, is_header) in
                config.base_url.iter_mut().map(|url| (url, false)).chain(headers)
            {
                match variables.expand(text, is_header) {
                    Ok(expanded) => *text = expanded,
                    Err(variable) => drop(unset.insert(prefix.clone(), variable)),
                }
            }
        }
        // A made agent must not be able to pick a provider whose settings are only half there.
        configs
            .iter_mut()
            .filter(|(prefix, _)| unset.contains_key(*prefix))
            .for_each(|(_, config)| config.base_url = Some(String::new()));
        let providers =
            Arc::new(Providers::new(configs).with_environment(options.environment.clone()));
        providers.key_variables().for_each(|name| variables.keep_secret(name));
        Self {
            forced: options.model.as_deref(),
            root: &sources.root,
            providers,
            unset,
            made: HashMap::new(),
        }
    }

    pub(super) fn providers(&self) -> Arc<Providers> {
        self.providers.clone()
    }

    /// The agent's model; `None` if a fault has been reported. The error is what this machine lacks for it.
    pub(super) fn of(
        &mut self,
        file: &AgentFile,
        environment: &Environment,
        report: &mut Report,
    ) -> Result<Option<Arc<dyn Model>>, Diagnostic> {
        let from_variable = environment.variable(MODEL_VARIABLE);
        let own = file.frontmatter.model.as_deref().filter(|_| self.forced.is_none());
        let id = self.forced.or(own).or(from_variable.as_deref()).unwrap_or(LOCAL).trim();
        report.note(check_compatible(file, id));

        // A path is looked for first where its writer stands.
        let beside_file = file.document.path().parent().unwrap_or(self.root);
        let working_folder = environment.resolve(Path::new(""));
        let folders =
            if own.is_some() { [self.root, beside_file] } else { [&working_folder, self.root] };
        let placed = |fault| {
            if own.is_some() { file.document.place(&["model"], false, fault) } else { fault }
        };
        match self.make(id, folders, environment, report) {
            Ok(model) => return Ok(Some(model)),
            Err(Fault::Missing(fault)) => return Err(placed(fault)),
            Err(Fault::Wrong(fault)) => report.add(placed(fault)),
            Err(Fault::Reported) => {}
        }
        Ok(None)
    }

    fn make(
        &mut self,
        id: &str,
        folders: [&Path; 2],
        environment: &Environment,
        report: &mut Report,
    ) -> Result<Arc<dyn Model>, Fault> {
        let (prefix, name) =
            id.split_once(':').map_or((id, None), |(prefix, name)| (prefix, Some(name.trim())));
        let folder = folders
            .into_iter()
            .find(|folder| name.is_some_and(|name| folder.join(name).exists()))
            .unwrap_or(self.root);
        let key = (id.to_owned(), folder.to_owned());
        if let Some(model) = self.made.get(&key) {
            return Ok(model.clone());
        }
        let model = match (prefix, name) {
            (LOCAL, None) => local(None, folder, environment)?,
            (LOCAL, Some(name)) if !name.is_empty() => local(Some(name), folder, environment)?,
            (SCRIPT, Some(name)) => script(id, &folder.join(name), report)?,
            _ => self.hosted(id, prefix)?,
        };
        Ok(self.made.entry(key).or_insert(model).clone())
    }

    fn hosted(&self, id: &str, prefix: &str) -> Result<Arc<dyn Model>, Fault> {
        let made = match self.unset.get(prefix) {
            Some(variable) => Err(ProviderError::MissingKey(variable.clone())),
            None => self.providers.model(id),
        };
        made.map_err(|error| {
            let fault = Diagnostic::error(format!("cannot use the model `{id}`: {error}"));
            match error {
                ProviderError::MissingKey(variable) => Fault::Missing(
                    fault.with_hint(format!("set {variable}, or choose another model")),
                ),
                ProviderError::UnknownPrefix(given) => Fault::Wrong(
                    fault.with_choices(&given, self.providers.prefixes().chain([LOCAL, SCRIPT])),
                ),
                ProviderError::MalformedId(_) => Fault::Wrong(
                    fault.with_hint("such as `local`, `ollama:qwen3` or `openai:gpt-5`"),
                ),
                _ => Fault::Wrong(fault),
            }
        })
    }
}

#[cfg(feature = "local")]
fn local(
    name: Option<&str>,
    folder: &Path,
    environment: &Environment,
) -> Result<Arc<dyn Model>, Fault> {
    Ok(Arc::new(
        llm_do_local_model::LocalModel::new(name, folder).with_environment(environment.clone()),
    ))
}

#[cfg(not(feature = "local"))]
fn local(_: Option<&str>, _: &Path, _: &Environment) -> Result<Arc<dyn Model>, Fault> {
    let fault = Diagnostic::error("this build of llm-do has no local model");
    Err(Fault::Missing(fault.with_hint("name another model, or build with the feature `local`")))
}

fn script(id: &str, path: &Path, report: &mut Report) -> Result<Arc<dyn Model>, Fault> {
    let hint = "a script's path is relative to the project";
    let text = document::read_text(path)
        .map_err(|error| Fault::Wrong(document::unreadable(path, &error).with_hint(hint)))?;
    let script = report
        .note(Document::parse(path, text))
        .and_then(|mut document| document.read(UnknownKeys::Refuse, report));
    Ok(Arc::new(ScriptModel::new(id, script.ok_or(Fault::Reported)?)))
}

fn check_compatible(file: &AgentFile, id: &str) -> Result<(), Diagnostic> {
    const KEY: &str = "compatible_models";
    let Some(patterns) = &file.frontmatter.compatible_models else { return Ok(()) };
    if file.frontmatter.model.is_some() {
        return Err(file
            .document
            .key_error(&[KEY], "an agent has `model` or `compatible_models`, not both")
            .with_hint("remove one"));
    }
    let mut matched = false;
    for (position, pattern) in patterns.iter().enumerate() {
        let glob = GlobBuilder::new(pattern).case_insensitive(true).build().map_err(|error| {
            file.document
                .error(&[KEY, &position.to_string()], error.to_string())
                .with_hint("write it like `openai:*`")
        })?;
        matched |= glob.compile_matcher().is_match(id);
    }
    let message = format!("the agent `{}` does not work with the model `{id}`", file.name);
    let hint = format!("choose one that matches {patterns:?}, with --model or {MODEL_VARIABLE}");
    if matched { Ok(()) } else { Err(file.document.key_error(&[KEY], message).with_hint(hint)) }
}
