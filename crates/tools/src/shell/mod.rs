//! The `shell` tool, at each level of access.

mod args;
mod background;
mod check;
mod confined;
mod explain;
mod line;
mod outcome;
mod plain;
mod sandboxed;
mod settings;

use std::sync::{Arc, OnceLock};

use llm_do_runtime::Tool;
use llm_do_sandbox::{boundary::Boundary, namespaces::CommandLimits};

use self::settings::Settings;
pub use self::{
    check::SandboxedProgram, line::why_no_command_matches, sandboxed::UNSANDBOXED_RULE,
    settings::ShellAccess,
};

/// Makes the `shell` tools of one folder.
#[derive(Clone)]
pub struct Shells(Arc<Settings>);

/// Makes the tools of the toolset `shell_sandboxed`.
#[derive(Clone)]
pub struct SandboxedShells(Arc<Settings>, Arc<sandboxed::Shared>);

impl SandboxedShells {
    /// The tools for an agent whose other shell toolsets give it `access`.
    pub fn tools(&self, access: ShellAccess) -> Vec<Arc<dyn Tool>> {
        sandboxed::tools(self.0.clone(), self.1.clone(), access)
    }
}

impl Shells {
    /// For commands that have the folder and the variables of `boundary`, less `hidden_variables`.
    pub fn new(boundary: Boundary, hidden_variables: Vec<String>) -> Self {
        Self(Arc::new(Settings {
            folder: boundary.environment.folder(),
            boundary,
            hidden_variables,
            has_warned_of_kernel: false.into(),
            shell: OnceLock::new(),
        }))
    }

    /// For sandboxed commands, which get `passed_variables` even if those hold credentials.
    pub fn sandboxed(
        &self,
        passed_variables: Vec<String>,
        limits: CommandLimits,
    ) -> SandboxedShells {
        let shared = sandboxed::Shared::new(self.0.boundary.clone(), passed_variables, limits);
        SandboxedShells(self.0.clone(), Arc::new(shared))
    }

    /// The tool with this access.
    pub fn tool(&self, access: ShellAccess) -> Arc<dyn Tool> {
        plain::tool(self.0.clone(), access)
    }
}
