use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use etcetera::BaseStrategy;
use llm_do_runtime::{Approver, Hook, Tool, environment::Environment, events::RunSettings};
use serde_json::{Map, Value};

pub(crate) type Observer = Arc<dyn Fn(&llm_do_runtime::RuntimeEvent) + Send + Sync>;
type Adjustment = Arc<dyn Fn(&mut RunSettings) + Send + Sync>;

/// The settings of a `ProjectBuilder`.
#[derive(Clone, Default)]
pub(crate) struct LoadOptions {
    pub(crate) path: PathBuf,
    /// The built-in agent stands in for the project at `path`.
    pub(crate) is_coder: bool,
    /// The text of an agent that stands in for those of the project.
    pub(crate) only_agent: Option<&'static str>,
    /// The agents that a program has defined, which stand in for the project at `path`.
    pub(crate) defined_agents: Vec<Map<String, Value>>,
    /// The digests of what the runs depend on besides files, by name.
    pub(crate) dependencies: BTreeMap<String, String>,
    pub(crate) protected: Vec<PathBuf>,
    pub(crate) environment: Environment,
    pub(crate) model: Option<String>,
    pub(crate) fallback_models: Vec<String>,
    pub(crate) env_files: Vec<PathBuf>,
    pub(crate) agent: Option<String>,
    pub(crate) has_any_entry: bool,
    /// Its runs are started by clients, who get only the agents that are served.
    pub(crate) is_for_clients: bool,
    /// Its runs are sent to other machines, which have the keys.
    pub(crate) runs_elsewhere: bool,
    pub(crate) rate_share: llm_do_providers::RateShare,
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) buffers: Option<Arc<dyn llm_do_tools::Buffers>>,
    /// Servers for the entry agent, each with whether it speaks the old SSE transport.
    pub(crate) clients_servers: Vec<(String, llm_do_mcp_client::McpTransport, bool)>,
    pub(crate) observers: Vec<Observer>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) entry: Option<Arc<dyn Tool>>,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) adjustments: Vec<Adjustment>,
}

impl LoadOptions {
    pub(crate) fn state_folder(&self) -> Option<PathBuf> {
        self.state_dir.clone().or_else(default_state_folder)
    }
}

pub(crate) fn default_state_folder() -> Option<PathBuf> {
    let from_platform = || {
        let platform = etcetera::base_strategy::choose_native_strategy().ok()?;
        Some(platform.state_dir().unwrap_or_else(|| platform.data_dir()).join("llm-do"))
    };
    let home = std::env::var_os("LLM_DO_HOME").filter(|home| !home.is_empty());
    home.map(PathBuf::from).or_else(from_platform)
}
