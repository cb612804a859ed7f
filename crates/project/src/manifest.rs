//! `project.json`. The doc comments are the descriptions in its JSON Schema.

use std::{collections::BTreeMap, num::NonZeroU32, path::Path};

use llm_do_providers::ProviderConfig;
use llm_do_runtime::events::{ApprovalMode, RunSettings};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    diagnostic::Report,
    document::{self, Document, KeyPath, UnknownKeys},
};

pub(crate) const FILE_NAME: &str = "project.json";

const UNBUILT: &[KeyPath<'_>] = &[
    &["python_files"],
    &["entry", "function"],
    &["generated_agents_dir"],
    &["mcp_servers"],
    &["mcpServers"],
    &["commands"],
    &["runtime", "max_depth"],
    &["runtime", "agent_calls_require_approval"],
    &["runtime", "agent_attachments_require_approval"],
    &["runtime", "agent_approval_overrides"],
    &["runtime", "allow"],
    &["runtime", "deny"],
    &["runtime", "max_repeats"],
    &["runtime", "max_tokens"],
    &["runtime", "max_cost_usd"],
    &["runtime", "timeout_s"],
    &["runtime", "max_concurrency"],
];

/// A project. Paths are relative to this file.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "llm-do project")]
pub(crate) struct Manifest {
    /// For editors; llm-do does not read it.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The version of this format: 1.
    version: Option<u64>,
    /// Where a run begins.
    pub(crate) entry: Entry,
    /// The project's agents.
    pub(crate) agent_files: Vec<String>,
    /// False makes input on the command line an error. Default: true.
    pub(crate) allow_cli_input: Option<bool>,
    /// Approvals and limits.
    pub(crate) runtime: RuntimeSection,
    /// Model providers, by the prefix of a model's id. `${VAR}` expands in `base_url` and `headers`.
    pub(crate) providers: BTreeMap<String, ProviderConfig>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Entry {
    /// The name of the entry agent. Default: the only agent, or the one named `main`.
    pub(crate) agent: Option<String>,
    /// Its input when none is given.
    pub(crate) args: Option<Map<String, Value>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RuntimeSection {
    /// What happens to a call that needs approval.
    approval_mode: ApprovalMode,
    /// An approval that cannot be had goes back to the model as an error, rather than ending the run.
    return_permission_errors: bool,
    /// llm-do signs in with API keys, so `oauth_required` is an error.
    auth_mode: Option<AuthMode>,
    /// Model turns in one agent call. Default: 100.
    max_turns: Option<NonZeroU32>,
    /// Further attempts at a model request, after a failure that may pass. Default: 4.
    max_retries: Option<u32>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
enum AuthMode {
    #[serde(rename = "oauth_off")]
    Off,
    #[serde(rename = "oauth_auto")]
    Auto,
    #[serde(rename = "oauth_required")]
    Required,
}

pub(crate) struct ManifestFile {
    pub(crate) manifest: Manifest,
    pub(crate) document: Document,
}

impl ManifestFile {
    pub(crate) fn load(path: &Path, report: &mut Report) -> Option<Self> {
        let text = report
            .note(document::read_text(path).map_err(|error| document::unreadable(path, &error)))?;
        let mut document = report.note(Document::json(path, text))?;
        document.refuse_unbuilt(UNBUILT, report);
        let manifest: Manifest = document.read(UnknownKeys::Refuse, report)?;
        if let Some(version) = manifest.version.filter(|&version| version != 1) {
            let error = document.error(
                &["version"],
                format!("version {version} is not a format that this llm-do reads"),
            );
            report.add(error.with_hint("write 1, or upgrade llm-do"));
        }
        if manifest.runtime.auth_mode == Some(AuthMode::Required) {
            let error = document.error(&["runtime", "auth_mode"], "llm-do has no OAuth sign-in");
            report.add(error.with_hint("write `oauth_off`, and set the provider's API key"));
        }
        Some(Self { manifest, document })
    }

    /// What a project without a `project.json` has in its place.
    pub(crate) fn absent(root: &Path) -> Self {
        Self { manifest: Manifest::default(), document: Document::empty(&root.join(FILE_NAME)) }
    }
}

impl RuntimeSection {
    pub(crate) fn settings(&self) -> RunSettings {
        let mut settings = RunSettings::default();
        settings.approval_mode = self.approval_mode;
        settings.return_permission_errors = self.return_permission_errors;
        let limits = &mut settings.limits;
        limits.max_turns = self.max_turns.map_or(limits.max_turns, NonZeroU32::get);
        limits.max_retries = self.max_retries.unwrap_or(limits.max_retries);
        settings
    }
}
