//! Resolves the names under `tools` that are not the project's own: Claude Code's names, and those
//! of an MCP server's tools.

use llm_do_mcp_client::McpSelection;
use llm_do_tools::claude_names;

use super::{built_in::BuiltInTools, tool_source::ToolSource};
use crate::{diagnostic::Diagnostic, subagent};

const MCP_PREFIX: &str = "mcp__";

fn left_out(name: &str, why: &str) -> Diagnostic {
    Diagnostic::error(format!("the agent runs without `{name}`: {why}"))
}

/// What those names can stand for.
pub(super) struct Names<'a> {
    pub(super) toolsets: &'a [(String, ToolSource)],
    pub(super) built_in: &'a BuiltInTools,
    /// Finds a tool by llm-do's name for it.
    pub(super) single: &'a dyn Fn(&str) -> Option<ToolSource>,
}

impl Names<'_> {
    pub(super) fn resolve(&self, name: &str) -> Option<ToolSource> {
        self.of_claude_code(name).or_else(|| self.of_server(name)).or_else(|| {
            // Claude Code goes on without a server or a tool that it cannot find.
            let rest = name.strip_prefix(MCP_PREFIX)?;
            Some(match self.of_server(rest).or_else(|| self.of_server(&format!("{rest}__"))) {
                Some(ToolSource::Mcp(server, selection)) => {
                    ToolSource::Mcp(server, selection.optional())
                }
                Some(ToolSource::Missing(fault)) => {
                    ToolSource::LeftOut(fault.after(&format!("the agent runs without `{name}`")))
                }
                Some(other) => other,
                None => ToolSource::LeftOut(
                    left_out(name, "there is no such MCP server")
                        .with_hint("name the file that has it as `mcp_config` in project.json"),
                ),
            })
        })
    }

    fn of_claude_code(&self, name: &str) -> Option<ToolSource> {
        let (bare, has_pattern) =
            name.split_once('(').map_or((name, false), |(bare, _)| (bare, true));
        if subagent::LACKING_TOOLS.contains(&bare) {
            let fault = left_out(name, "llm-do has no such tool");
            let calls_agents = claude_names::AGENT_CALLS.contains(&bare);
            return Some(ToolSource::LeftOut(if calls_agents {
                fault.with_hint("list the agents that it may call under `toolsets`")
            } else {
                fault
            }));
        }
        let ours = claude_names::ours(bare)?;
        Some(match ours {
            // Leave it out, since the whole tool would grant more than the file lists.
            _ if has_pattern => ToolSource::LeftOut(
                left_out(name, "llm-do cannot restrict a tool here")
                    .with_hint(format!("write `{bare}`, and limit it with rules")),
            ),
            "shell" => ToolSource::SandboxedShell,
            // These two come with the shell, and are useless without it.
            "shell_output" | "shell_stop" => ToolSource::Tools(Vec::new()),
            "load_skill" => ToolSource::Skills,
            "web_fetch" | "web_search" => match (self.single)(ours)? {
                ToolSource::Missing(fault) => {
                    ToolSource::LeftOut(fault.after(&format!("the agent runs without `{name}`")))
                }
                source => source,
            },
            _ => ToolSource::Tools(vec![self.built_in.code_tool(ours)?]),
        })
    }

    /// For `server__tool`, `server__*` or `server__`.
    fn of_server(&self, name: &str) -> Option<ToolSource> {
        self.toolsets.iter().find_map(|(own, source)| match source {
            ToolSource::Mcp(server, _) => Some(match server.part_of(name)? {
                "" | "*" => ToolSource::Mcp(server.clone(), McpSelection::all()),
                tool => ToolSource::Mcp(server.clone(), McpSelection::one(tool)),
            }),
            // A server that lacks a variable, or is disabled.
            ToolSource::Missing(_) => {
                name.strip_prefix(own.as_str())?.starts_with("__").then(|| source.clone())
            }
            ToolSource::Tools(tools) if tools.is_empty() => {
                name.strip_prefix(own.as_str())?.starts_with("__").then(|| source.clone())
            }
            _ => None,
        })
    }
}
