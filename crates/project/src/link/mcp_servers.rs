//! The MCP servers that `project.json` declares.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use llm_do_tools::{McpServer, McpTimeouts, McpTransport};
use serde_json::Value;

use super::variables::{self, Variables};
use crate::{
    diagnostic::{Diagnostic, Report},
    manifest::{ManifestFile, McpConfig, Seconds},
};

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

/// Words in a variable's name that make it a credential.
const CREDENTIAL_WORDS: [&str; 8] =
    ["KEY", "TOKEN", "SECRET", "PASS", "CRED", "AUTH", "COOKIE", "DSN"];

/// Each server by its name: `None` if it gives no tools, and an error if this machine lacks something for it.
pub(super) fn link(
    project: &ManifestFile,
    root: &Path,
    variables: &mut Variables,
    report: &mut Report,
) -> Vec<(String, Result<Option<McpServer>, Diagnostic>)> {
    let (manifest, document) = (&project.manifest, &project.document);
    // All are found first, or a server would inherit the secrets of those that come after it.
    let mut hidden: BTreeSet<_> = variables.secret_names().map(String::from).collect();
    for config in manifest.mcp_servers.values().chain(manifest.mcp_servers_as_pasted.values()) {
        hidden.extend(credentials(config, variables));
    }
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
            let source = match check_transport(config).map_err(placed) {
                _ if config.disabled => Ok(None),
                Err(fault) => {
                    report.add(fault);
                    Ok(None)
                }
                Ok(()) => match transport(config, root, &hidden, variables) {
                    Ok(transport) => Ok(Some(
                        McpServer::new(name, transport, timeouts(config))
                            .with_environment(variables.environment.clone()),
                    )),
                    Err(variable) => {
                        let fault = Diagnostic::error(format!(
                            "the MCP server `{name}` needs the variable {variable}, which is not set"
                        ));
                        Err(placed(
                            fault.with_hint(format!("set it, or write ${{{variable}:-default}}")),
                        ))
                    }
                },
            };
            servers.push((name.clone(), source));
        }
    }
    servers
}

/// The variables that give this server a credential. No server inherits those; one that needs a
/// credential names it in its own `env`.
fn credentials(config: &McpConfig, variables: &Variables) -> Vec<String> {
    let is_credential = |name: &str| {
        let name = name.to_uppercase();
        CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
            || name.split('_').any(|word| word == "PAT")
    };
    let has_password = |name: &str| {
        let value = variables.environment.variable(name).unwrap_or_default();
        let user = value.split_once("://").and_then(|(_, rest)| rest.split_once('@'));
        user.is_some_and(|(user, _)| user.contains(':')) && !name.to_uppercase().ends_with("_PROXY")
    };
    let in_env =
        config.env.iter().filter_map(|(key, value)| Some((value.as_str()?, is_credential(key))));
    let in_headers = config.headers.values().map(|text| (text.as_str(), true));
    let others = config
        .args
        .iter()
        .chain(&config.url)
        .chain(&config.command)
        .map(|text| (text.as_str(), false));
    let named = in_env.chain(in_headers).chain(others).flat_map(|(text, is_secret)| {
        // A path, as in `"CREDENTIALS": "${HOME}/key.json"`, is no secret.
        let is_secret = is_secret && !text.contains("}/");
        variables::named_in(text)
            .filter(move |name| is_secret || is_credential(name) || has_password(name))
    });
    named.map(String::from).collect()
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
    hidden: &BTreeSet<String>,
    variables: &mut Variables,
) -> Result<McpTransport, String> {
    let hidden_variables = hidden.iter().cloned().collect();
    let mut expand = |text: &str| {
        variables.expand(&text.replace("${workspaceFolder}", &root.to_string_lossy()), false)
    };
    if let Some(url) = &config.url {
        let url = expand(url)?;
        let headers = config
            .headers
            .iter()
            .map(|(name, value)| Ok((name.clone(), variables.expand(value, true)?)));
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
