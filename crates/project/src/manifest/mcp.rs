//! An MCP server's entry, and other clients' files of them.

use std::{collections::BTreeMap, path::Path};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Seconds;
use crate::{
    diagnostic::Report,
    document::{Document, OneOrMore, UnknownKeys},
};

/// The keys that servers are under: ours, that of most clients, and VS Code's.
pub(crate) const SERVER_KEYS: [&str; 3] = ["mcp_servers", "mcpServers", "servers"];

/// An MCP server: a `command` to start, or a `url`. `${VAR}` expands in its texts.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct McpConfig {
    /// `stdio`, `http` or `sse`. By default it follows from the other keys.
    #[serde(rename = "type", alias = "transport")]
    pub(crate) kind: Option<String>,
    pub(crate) command: Option<String>,
    pub(crate) args: Vec<String>,
    /// More variables. A provider's key reaches the server only from here.
    pub(crate) env: BTreeMap<String, Value>,
    /// A dotenv file with more variables.
    #[serde(rename = "envFile", alias = "env_file")]
    pub(crate) env_file: Option<String>,
    /// Its folder. Default: that of this file.
    pub(crate) cwd: Option<String>,
    /// The address of a server on HTTP.
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub(crate) url: Option<String>,
    pub(crate) headers: BTreeMap<String, String>,
    /// OAuth settings, for a server where the defaults do not work.
    pub(crate) oauth: Option<OAuth>,
    /// Whether all the runs of a host use one connection, and so one process.
    pub(crate) shared: bool,
    /// Whether its toolset has tools that list and read its resources. Default: only in a file of `mcp_config`.
    pub(crate) resources: Option<bool>,
    /// True gives its toolset no tools.
    pub(crate) disabled: bool,
    /// False is the same as `disabled`.
    pub(crate) enabled: Option<bool>,
    /// Its only tools that may be called.
    #[serde(
        rename = "includeTools",
        alias = "enabledTools",
        alias = "enabled_tools",
        alias = "allowedTools",
        alias = "allowed_tools"
    )]
    pub(crate) include_tools: Option<Vec<String>>,
    /// Its tools that may not be called.
    #[serde(rename = "excludeTools", alias = "disabledTools", alias = "disabled_tools")]
    pub(crate) exclude_tools: Vec<String>,
    /// Seconds to start and list its tools. Default: 60.
    pub(crate) start_timeout_s: Option<Seconds>,
    /// Seconds that a call may go without a result or progress. Default: 60.
    pub(crate) idle_timeout_s: Option<Seconds>,
    /// Seconds that a call may take in all. Default: 3600.
    pub(crate) call_timeout_s: Option<Seconds>,
    /// Keys of other clients, which may be in a pasted block.
    #[serde(flatten)]
    pub(crate) other: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum OAuth {
    Settings(OAuthSettings),
    /// Another client's form of this key, which is a warning.
    #[schemars(skip)]
    Other(serde::de::IgnoredAny),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct OAuthSettings {
    /// A client that you have registered with the server's owner.
    #[serde(alias = "clientId")]
    pub(crate) client_id: Option<String>,
    #[serde(alias = "clientSecret")]
    pub(crate) client_secret: Option<String>,
    /// The address of a client ID metadata document.
    #[serde(alias = "clientMetadataUrl")]
    pub(crate) client_metadata_url: Option<String>,
    /// Default: those that the server asks for.
    #[serde(alias = "scope")]
    pub(crate) scopes: Option<OneOrMore>,
    /// The browser comes back to `http://localhost:PORT/callback`. Default: any free port.
    #[serde(alias = "callbackPort")]
    pub(crate) callback_port: Option<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Servers {
    mcp_servers: BTreeMap<String, McpConfig>,
    #[serde(rename = "mcpServers")]
    as_pasted: BTreeMap<String, McpConfig>,
    servers: BTreeMap<String, McpConfig>,
}

/// Another client's file of servers.
pub(crate) struct McpFile {
    pub(crate) document: Document,
    /// The variables that replace the file's password inputs.
    pub(crate) secret_variables: Vec<String>,
    servers: Servers,
}

impl McpFile {
    pub(crate) fn read(path: &Path, report: &mut Report) -> Option<Self> {
        let mut document = report.note(Document::open_foreign_json(path))?;
        if SERVER_KEYS.iter().all(|key| document.value().get(key).is_none()) {
            report.add(
                document
                    .error(&[], "the file has no `mcpServers` and no `servers`")
                    .with_hint("name a file such as .mcp.json")
                    .into_warning(),
            );
        }
        // VS Code prompts its user for inputs. Here each is read from an environment variable.
        let (mut secret_variables, inputs) = (Vec::new(), document.value()["inputs"].clone());
        for (id, input) in inputs
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|input| Some((input["id"].as_str()?, input)))
        {
            let name = format!(
                "MCP_INPUT_{}",
                id.to_ascii_uppercase()
                    .replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
            );
            let default =
                input["default"].as_str().map(|default| format!(":-{default}")).unwrap_or_default();
            replace_in(
                document.value_mut(),
                &format!("${{input:{id}}}"),
                &format!("${{{name}{default}}}"),
            );
            secret_variables.extend((input["password"] == true).then_some(name));
        }
        Some(Self {
            servers: document.read(UnknownKeys::Refuse, report)?,
            document,
            secret_variables,
        })
    }

    /// The servers under each of [`SERVER_KEYS`].
    pub(crate) fn servers(&self) -> [&BTreeMap<String, McpConfig>; 3] {
        [&self.servers.mcp_servers, &self.servers.as_pasted, &self.servers.servers]
    }
}

fn replace_in(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::String(text) => *text = text.replace(old, new),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_in(item, old, new)),
        Value::Object(fields) => fields.values_mut().for_each(|field| replace_in(field, old, new)),
        _ => {}
    }
}
