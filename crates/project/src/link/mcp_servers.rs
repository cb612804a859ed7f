//! The MCP servers that `project.json` and the user's `config.json` declare.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use llm_do_tools::{McpServer, McpTimeouts, McpTransport};
use serde_json::Value;

use super::variables::{self, Variables};
use crate::{
    config::ConfigFile,
    diagnostic::{Diagnostic, Report},
    document::Document,
    manifest::{McpConfig, Seconds},
    sources::Sources,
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

/// A server as a file declares it.
pub(super) struct Declared<'a> {
    document: &'a Document,
    /// The key of the file that it is under.
    key: &'static str,
    name: &'a str,
    config: &'a McpConfig,
}

/// The servers of a file, under either spelling of their key.
fn declared_in<'a>(
    document: &'a Document,
    servers: [&'a BTreeMap<String, McpConfig>; 2],
) -> impl Iterator<Item = Declared<'a>> {
    ["mcp_servers", "mcpServers"].into_iter().zip(servers).flat_map(move |(key, configs)| {
        configs.iter().map(move |(name, config)| Declared { document, key, name, config })
    })
}

/// The project's servers, and those of the user's that an agent names and whose name is not `taken`.
pub(super) fn declared<'a>(
    sources: &'a Sources,
    user: &'a ConfigFile,
    is_taken: impl Fn(&str) -> bool,
) -> Vec<Declared<'a>> {
    let (manifest, config) = (&sources.project.manifest, &user.config);
    let mut servers: Vec<_> = declared_in(
        &sources.project.document,
        [&manifest.mcp_servers, &manifest.mcp_servers_as_pasted],
    )
    .collect();
    for server in declared_in(&user.document, [&config.mcp_servers, &config.mcp_servers_as_pasted])
    {
        if sources.names_server(server.name)
            && !is_taken(server.name)
            && servers.iter().all(|own| own.name != server.name)
        {
            servers.push(server);
        }
    }
    servers
}

/// Each server by its name: `None` if it gives no tools, and an error if this machine lacks something for it.
pub(super) fn link(
    servers: &[Declared<'_>],
    root: &Path,
    variables: &mut Variables,
    report: &mut Report,
) -> Vec<(String, Result<Option<McpServer>, Diagnostic>)> {
    // All are found first, or a server would inherit the secrets of those that come after it.
    let mut hidden: BTreeSet<_> = variables.secret_names().map(String::from).collect();
    hidden.extend(servers.iter().flat_map(|server| credentials(server.config, variables)));
    servers
        .iter()
        .map(|server| (server.name.to_owned(), server.link(root, &hidden, variables, report)))
        .collect()
}

impl Declared<'_> {
    fn link(
        &self,
        root: &Path,
        hidden: &BTreeSet<String>,
        variables: &mut Variables,
        report: &mut Report,
    ) -> Result<Option<McpServer>, Diagnostic> {
        let Self { document, key, name, config } = *self;
        for (unknown, _) in
            config.other.iter().filter(|(_, value)| !value.as_array().is_some_and(Vec::is_empty))
        {
            let fault = document.key_error(
                &[key, name, unknown],
                format!("llm-do does not use an MCP server's `{unknown}`"),
            );
            report.add(fault.with_choices(unknown, MCP_KEYS).into_warning());
        }
        let placed = |fault| document.place(&[key, name], true, fault);
        if config.disabled || report.note(check_transport(config).map_err(placed)).is_none() {
            return Ok(None);
        }
        let transport =
            transport(config, root, &document.folder(), hidden, variables).map_err(|variable| {
                let fault = Diagnostic::error(format!(
                    "the MCP server `{name}` needs the variable {variable}, which is not set"
                ));
                placed(fault.with_hint(
                    variables.hint_for_unset(&format!("set it, or write ${{{variable}:-default}}")),
                ))
            })?;
        Ok(Some(
            McpServer::new(name, transport, timeouts(config))
                .with_environment(variables.environment.clone()),
        ))
    }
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

/// The transport, or the name of a variable that it lacks. `folder` is that of the declaring file.
fn transport(
    config: &McpConfig,
    root: &Path,
    folder: &Path,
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
        cwd: folder.join(expand(config.cwd.as_deref().unwrap_or("."))?),
        hidden_variables,
        env,
    })
}
