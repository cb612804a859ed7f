//! The tools of a Model Context Protocol server, on rmcp.

mod connection;
mod names;
mod result;
mod stdio;
mod tap;
mod tool;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use llm_do_runtime::{Tool, ToolError, Toolset, ToolsetContext, async_trait, support::Environment};

use self::connection::Connection;

/// An MCP server as a [`Toolset`]. It is started when the first agent that uses it runs, shared by
/// the agents of that run, and ended with it.
#[derive(Clone, Debug)]
pub struct McpServer {
    name: String,
    transport: McpTransport,
    timeouts: McpTimeouts,
    environment: Environment,
}

/// How a server is reached.
#[derive(Clone)]
pub enum McpTransport {
    /// A child process.
    Stdio {
        /// The program.
        command: String,
        /// Its arguments.
        args: Vec<String>,
        /// Its folder.
        cwd: PathBuf,
        /// Variables that it does not inherit.
        hidden_variables: Vec<String>,
        /// Variables that it gets, hidden or not.
        env: BTreeMap<String, String>,
    },
    /// Streamable HTTP.
    Http {
        /// Its address.
        url: String,
        /// Headers for every request.
        headers: BTreeMap<String, String>,
    },
}

/// Without its values, which hold keys.
impl std::fmt::Debug for McpTransport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if matches!(self, Self::Stdio { .. }) { "Stdio" } else { "Http" })
    }
}

/// How long a server may take.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct McpTimeouts {
    /// To start and list its tools.
    pub start: Duration,
    /// Over a call, without reporting progress.
    pub idle: Duration,
    /// Over a call, in all.
    pub call: Duration,
}

impl Default for McpTimeouts {
    fn default() -> Self {
        Self {
            start: Duration::from_secs(60),
            idle: Duration::from_secs(60),
            call: Duration::from_secs(3600),
        }
    }
}

impl McpServer {
    /// A server whose tools are named `<name>__<tool>`.
    pub fn new(name: impl Into<String>, transport: McpTransport, timeouts: McpTimeouts) -> Self {
        Self { name: name.into(), transport, timeouts, environment: Environment::default() }
    }

    /// Has its process inherit these variables, in place of this process's.
    #[must_use]
    pub fn with_environment(self, environment: Environment) -> Self {
        Self { environment, ..self }
    }

    /// Whether `tool` has the form of this server's names.
    pub fn may_have(&self, tool: &str) -> bool {
        tool.starts_with(&names::prefix(&self.name))
    }
}

#[async_trait]
impl Toolset for McpServer {
    async fn open(&self, context: &ToolsetContext) -> Result<Vec<Arc<dyn Tool>>, ToolError> {
        let connection = context.resource::<Connection>(&self.name);
        let tools = connection.tools(self).await;
        if let Some(warning) = connection.take_warning() {
            context.warn(warning).await;
        }
        tools
    }
}
