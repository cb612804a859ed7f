//! `project.json`. The doc comments are the descriptions in its JSON Schema.

mod mcp;
mod tools;

use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroU64},
    path::Path,
};

use llm_do_providers::ProviderConfig;
use llm_do_runtime::{
    AgentApproval,
    events::{ApprovalMode, LimitChanges, Rule, RunSettings},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use self::tools::{CommandConfig, ShellConfig, WebConfig};
pub(crate) use self::{
    mcp::{McpConfig, McpFile, OAuth, SERVER_KEYS},
    tools::Seconds,
};
use crate::{
    diagnostic::Report,
    document::{self, Document, OneOrMore, UnknownKeys},
};

pub(crate) const FILE_NAME: &str = "project.json";
/// The folder of a project's eval files.
pub const EVALS_FOLDER: &str = "evals";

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
    /// The project's agents: files, or folders of them such as `.claude/agents`.
    pub(crate) agent_files: Vec<String>,
    /// The project's workflows: files, or folders of them such as `.claude/workflows`.
    pub(crate) workflow_files: Vec<String>,
    /// Python files, whose tools and toolsets the agents can name.
    pub(crate) python_files: Vec<String>,
    /// Whether all the runs of a host use one Python process.
    pub(crate) python_shared: bool,
    /// False makes input on the command line an error. Default: true.
    pub(crate) allow_cli_input: Option<bool>,
    /// A dotenv file, or a list of them. It sets the variables that the environment lacks.
    pub(crate) env_file: Option<OneOrMore>,
    /// Approvals and limits.
    pub(crate) runtime: RuntimeSection,
    /// Model providers, by the prefix of a model's id. `${VAR}` expands in `base_url` and `headers`.
    pub(crate) providers: BTreeMap<String, ProviderConfig>,
    /// Where `agent_create` saves agents. Without it they last for the run.
    pub(crate) generated_agents_dir: Option<String>,
    /// Programs as tools, by the tool's name.
    pub(crate) commands: BTreeMap<String, CommandConfig>,
    /// MCP servers, by the toolset's name.
    pub(crate) mcp_servers: BTreeMap<String, McpConfig>,
    /// The same, as other MCP clients spell it.
    #[serde(rename = "mcpServers")]
    pub(crate) mcp_servers_as_pasted: BTreeMap<String, McpConfig>,
    /// The same, as VS Code spells it.
    pub(crate) servers: BTreeMap<String, McpConfig>,
    /// Other clients' files of MCP servers, such as `.mcp.json`. Only an agent that names a server gets it.
    pub(crate) mcp_config: Option<OneOrMore>,
    /// Commands that run at fixed points: a block in Claude Code's format, or the files that hold one.
    #[schemars(extend("type" = ["object", "string", "array"]))]
    pub(crate) hooks: Value,
    /// Events whose hooks are left out, though they may be guards.
    pub(crate) skip_hook_events: Vec<String>,
    /// Types of hook that llm-do cannot run, such as `prompt`, which are left out though they may be guards.
    pub(crate) skip_hook_types: Vec<String>,
    /// Settings of the toolsets `shell` and `shell_sandboxed`.
    pub(crate) shell: ShellConfig,
    /// Settings of the `web` toolset.
    pub(crate) web: WebConfig,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Entry {
    /// The name of the entry agent. Default: the only agent, or the one named `main`.
    pub(crate) agent: Option<String>,
    /// In place of an agent: a Python function, as `file.py:name`.
    pub(crate) function: Option<String>,
    /// In place of an agent: a workflow, by its file or by its name.
    pub(crate) workflow: Option<String>,
    /// Its input when none is given.
    pub(crate) args: Option<Map<String, Value>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RuntimeSection {
    /// What happens to a call that needs approval.
    approval_mode: ApprovalMode,
    /// If nobody can approve a call, the model gets an error and the run goes on. Otherwise the run
    /// ends.
    return_permission_errors: bool,
    /// llm-do signs in with API keys, so `oauth_required` is an error.
    auth_mode: Option<AuthMode>,
    /// Model turns in one agent call. Default: 100.
    max_turns: Option<NonZeroU32>,
    /// Retries of a model request after a temporary failure. Default: 4.
    max_retries: Option<u32>,
    /// Rules for calls that are refused, such as `read_file(.env)`.
    deny: Vec<Rule>,
    /// Rules for calls that need no approval, such as `shell(git diff *)`.
    allow: Vec<Rule>,
    /// Whether a model's call of an agent needs approval.
    agent_calls_require_approval: bool,
    /// Whether such a call needs approval if it has attachments.
    agent_attachments_require_approval: bool,
    /// Exceptions to the two settings for agent calls, by the called agent's name.
    agent_approval_overrides: BTreeMap<String, ApprovalOverride>,
    /// How deep agents may be nested, counting the entry agent as 1. Default: 5.
    max_depth: Option<NonZeroU32>,
    /// How often an agent may repeat a call and get the same result; 0 is off. Default: 5.
    max_repeats: Option<u32>,
    /// Tokens read and written by all agents.
    max_tokens: Option<NonZeroU64>,
    /// The price of all requests, in US dollars.
    max_cost_usd: Option<f64>,
    /// Seconds for the whole run.
    timeout_s: Option<Seconds>,
    /// Model requests under way at once. Default: 32.
    max_concurrency: Option<NonZeroU32>,
    /// Called agents that are running at once. Default: 10000.
    max_agents: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ApprovalOverride {
    calls_require_approval: Option<bool>,
    attachments_require_approval: Option<bool>,
}

/// When a model's call of an agent needs approval.
pub(crate) struct AgentApprovals {
    usual: AgentApproval,
    overrides: BTreeMap<String, ApprovalOverride>,
}

impl AgentApprovals {
    pub(crate) fn of(&self, agent: &str) -> AgentApproval {
        let own = self.overrides.get(agent).copied().unwrap_or_default();
        AgentApproval::new(
            own.calls_require_approval.unwrap_or(self.usual.calls),
            own.attachments_require_approval.unwrap_or(self.usual.attachments),
        )
    }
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
        let mut document = report.note(Document::commented_json(path, text))?;

        let manifest: Manifest = document.read(UnknownKeys::Refuse, report)?;
        if let Some(version) = manifest.version.filter(|&version| version != 1) {
            let error = document.error(
                &["version"],
                format!("version {version} is not a format that this llm-do reads"),
            );
            report.add(error.with_hint("write 1, or upgrade llm-do"));
        }
        if manifest.entry.agent.is_some() && manifest.entry.function.is_some() {
            let error = document
                .key_error(&["entry", "function"], "`entry` has `agent` or `function`, not both");
            report.add(error.with_hint("remove one"));
        }
        let has_other = manifest.entry.agent.is_some() || manifest.entry.function.is_some();
        if has_other && manifest.entry.workflow.is_some() {
            let message = "`entry` has only one of `agent`, `function` and `workflow`";
            report.add(document.key_error(&["entry", "workflow"], message).with_hint("remove one"));
        }
        if manifest.runtime.auth_mode == Some(AuthMode::Required) {
            let error = document.error(&["runtime", "auth_mode"], "llm-do has no OAuth sign-in");
            report.add(error.with_hint("write `oauth_off`, and set the provider's API key"));
        }
        if manifest.runtime.max_cost_usd.is_some_and(|dollars| dollars <= 0.0) {
            report.add(
                document
                    .error(&["runtime", "max_cost_usd"], "`max_cost_usd` must be above 0")
                    .with_hint("leave it out for no limit"),
            );
        }
        Some(Self { manifest, document })
    }

    /// The default manifest of a project without a `project.json`.
    pub(crate) fn absent(root: &Path) -> Self {
        Self { manifest: Manifest::default(), document: Document::empty(&root.join(FILE_NAME)) }
    }
}

impl Manifest {
    /// Its own MCP servers, under each of [`SERVER_KEYS`].
    pub(crate) fn servers(&self) -> [&BTreeMap<String, McpConfig>; 3] {
        [&self.mcp_servers, &self.mcp_servers_as_pasted, &self.servers]
    }
}

/// The files that a `hooks` key names, if it has no block of its own.
pub(crate) fn hook_files(hooks: &Value) -> impl Iterator<Item = &str> {
    hooks
        .as_array()
        .map_or(std::slice::from_ref(hooks), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}

impl RuntimeSection {
    pub(crate) fn agent_approvals(&self) -> AgentApprovals {
        let usual = AgentApproval::new(
            self.agent_calls_require_approval,
            self.agent_attachments_require_approval,
        );
        AgentApprovals { usual, overrides: self.agent_approval_overrides.clone() }
    }

    pub(crate) fn settings(&self) -> RunSettings {
        let mut settings = RunSettings::default();
        settings.approval_mode = self.approval_mode;
        settings.return_permission_errors = self.return_permission_errors;
        settings.deny.clone_from(&self.deny);
        settings.allow.clone_from(&self.allow);
        let changes = LimitChanges {
            max_turns: self.max_turns.map(NonZeroU32::get),
            max_retries: self.max_retries,
            max_depth: self.max_depth.map(NonZeroU32::get),
            max_repeats: self.max_repeats,
            max_tokens: self.max_tokens.map(NonZeroU64::get),
            max_cost_usd: self.max_cost_usd,
            timeout_ms: self.timeout_s.map(|seconds| seconds.0.as_millis() as u64),
            max_concurrency: self.max_concurrency.map(NonZeroU32::get),
            max_agents: self.max_agents.map(NonZeroU32::get),
        };
        settings.limits = changes.applied_to(&settings.limits);
        settings
    }
}
