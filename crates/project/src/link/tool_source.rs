//! What a name under `toolsets` or `tools` stands for.

use std::sync::Arc;

use llm_do_mcp_client::{McpSelection, McpServer};
use llm_do_runtime::{Tool, Toolset};
use llm_do_tools::ShellAccess;

use crate::diagnostic::Diagnostic;

pub(super) type Tools = Vec<Arc<dyn Tool>>;

#[derive(Clone)]
pub(super) enum ToolSource {
    Tools(Tools),
    Shell(ShellAccess),
    SandboxedShell,
    Mcp(Arc<McpServer>, McpSelection),
    Python(Arc<dyn Toolset>),
    Skills,
    DynamicAgents,
    /// It needs something that this machine lacks.
    Missing(Diagnostic),
    /// Another program's tool that has no equivalent here. The agent runs without it.
    LeftOut(Diagnostic),
    /// It cannot be used, which matters only if it is named.
    Unusable(Diagnostic),
}
