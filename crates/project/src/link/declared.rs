//! The tools that `project.json` declares: commands and MCP servers.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use llm_do_runtime::{Tool, ToolSpec};
use llm_do_tools::{CommandTool, McpServer, McpTimeouts, McpTransport};
use serde_json::{Value, json};

use super::{catalogue::Supply, environment::Environment, schema};
use crate::{
    diagnostic::{Diagnostic, Report},
    manifest::{ManifestFile, McpConfig, Seconds},
};

const COMMAND_TIME: Duration = Duration::from_secs(300);
const MCP_KEYS: [&str; 11] = [
    "type",
    "command",
    "args",
    "env",
    "cwd",
    "url",
    "headers",
    "disabled",
    "start_timeout_s",
    "idle_timeout_s",
    "call_timeout_s",
];

/// Refuses a name that some provider would.
pub(super) fn check_tool_name(name: &str) -> Result<(), Diagnostic> {
    let is_legal = name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let hint = "use at most 64 letters, digits, `_` and `-`, starting with a letter";
    if is_legal {
        Ok(())
    } else {
        Err(Diagnostic::error(format!("`{name}` cannot be a tool's name")).with_hint(hint))
    }
}

pub(super) fn commands(
    project: &ManifestFile,
    root: &Path,
    report: &mut Report,
) -> Vec<Arc<dyn Tool>> {
    let document = &project.document;
    let tools = project.manifest.commands.iter().map(|(name, config)| {
        report.note(
            check_tool_name(name).map_err(|fault| document.place(&["commands", name], true, fault)),
        );
        if config.run.is_empty() {
            report.add(
                document
                    .error(&["commands", name, "run"], "`run` is empty")
                    .with_hint(r#"write it like ["python3", "tool.py"]"#),
            );
        }
        let parameters =
            config.parameters.clone().and_then(|fields| {
                report.note(schema::of_object(fields.into()).map_err(|fault| {
                    document.place(&["commands", name, "parameters"], false, fault)
                }))
            });
        let spec = ToolSpec::new(
            name,
            &config.description,
            parameters.unwrap_or(json!({ "type": "object" })),
        );
        let spec = if config.pre_approved { spec } else { spec.needs_approval() };
        Arc::new(CommandTool::new(
            spec,
            &config.run,
            root,
            Seconds::or(config.timeout_s, COMMAND_TIME),
        )) as _
    });
    tools.collect()
}

pub(super) fn mcp_servers(
    project: &ManifestFile,
    root: &Path,
    environment: &mut Environment,
    report: &mut Report,
) -> Vec<(String, Supply)> {
    let (manifest, document) = (&project.manifest, &project.document);
    let mut servers = Vec::new();
    for (key, configs) in
        [("mcp_servers", &manifest.mcp_servers), ("mcpServers", &manifest.mcp_servers_as_pasted)]
    {
        for (name, config) in configs {
            for (unknown, _) in config
                .other
                .iter()
                .filter(|(_, value)| !value.as_array().is_some_and(Vec::is_empty))
            {
                let fault = document.key_error(
                    &[key, name, unknown],
                    format!("llm-do does not use an MCP server's `{unknown}`"),
                );
                report.add(fault.with_choices(unknown, MCP_KEYS).into_warning());
            }
            let placed = |fault| document.place(&[key, name], true, fault);
            let supply = match check_transport(config).map_err(placed) {
                _ if config.disabled => Supply::Tools(Vec::new()),
                Err(fault) => {
                    report.add(fault);
                    Supply::Tools(Vec::new())
                }
                Ok(()) => match transport(config, root, environment) {
                    Ok(transport) => {
                        Supply::Mcp(Arc::new(McpServer::new(name, transport, timeouts(config))))
                    }
                    Err(variable) => {
                        let fault = Diagnostic::error(format!(
                            "the MCP server `{name}` needs the variable {variable}, which is not set"
                        ));
                        Supply::Missing(placed(
                            fault.with_hint(format!("set it, or write ${{{variable}:-default}}")),
                        ))
                    }
                },
            };
            servers.push((name.clone(), supply));
        }
    }
    servers
}

fn check_transport(config: &McpConfig) -> Result<(), Diagnostic> {
    let kind = config.kind.as_deref().map(|kind| kind.to_lowercase().replace(['-', '_'], ""));
    let (message, hint) = match (kind.as_deref(), config.command.is_some(), config.url.is_some()) {
        (None | Some("stdio" | "local"), true, false)
        | (None | Some("http" | "streamablehttp" | "remote"), false, true) => return Ok(()),
        (Some("sse"), ..) => (
            "the old SSE transport is not supported",
            "use the server's streamable HTTP address, which often ends in /mcp",
        ),
        _ => (
            "an MCP server has either a `command` or a `url`",
            "give one, with the `type` `stdio` or `http`, or no `type`",
        ),
    };
    Err(Diagnostic::error(message).with_hint(hint))
}

fn timeouts(config: &McpConfig) -> McpTimeouts {
    let mut timeouts = McpTimeouts::default();
    timeouts.start = Seconds::or(config.start_timeout_s, timeouts.start);
    timeouts.idle = Seconds::or(config.idle_timeout_s, timeouts.idle);
    timeouts.call = Seconds::or(config.call_timeout_s, timeouts.call);
    timeouts
}

/// The transport, or the name of a variable that it lacks.
fn transport(
    config: &McpConfig,
    root: &Path,
    environment: &mut Environment,
) -> Result<McpTransport, String> {
    let hidden_variables = environment.secret_names().map(String::from).collect();
    let mut expand = |text: &str| {
        environment.expand(&text.replace("${workspaceFolder}", &root.to_string_lossy()), false)
    };
    if let Some(url) = &config.url {
        let url = expand(url)?;
        let headers = config
            .headers
            .iter()
            .map(|(name, value)| Ok((name.clone(), environment.expand(value, true)?)));
        return Ok(McpTransport::Http { url, headers: headers.collect::<Result<_, String>>()? });
    }
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let env = config.env.iter().map(|(name, value)| Ok((name.clone(), expand(&as_text(value))?)));
    let env = env.collect::<Result<BTreeMap<_, _>, String>>()?;
    Ok(McpTransport::Stdio {
        command: expand(config.command.as_deref().unwrap_or_default())?,
        args: config.args.iter().map(|argument| expand(argument)).collect::<Result<_, _>>()?,
        cwd: root.join(expand(config.cwd.as_deref().unwrap_or("."))?),
        hidden_variables,
        env,
    })
}
