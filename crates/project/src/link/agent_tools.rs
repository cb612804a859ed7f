//! Resolves the names that an agent lists to the tools that it gets.

use std::sync::Arc;

use llm_do_mcp_client::{McpSelection, McpServer};
use llm_do_runtime::{Agent, Tool, Toolset};
use llm_do_tools::{ShellAccess, claude_names};

use super::{
    catalogue::Catalogue,
    rules::arguments::checked,
    tool_source::{ToolSource, Tools},
};
use crate::diagnostic::Diagnostic;

#[derive(Default)]
pub(super) struct AgentTools {
    pub(super) tools: Tools,
    servers: Vec<(Arc<McpServer>, McpSelection)>,
    of_python: Vec<Arc<dyn Toolset>>,
    skills: Option<Arc<dyn Toolset>>,
    shell: ShellAccess,
    has_sandbox: bool,
    has_dynamic_agents: bool,
}

/// Why a name could not be resolved to a tool.
pub(super) enum LinkError {
    /// This machine lacks something.
    Missing(Diagnostic),
    Wrong(Diagnostic),
    /// The agent runs without it.
    LeftOut(Diagnostic),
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
                return tools.into_iter().try_for_each(|tool| self.offer(tool, catalogue));
            }
            ToolSource::Shell(more) => {
                self.remove_shell(catalogue);
                let ShellAccess { reading, moving, anything } = self.shell;
                self.shell = ShellAccess {
                    reading: reading || more.reading,
                    moving: moving || more.moving,
                    anything: anything || more.anything,
                };
                return self.offer_shell(catalogue);
            }
            ToolSource::SandboxedShell => {
                self.remove_shell(catalogue);
                self.has_sandbox = true;
                return self.offer_shell(catalogue);
            }
            ToolSource::Mcp(server, selection) => {
                match self.servers.iter_mut().find(|(own, _)| Arc::ptr_eq(own, &server)) {
                    Some((_, own)) => own.add(selection),
                    None => self.servers.push((server, selection)),
                }
            }
            ToolSource::Skills => self.skills = Some(catalogue.skills.clone()),
            ToolSource::LeftOut(fault) => return Err(LinkError::LeftOut(fault)),
            ToolSource::Python(toolset)
                if self.of_python.iter().any(|own| Arc::ptr_eq(own, &toolset)) => {}
            ToolSource::Python(toolset) => self.of_python.push(toolset),
            ToolSource::DynamicAgents => self.has_dynamic_agents = true,
            ToolSource::Missing(fault) => return Err(LinkError::Missing(fault)),
            ToolSource::Unusable(fault) => return Err(LinkError::Wrong(fault)),
        }
        Ok(())
    }

    /// An agent has one `shell`, however many toolsets give it one.
    fn remove_shell(&mut self, catalogue: &Catalogue) {
        if self.shell != ShellAccess::default() || self.has_sandbox {
            self.tools.retain(|tool| tool.spec().name() != "shell" || catalogue.is_own(tool));
        }
    }

    fn offer_shell(&mut self, catalogue: &Catalogue) -> Result<(), LinkError> {
        let tools = if self.has_sandbox {
            catalogue.sandboxed_shells.tools(self.shell)
        } else {
            vec![catalogue.shells.tool(self.shell)]
        };
        tools.into_iter().try_for_each(|tool| self.offer(tool, catalogue))
    }

    fn offer(&mut self, tool: Arc<dyn Tool>, catalogue: &Catalogue) -> Result<(), LinkError> {
        let name = tool.spec().name();
        match self.tool(name) {
            None => self.tools.push(tool),
            Some(other) if Arc::ptr_eq(other, &tool) => {}
            Some(other) if catalogue.is_own(other) && !catalogue.is_own(&tool) => {}
            Some(other) if catalogue.is_own(&tool) && !catalogue.is_own(other) => {
                self.tools.retain(|other| other.spec().name() != name);
                self.tools.push(tool);
            }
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

    pub(super) fn servers(&self) -> impl Iterator<Item = &Arc<McpServer>> {
        self.servers.iter().map(|(server, _)| server)
    }

    /// Removes the tool that llm-do or Claude Code calls `name`. A name with a pattern removes the
    /// whole tool.
    pub(super) fn refuse(&mut self, name: &str) {
        let name = name.split_once('(').map_or(name, |(bare, _)| bare);
        let ours = claude_names::ours(name).unwrap_or(name);
        let is_refused = |own: &str| {
            own == name
                || own == ours
                || ours == "shell" && ["shell_output", "shell_stop"].contains(&own)
        };
        self.tools.retain(|tool| {
            !is_refused(tool.spec().name())
                && !claude_names::theirs("", tool.spec().alias()).any(is_refused)
        });
        if ours == "shell" {
            self.shell = ShellAccess::default();
            self.has_sandbox = false;
        }
        self.skills.take_if(|_| ours == "load_skill");
        let of_server = name.strip_prefix("mcp__").unwrap_or(name);
        self.servers.retain_mut(|(server, selection)| match server.part_of(of_server) {
            // A wildcard in a tool's name may stand for any of them.
            Some(tool) if tool.is_empty() || tool.contains('*') => false,
            Some(tool) => {
                selection.refuse(tool);
                true
            }
            None => of_server != "*" && server.part_of(&format!("{of_server}__")) != Some(""),
        });
    }

    /// Whether these tools include all that `source` provides, so that passing it on grants nothing
    /// new.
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
            ToolSource::Mcp(server, wanted) => self
                .servers
                .iter()
                .any(|(own, selection)| Arc::ptr_eq(own, server) && selection.covers(wanted)),
            ToolSource::Skills => self.skills.is_some(),
            ToolSource::Python(toolset) => {
                self.of_python.iter().any(|own| Arc::ptr_eq(own, toolset))
            }
            ToolSource::SandboxedShell => self.has_sandbox,
            ToolSource::DynamicAgents => self.has_dynamic_agents,
            ToolSource::Missing(_) | ToolSource::LeftOut(_) | ToolSource::Unusable(_) => false,
        }
    }

    /// Adds all the tools to `agent`. `dynamic_agents` builds that toolset for an agent that has
    /// these tools.
    pub(super) fn give_to(
        self,
        agent: Agent,
        dynamic_agents: impl FnOnce(Self) -> Arc<dyn Toolset>,
    ) -> Agent {
        let agent = self.tools.iter().cloned().fold(agent, Agent::with_tool);
        let agent = self.servers.iter().fold(agent, |agent, (server, selection)| {
            agent.with_toolset(checked(Arc::new(server.selecting(selection.clone()))))
        });
        let of_python = self.of_python.iter().cloned().map(checked);
        let agent = of_python.chain(self.skills.clone()).fold(agent, Agent::with_toolset);
        if self.has_dynamic_agents { agent.with_toolset(dynamic_agents(self)) } else { agent }
    }
}
