use std::{path::PathBuf, sync::Arc};

use etcetera::BaseStrategy;
use llm_do_runtime::{Approver, Tool, events::RunSettings, support::Environment};

type Adjustment = Arc<dyn Fn(&mut RunSettings) + Send + Sync>;

/// What a `ProjectBuilder` has been told.
#[derive(Clone, Default)]
pub(crate) struct LoadOptions {
    pub(crate) path: PathBuf,
    pub(crate) environment: Environment,
    pub(crate) model: Option<String>,
    pub(crate) fallback_models: Vec<String>,
    pub(crate) env_files: Vec<PathBuf>,
    pub(crate) agent: Option<String>,
    pub(crate) has_any_entry: bool,
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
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
