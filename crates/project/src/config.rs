//! The user's `config.json`, whose settings hold in every project. The doc comments are the
//! descriptions in its JSON Schema.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use etcetera::BaseStrategy;
use llm_do_providers::ProviderConfig;
use llm_do_runtime::environment::Environment;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    diagnostic::Report,
    document::{self, Document, OneOrMore, UnknownKeys},
    manifest::McpConfig,
};

/// The allow rules that the user has kept. It is beside the user's settings.
pub(crate) const KEPT_RULES_FILE: &str = "approvals.json";
const VARIABLE: &str = "LLM_DO_CONFIG";

/// A user's settings. Flags, environment variables and the project win over them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "llm-do configuration")]
pub(crate) struct Config {
    /// For editors; llm-do does not read it.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The model of an agent that names none, or a list of a model and its fallbacks.
    pub(crate) model: Option<OneOrMore>,
    /// Short names for models. Each stands for an id, or for a list of a model and its fallbacks.
    pub(crate) aliases: BTreeMap<String, OneOrMore>,
    /// Model providers, by the prefix of a model's id, as in `project.json`.
    pub(crate) providers: BTreeMap<String, ProviderConfig>,
    /// MCP servers, by the toolset's name. Only an agent that names one gets it.
    pub(crate) mcp_servers: BTreeMap<String, McpConfig>,
    /// The same, as other MCP clients spell it.
    #[serde(rename = "mcpServers")]
    pub(crate) mcp_servers_as_pasted: BTreeMap<String, McpConfig>,
    /// The same, as VS Code spells it.
    pub(crate) servers: BTreeMap<String, McpConfig>,
    /// Hooks for every project, as in `project.json`.
    #[schemars(extend("type" = ["object", "string", "array"]))]
    pub(crate) hooks: serde_json::Value,
    /// Events whose hooks are left out, though they may be guards.
    pub(crate) skip_hook_events: Vec<String>,
    /// Types of hook that llm-do cannot run, such as `prompt`, which are left out though they may be guards.
    pub(crate) skip_hook_types: Vec<String>,
}

impl Config {
    pub(crate) fn servers(&self) -> [&BTreeMap<String, McpConfig>; 3] {
        [&self.mcp_servers, &self.mcp_servers_as_pasted, &self.servers]
    }
}

pub(crate) struct ConfigFile {
    pub(crate) config: Config,
    pub(crate) document: Document,
}

impl ConfigFile {
    /// The file in the platform's folder may be absent, but one that the variable names may not.
    pub(crate) fn load(environment: &Environment, report: &mut Report) -> Option<Self> {
        let named = named_path(environment);
        let path = named.clone().or_else(usual_path).unwrap_or_default();
        let text = match document::read_text(&path) {
            Ok(text) => text,
            Err(_)
                if path == Path::new("/dev/null")
                    || (named.is_none() && !document::exists(&path)) =>
            {
                String::new()
            }
            Err(error) => {
                report.add(
                    document::unreadable(&path, &error)
                        .with_hint(format!("{VARIABLE} names the configuration file")),
                );
                return None;
            }
        };
        if text.trim().is_empty() {
            return Some(Self { config: Config::default(), document: Document::empty(&path) });
        }
        let mut document = report.note(Document::commented_json(&path, text))?;
        let config: Config = document.read(UnknownKeys::Refuse, report)?;
        for name in config.aliases.keys().filter(|name| *name == "local" || name.contains(':')) {
            let error = document.key_error(
                &["aliases", name],
                format!("`{name}` reads as a model's id, so it cannot be an alias"),
            );
            report.add(error.with_hint("choose another name, with no colon"));
        }
        for (name, ids) in &config.aliases {
            if let Some(inner) =
                ids.all().iter().find(|id| config.aliases.contains_key(*id) && *id != name)
            {
                let message = format!("the alias `{name}` names the alias `{inner}`");
                let error = document.key_error(&["aliases", name], message);
                report.add(error.with_hint("write the model's own id here"));
            }
        }
        Some(Self { config, document })
    }
}

fn named_path(environment: &Environment) -> Option<PathBuf> {
    environment.variable(VARIABLE).map(|path| environment.resolve(&environment.expand_home(&path)))
}

/// The folder of the user's settings.
pub(crate) fn folder(environment: &Environment) -> Option<PathBuf> {
    let file = named_path(environment).filter(|path| path.is_file()).or_else(usual_path)?;
    Some(std::path::absolute(file).ok()?.parent()?.to_owned())
}

/// Where the user's settings are, or would be found by a later run.
pub(crate) fn own_paths(environment: &Environment) -> Vec<PathBuf> {
    let usual = usual_path().and_then(|file| Some(file.parent()?.to_owned()));
    let kept = folder(environment).map(|folder| folder.join(KEPT_RULES_FILE));
    named_path(environment)
        .filter(|path| path.is_file())
        .into_iter()
        .chain(usual)
        .chain(kept)
        .collect()
}

fn usual_path() -> Option<PathBuf> {
    let platform = etcetera::base_strategy::choose_native_strategy().ok()?;
    // On macOS that is Library/Preferences, which is meant for the system's own property lists.
    let folder =
        if cfg!(target_os = "macos") { platform.data_dir() } else { platform.config_dir() };
    Some(folder.join("llm-do").join("config.json"))
}
