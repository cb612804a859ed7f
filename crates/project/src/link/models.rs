//! Which model each agent gets.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use globset::GlobBuilder;
use llm_do_providers::{ProviderError, ScriptModel};
use llm_do_runtime::{Agent, Model, environment::Environment};

use super::{
    elsewhere::StandIn,
    providers::{LOCAL, LinkedProviders, SCRIPT},
    variables::Variables,
};
use crate::{
    agent_file::AgentFile,
    config::ConfigFile,
    diagnostic::{Diagnostic, Report},
    document::{self, Document, OneOrMore, UnknownKeys},
    options::LoadOptions,
    sources::Sources,
    subagent,
};

const MODEL_VARIABLE: &str = "LLM_DO_MODEL";

pub(crate) struct Models {
    forced: Option<String>,
    forced_fallbacks: Vec<String>,
    runs_elsewhere: bool,
    /// The models of an agent that names none, and where they were set.
    default: (Vec<String>, Source),
    aliases: BTreeMap<String, OneOrMore>,
    root: PathBuf,
    config_folder: PathBuf,
    pub(crate) providers: Arc<LinkedProviders>,
    /// Agents with one id share one model, and so one copy of a local model's weights.
    made: HashMap<(String, PathBuf), Arc<dyn Model>>,
}

/// Where a model's id was written.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// A flag or a variable.
    Command,
    AgentFile,
    Config,
    Nowhere,
}

/// An agent's model and its fallbacks.
#[derive(Clone)]
pub(super) struct AgentModels {
    pub(super) first: Arc<dyn Model>,
    pub(super) fallbacks: Vec<Arc<dyn Model>>,
}

impl AgentModels {
    pub(super) fn agent(&self, name: &str) -> Agent {
        self.fallbacks
            .iter()
            .cloned()
            .fold(Agent::new(name, self.first.clone()), Agent::with_fallback)
    }
}

enum Fault {
    /// This machine lacks something.
    Missing(Diagnostic),
    Wrong(Diagnostic),
    Reported,
}

impl Models {
    pub(crate) fn new(
        options: &LoadOptions,
        sources: &Sources,
        user: &ConfigFile,
        variables: &mut Variables,
        report: &mut Report,
    ) -> Self {
        let default = match (options.environment.variable(MODEL_VARIABLE), &user.config.model) {
            (Some(id), _) => (vec![id], Source::Command),
            (None, Some(ids)) => (ids.all().to_vec(), Source::Config),
            (None, None) => (vec![LOCAL.to_owned()], Source::Nowhere),
        };
        Self {
            forced: options.model.clone(),
            forced_fallbacks: options.fallback_models.clone(),
            runs_elsewhere: options.runs_elsewhere,
            default,
            aliases: user.config.aliases.clone(),
            root: sources.root.clone(),
            config_folder: user.document.folder(),
            providers: Arc::new(LinkedProviders::new(options, sources, user, variables, report)),
            made: HashMap::new(),
        }
    }

    pub(crate) fn default_ids(&self) -> &[String] {
        &self.default.0
    }

    pub(crate) fn aliases(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.aliases.iter().map(|(name, ids)| (name.as_str(), ids.all()))
    }

    fn without_aliases(&self, ids: &[String], source: Source) -> Vec<(String, Source)> {
        let expanded = ids.iter().flat_map(|id| {
            let (ids, source) = match self.aliases.get(id.trim()) {
                Some(ids) => (ids.all(), Source::Config),
                None => (std::slice::from_ref(id), source),
            };
            ids.iter().map(move |id| {
                (subagent::model_id(id).unwrap_or_else(|| id.trim().to_owned()), source)
            })
        });
        expanded.collect()
    }

    /// The ids of the agent's model and of its fallbacks.
    fn ids_for(&self, file: &AgentFile) -> Vec<(String, Source)> {
        let mut ids = match (&self.forced, &file.frontmatter.model) {
            (Some(id), _) => self.without_aliases(std::slice::from_ref(id), Source::Command),
            (None, Some(ids)) if !file.inherits_model() => {
                self.without_aliases(ids.all(), Source::AgentFile)
            }
            (None, _) => self.without_aliases(&self.default.0, self.default.1),
        };
        if !self.forced_fallbacks.is_empty() {
            ids.truncate(1);
            ids.extend(self.without_aliases(&self.forced_fallbacks, Source::Command));
        }
        ids
    }

    /// Marks the credentials of each cloud that this agent may use as secret.
    pub(super) fn hide_cloud_credentials(&self, file: &AgentFile, variables: &mut Variables) {
        for (id, _) in self.ids_for(file) {
            self.providers
                .known
                .cloud_variables(&id)
                .iter()
                .for_each(|name| variables.keep_secret(name));
        }
    }

    /// The model with an id that the user typed; `None` if a fault has been reported.
    pub(crate) fn named(
        &mut self,
        id: &str,
        variables: &Variables,
        report: &mut Report,
    ) -> Option<Arc<dyn Model>> {
        let (id, source) =
            self.without_aliases(&[id.to_owned()], Source::Command).into_iter().next()?;
        match self.make(&id, source, None, variables, report) {
            Ok(model) => return Some(model),
            Err(Fault::Missing(fault) | Fault::Wrong(fault)) => report.add(fault),
            Err(Fault::Reported) => {}
        }
        None
    }

    /// The models of each of the user's aliases, or why its first cannot be used.
    pub(super) fn of_aliases(
        &mut self,
        variables: &Variables,
    ) -> HashMap<String, Result<AgentModels, String>> {
        let mut all = HashMap::new();
        for alias in self.aliases.keys().cloned().collect::<Vec<_>>() {
            let ids = self.without_aliases(std::slice::from_ref(&alias), Source::Config);
            let mut made = ids.into_iter().map(|(id, source)| {
                if self.exposes_credentials(&id, variables) {
                    return Err("no agent of this run uses that cloud".to_owned());
                }
                let made = self.make(&id, source, None, variables, &mut Report::default());
                made.map_err(|fault| match fault {
                    Fault::Missing(fault) | Fault::Wrong(fault) => fault.one_line(),
                    Fault::Reported => format!("the file of `{id}` has a fault"),
                })
            });
            if let Some(first) = made.next() {
                let fallbacks = made.flatten().collect();
                all.insert(alias, first.map(|first| AgentModels { first, fallbacks }));
            }
        }
        all
    }

    /// The agent's models, or `None` if a fault has been reported. The error says what this machine
    /// lacks for the first model. A fallback that cannot be used is left out, with an entry in
    /// `warnings`.
    pub(super) fn of(
        &mut self,
        file: &AgentFile,
        variables: &Variables,
        warnings: &mut Vec<Diagnostic>,
        report: &mut Report,
    ) -> Result<Option<AgentModels>, Diagnostic> {
        let mut models = self.with_ids(self.ids_for(file), file, variables, warnings, report)?;
        // A program can begin a run at an agent that the project's entry does not reach.
        if let Some(AgentModels { first, fallbacks }) = &mut models {
            for model in std::iter::once(first).chain(fallbacks) {
                if self.exposes_credentials(model.id(), variables) {
                    *model = Arc::new(StandIn::exposed(model.id()));
                }
            }
        }
        Ok(models)
    }

    /// Whether the model is in a cloud whose credentials are set, and are not hidden from tools.
    fn exposes_credentials(&self, id: &str, variables: &Variables) -> bool {
        self.providers.known.cloud_variables(id).iter().any(|name| {
            variables.environment.variable(name).is_some()
                && variables.secret_names().all(|secret| secret != *name)
        })
    }

    pub(super) fn is_named_as_in_claude_code(&self, file: &AgentFile) -> bool {
        let is_its_name =
            |id: &String| subagent::model_id(id).is_some() && !self.aliases.contains_key(id.trim());
        self.forced.is_none()
            && file.frontmatter.model.as_ref().is_some_and(|ids| ids.all().iter().all(is_its_name))
    }

    /// The models to use when the agent's own are unavailable: those of `entry`, or else the user's
    /// default, if there is one.
    pub(super) fn in_place_of_its_own(
        &mut self,
        file: &AgentFile,
        entry: Option<&AgentFile>,
        variables: &Variables,
        report: &mut Report,
    ) -> Result<Option<AgentModels>, Diagnostic> {
        match entry.filter(|entry| !self.is_named_as_in_claude_code(entry)) {
            Some(entry) => self.of(entry, variables, &mut Vec::new(), report),
            None if self.default.1 == Source::Nowhere => Ok(None),
            None => self.with_ids(
                self.without_aliases(&self.default.0, self.default.1),
                file,
                variables,
                &mut Vec::new(),
                report,
            ),
        }
    }

    fn with_ids(
        &mut self,
        ids: Vec<(String, Source)>,
        file: &AgentFile,
        variables: &Variables,
        warnings: &mut Vec<Diagnostic>,
        report: &mut Report,
    ) -> Result<Option<AgentModels>, Diagnostic> {
        let (mut models, mut seen) = (Vec::new(), Vec::new());
        for (id, source) in ids {
            if seen.contains(&id) {
                continue;
            }
            let is_first = seen.is_empty();
            seen.push(id.clone());
            let placed = |fault| match source {
                Source::AgentFile => file.document.place(&["model"], false, fault),
                _ => fault,
            };
            let mut left_out = |fault: Diagnostic| {
                warnings.push(fault.after("a fallback is left out").into_warning());
            };
            match check_compatible(file, &id) {
                Err(fault) if is_first => report.add(fault),
                Err(fault) => {
                    left_out(fault);
                    continue;
                }
                Ok(()) if source == Source::Nowhere => self.check_for_a_typo(file)?,
                Ok(()) => {}
            }
            match self.make(&id, source, Some(file), variables, report) {
                Ok(model) => models.push(model),
                Err(Fault::Missing(fault)) if is_first => return Err(placed(fault)),
                Err(Fault::Missing(fault)) => left_out(placed(fault)),
                Err(Fault::Wrong(fault)) => report.add(placed(fault)),
                Err(Fault::Reported) => {}
            }
        }
        let mut models = models.into_iter();
        Ok(models.next().map(|first| AgentModels { first, fallbacks: models.collect() }))
    }

    /// Fails if the file seems to name a model under a misspelt key. The agent would otherwise get
    /// the local model, which is a large download.
    fn check_for_a_typo(&self, file: &AgentFile) -> Result<(), Diagnostic> {
        let is_an_id = |text: &str| {
            let has_prefix =
                |(prefix, _)| self.providers.known.prefixes().any(|known| known == prefix);
            !text.contains(' ') && text.split_once(':').is_some_and(has_prefix)
        };
        let typo = file.document.ignored().iter().find(|(key, value)| {
            let key = key.to_lowercase();
            (key != "mode" && strsim::damerau_levenshtein(&key, "model") <= 1)
                || value.as_str().is_some_and(is_an_id)
        });
        typo.map_or(Ok(()), |(key, _)| {
            let error = file.document.key_error(
                &[key],
                format!("the agent has no `model`, and `{key}` seems to be meant for it"),
            );
            Err(error.with_hint("write `model`; for the local model, write `model: local`"))
        })
    }

    fn make(
        &mut self,
        id: &str,
        source: Source,
        file: Option<&AgentFile>,
        variables: &Variables,
        report: &mut Report,
    ) -> Result<Arc<dyn Model>, Fault> {
        if self.runs_elsewhere {
            return Ok(Arc::new(StandIn::remote(id)));
        }
        let environment = &variables.environment;
        let (prefix, name) =
            id.split_once(':').map_or((id, None), |(prefix, name)| (prefix, Some(name.trim())));
        // Resolve a path first against the place where it was written: the project's folder for a
        // file, or the working folder for a flag.
        let (root, working_folder) = (self.root.as_path(), environment.resolve(Path::new("")));
        let folders = match source {
            Source::AgentFile => {
                [root, file.and_then(|file| file.document.path().parent()).unwrap_or(root)]
            }
            Source::Config => [&self.config_folder, root],
            Source::Command | Source::Nowhere => [&working_folder, root],
        };
        let folder = folders
            .into_iter()
            .find(|folder| name.is_some_and(|name| folder.join(name).exists()))
            .unwrap_or(root);
        let key = (id.to_owned(), folder.to_owned());
        if let Some(model) = self.made.get(&key) {
            return Ok(model.clone());
        }
        let model = match (prefix, name) {
            (LOCAL, None) => local(None, folder, environment)?,
            (LOCAL, Some(name)) if !name.is_empty() => local(Some(name), folder, environment)?,
            (SCRIPT, Some(name)) => script(id, &folder.join(name), report)?,
            _ => self.hosted(id, variables)?,
        };
        Ok(self.made.entry(key).or_insert(model).clone())
    }

    fn hosted(&self, id: &str, variables: &Variables) -> Result<Arc<dyn Model>, Fault> {
        self.providers.model(id).map_err(|error| {
            let fault = Diagnostic::error(format!("cannot use the model `{id}`: {error}"));
            match error {
                ProviderError::MissingKey(variable) => Fault::Missing(fault.with_hint(
                    variables.hint_for_unset(&format!("set {variable}, or choose another model")),
                )),
                ProviderError::UnknownPrefix(given) => {
                    Fault::Wrong(fault.with_choices(
                        &given,
                        self.providers.known.prefixes().chain([LOCAL, SCRIPT]),
                    ))
                }
                ProviderError::MalformedId(_) if !self.aliases.is_empty() => Fault::Wrong(
                    fault.with_choices(id, self.aliases.keys().map(String::as_str).chain([LOCAL])),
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
    let digest = llm_do_journal::digest(text.as_bytes());
    let script = report
        .note(Document::parse(path, text))
        .and_then(|mut document| document.read(UnknownKeys::Refuse, report));
    Ok(Arc::new(ScriptModel::new(id, script.ok_or(Fault::Reported)?).with_digest(&digest)))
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
