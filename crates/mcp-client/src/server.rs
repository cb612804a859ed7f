//! A server as a toolset.

use std::sync::Arc;

use llm_do_runtime::{
    Equipment, Session, Tool, ToolError, Toolset, ToolsetContext, async_trait,
    environment::Environment,
};

use crate::{
    connection::Connection,
    names,
    oauth::McpLogin,
    selection::McpSelection,
    settings::{McpTimeouts, McpTransport, Settings},
    tool::McpTool,
};

/// What is kept of a server's `instructions`, which are a part of every request.
const MAX_INSTRUCTION_CHARS: usize = 8000;

/// An MCP server as a [`Toolset`]. It is started when the first agent that uses it runs, shared by
/// the agents of that run, and ended with it.
#[derive(Clone, Debug)]
pub struct McpServer {
    pub(crate) settings: Arc<Settings>,
    /// Holds the connection in place of each run's own session.
    shared: Option<Session>,
    pub(crate) selection: McpSelection,
}

impl McpServer {
    /// A server whose tools are named `<name>__<tool>`.
    pub fn new(name: impl Into<String>, transport: McpTransport, timeouts: McpTimeouts) -> Self {
        let settings = Settings {
            name: name.into(),
            transport,
            timeouts,
            environment: Environment::default(),
            prefers_old_sse: false,
            offers_resources: false,
            is_shared: false,
            login: None,
            is_old: Arc::default(),
        };
        Self { settings: Arc::new(settings), shared: None, selection: McpSelection::all() }
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.settings));
        self
    }

    /// Has its process inherit these variables, in place of this process's.
    #[must_use]
    pub fn with_environment(self, environment: Environment) -> Self {
        self.with(|settings| settings.environment = environment)
    }

    /// Tries the old SSE transport at its address first, rather than last.
    #[must_use]
    pub fn preferring_old_sse(self) -> Self {
        self.with(|settings| settings.prefers_old_sse = true)
    }

    /// Adds tools that list and read its resources, if it has any.
    #[must_use]
    pub fn with_resources(self) -> Self {
        self.with(|settings| settings.offers_resources = true)
    }

    /// Sends it the token of an OAuth login, once there is one.
    #[must_use]
    pub fn with_login(self, login: McpLogin) -> Self {
        self.with(|settings| settings.login = Some(login))
    }

    /// Makes all runs share one connection, which lasts as long as `session` and is reopened if it
    /// is lost.
    #[must_use]
    pub fn shared_in(self, session: Session) -> Self {
        Self { shared: Some(session), ..self.with(|settings| settings.is_shared = true) }
    }

    /// The same server, giving an agent only these tools.
    #[must_use]
    pub fn selecting(&self, selection: McpSelection) -> Self {
        Self { selection, ..self.clone() }
    }

    /// The server's name in the project.
    pub fn name(&self) -> &str {
        &self.settings.name
    }

    /// How it is reached.
    pub fn transport(&self) -> &McpTransport {
        &self.settings.transport
    }

    /// Whether `tool` has this server's prefix.
    pub fn may_have(&self, tool: &str) -> bool {
        tool.starts_with(&names::prefix(self.name()))
    }

    /// The part of `tool` after this server's prefix, if it has that prefix.
    pub fn part_of<'a>(&self, tool: &'a str) -> Option<&'a str> {
        let as_written = || tool.strip_prefix(self.name())?.strip_prefix("__");
        tool.strip_prefix(&names::prefix(self.name())).or_else(as_written)
    }

    pub(crate) fn connection_in(&self, session: &Session) -> Arc<Connection> {
        self.shared.as_ref().unwrap_or(session).resource(self.name())
    }
}

#[async_trait]
impl Toolset for McpServer {
    async fn open(&self, context: &ToolsetContext) -> Result<Vec<Arc<dyn Tool>>, ToolError> {
        Ok(self.equip(context).await?.tools)
    }

    async fn equip(&self, context: &ToolsetContext) -> Result<Equipment, ToolError> {
        let name = self.name();
        let connection: Arc<Connection> = self
            .shared
            .as_ref()
            .map_or_else(|| context.resource(name), |session| session.resource(name));
        let linked = connection.link(&self.settings).await;
        connection.upkeep.tokens.secrets().iter().for_each(|secret| context.keep_secret(secret));
        for warning in connection.upkeep.take_warnings() {
            context.warn(warning).await;
        }
        let link = match linked {
            Err(error) if self.selection.is_optional() && !error.is_out_of_resources() => {
                context.warn(format!("going on without its tools, since {error}")).await;
                return Ok(Equipment::default());
            }
            linked => linked?,
        };
        let (chosen, warnings) = self.selection.choose(&self.settings, &link.tools)?;
        for warning in warnings {
            context.warn(warning).await;
        }
        let tool =
            |listed| Arc::new(McpTool::new(listed, &self.settings, &connection)) as Arc<dyn Tool>;
        let tools: Vec<_> = chosen.into_iter().map(tool).collect();
        let instructions = match link.instructions.trim() {
            text if text.is_empty() || tools.is_empty() => String::new(),
            text => {
                format!("<mcp_server name={name:?}>\n{text:.MAX_INSTRUCTION_CHARS$}\n</mcp_server>")
            }
        };
        Ok(Equipment { tools, instructions, files: Vec::new() })
    }
}
