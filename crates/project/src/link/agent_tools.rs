//! From the names that an agent lists to the tools that it gets.

use std::sync::Arc;

use llm_do_runtime::{Agent, Tool, Toolset};
use llm_do_tools::{McpServer, ShellAccess};

use super::catalogue::{Catalogue, ToolSource, Tools};
use crate::diagnostic::Diagnostic;

#[derive(Default)]
pub(super) struct AgentTools {
    pub(super) tools: Tools,
    servers: Vec<Arc<McpServer>>,
    of_python: Vec<Arc<dyn Toolset>>,
    shell: ShellAccess,
    has_dynamic_agents: bool,
}

/// Why a name gives an agent nothing.
pub(super) enum LinkError {
    /// This machine lacks something.
    Missing(Diagnostic),
    Wrong(Diagnostic),
}

impl AgentTools {
    /// The tools for these names, and what went wrong with each that failed, by its key and position.
    pub(super) fn gather(
        catalogue: &Catalogue,
        toolsets: &[String],
        tools: &[String],
    ) -> (Self, Vec<(&'static str, usize, LinkError)>) {
        let toolsets =
            toolsets.iter().enumerate().map(|(at, name)| ("toolsets", at, catalogue.toolset(name)));
        let tools = tools.iter().enumerate().map(|(at, name)| ("tools", at, catalogue.tool(name)));
        let mut agent_tools = Self::default();
        let added = toolsets
            .chain(tools)
            .map(|(key, at, source)| (key, at, agent_tools.add(source, catalogue)));
        let errors = added.filter_map(|(key, at, added)| Some((key, at, added.err()?))).collect();
        (agent_tools, errors)
    }

    pub(super) fn add(
        &mut self,
        source: Result<ToolSource, Diagnostic>,
        catalogue: &Catalogue,
    ) -> Result<(), LinkError> {
        match source.map_err(LinkError::Wrong)? {
            ToolSource::Tools(tools) => {
                return tools.into_iter().try_for_each(|tool| self.offer(tool));
            }
            ToolSource::Shell(more) => {
                if self.shell != ShellAccess::default() {
                    self.tools.retain(|tool| tool.spec().name() != "shell");
                }
                let ShellAccess { reading, moving, anything } = self.shell;
                self.shell = ShellAccess {
                    reading: reading || more.reading,
                    moving: moving || more.moving,
                    anything: anything || more.anything,
                };
                return self.offer(catalogue.shells.tool(self.shell));
            }
            ToolSource::Mcp(server)
                if self.servers.iter().any(|other| Arc::ptr_eq(other, &server)) => {}
            ToolSource::Mcp(server) => self.servers.push(server),
            ToolSource::Python(toolset)
                if self.of_python.iter().any(|own| Arc::ptr_eq(own, &toolset)) => {}
            ToolSource::Python(toolset) => self.of_python.push(toolset),
            ToolSource::DynamicAgents => self.has_dynamic_agents = true,
            ToolSource::Missing(fault) => return Err(LinkError::Missing(fault)),
            ToolSource::Unusable(fault) => return Err(LinkError::Wrong(fault)),
        }
        Ok(())
    }

    fn offer(&mut self, tool: Arc<dyn Tool>) -> Result<(), LinkError> {
        let name = tool.spec().name();
        match self.tool(name) {
            None => self.tools.push(tool),
            Some(other) if Arc::ptr_eq(other, &tool) => {}
            Some(_) => {
                let fault =
                    Diagnostic::error(format!("this gives the agent a second tool named `{name}`"));
                return Err(LinkError::Wrong(
                    fault.with_hint("keep one of the two, or give each to an agent of its own"),
                ));
            }
        }
        Ok(())
    }

    pub(super) fn tool(&self, name: &str) -> Option<&Arc<dyn Tool>> {
        self.tools.iter().find(|tool| tool.spec().name() == name)
    }

    pub(super) fn server(&self) -> Option<&Arc<McpServer>> {
        self.servers.first()
    }

    /// Whether this has all that `source` would give, so that passing it on widens nothing.
    pub(super) fn covers(&self, source: &ToolSource) -> bool {
        match source {
            ToolSource::Tools(tools) => {
                tools.iter().all(|tool| self.tools.iter().any(|own| Arc::ptr_eq(own, tool)))
            }
            ToolSource::Shell(wanted) => {
                (self.shell.reading || !wanted.reading)
                    && (self.shell.moving || !wanted.moving)
                    && (self.shell.anything || !wanted.anything)
            }
            ToolSource::Mcp(server) => self.servers.iter().any(|own| Arc::ptr_eq(own, server)),
            ToolSource::Python(toolset) => {
                self.of_python.iter().any(|own| Arc::ptr_eq(own, toolset))
            }
            ToolSource::DynamicAgents => self.has_dynamic_agents,
            ToolSource::Missing(_) | ToolSource::Unusable(_) => false,
        }
    }

    /// Gives it all to `agent`. `dynamic_agents` makes that toolset for a maker with these tools.
    pub(super) fn give_to(
        self,
        agent: Agent,
        dynamic_agents: impl FnOnce(Self) -> Arc<dyn Toolset>,
    ) -> Agent {
        let agent = self.tools.iter().cloned().fold(agent, Agent::with_tool);
        let agent =
            self.servers.iter().fold(agent, |agent, server| agent.with_toolset(server.clone()));
        let agent = self.of_python.iter().cloned().fold(agent, Agent::with_toolset);
        if self.has_dynamic_agents { agent.with_toolset(dynamic_agents(self)) } else { agent }
    }
}
