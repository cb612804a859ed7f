//! Lists what a server has.

use std::{collections::HashSet, sync::Arc};

use llm_do_runtime::{ToolError, ToolSpec, events::ToolKind};
use serde_json::{Value, json};

use crate::{connection::Connection, link::Link, names, resources};

const MAX_PAGES: usize = 1000;

/// What a call of a tool asks the server for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Action {
    Call,
    ListResources,
    ReadResource,
}

pub(crate) struct Listed {
    /// The tool's name on the server.
    pub(crate) name: String,
    pub(crate) spec: Arc<ToolSpec>,
    pub(crate) action: Action,
}

impl Listed {
    /// `tool` is as `tools/list` gives it.
    pub(crate) fn new(server: &str, tool: &Value, action: Action) -> Option<Arc<Self>> {
        let (name, description) =
            (tool["name"].as_str()?, tool["description"].as_str().unwrap_or_default());
        let mut parameters = tool["inputSchema"].as_object().cloned().unwrap_or_default();
        parameters.entry("type").or_insert("object".into());
        // Some SDKs list a field as required although it has a default, and accept a call without
        // it.
        let has_default = |name: &Value| {
            name.as_str().is_some_and(|name| {
                tool["inputSchema"]["properties"][name].get("default").is_some()
            })
        };
        if let Some(Value::Array(required)) = parameters.get_mut("required") {
            required.retain(|name| !has_default(name));
        }
        let spec = ToolSpec::new(names::for_model(server, name), description, parameters.into());
        let spec = spec
            .with_kind(ToolKind::Mcp)
            .with_alias(format!("mcp__{}__{}", names::legal(server), names::legal(name)))
            .needs_approval();
        // Trust the server's `readOnlyHint` for repeating a call, but never for skipping its
        // approval.
        let spec =
            if tool["annotations"]["readOnlyHint"] == true { spec.read_only() } else { spec };
        Some(Arc::new(Self { name: name.into(), spec: Arc::new(spec), action }))
    }

    /// Whether `name`, which has no server prefix, names this tool in any spelling.
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.name == name
            || names::legal(&self.name) == name
            || self.spec.name().split_once("__").is_some_and(|(_, own)| own == name)
    }

    pub(crate) fn is_for_resources(&self) -> bool {
        self.action != Action::Call
    }
}

/// The items under `key` on all pages. If the server's cursors form a cycle, the listing ends with
/// a warning.
pub(crate) async fn all_pages(
    link: &Link,
    connection: &Connection,
    method: &str,
    key: &str,
) -> Result<Vec<Value>, ToolError> {
    let (mut items, mut cursors, mut params) = (Vec::new(), HashSet::new(), json!({}));
    let mut seen = HashSet::new();
    for _ in 0..MAX_PAGES {
        let page = link.exchange(method, &params, None).await?;
        let listed = page[key]
            .as_array()
            .ok_or_else(|| ToolError::new(format!("its answer to `{method}` has no `{key}`")))?;
        let is_new = |item: &&Value| {
            seen.insert(["name", "uri", "uriTemplate"].map(|key| item[key].to_string()))
        };
        items.extend(listed.iter().filter(is_new).cloned());
        match page["nextCursor"].as_str() {
            Some(cursor) if cursors.insert(cursor.to_owned()) => {
                params = json!({ "cursor": cursor });
            }
            Some(_) => {
                connection.warn(format!(
                    "the MCP server `{}` gave the same `nextCursor` twice in `{method}`, so the listing ends there",
                    link.server.name
                ));
                return Ok(items);
            }
            None => return Ok(items),
        }
    }
    Err(ToolError::new(format!("its `{method}` has over {MAX_PAGES} pages")))
}

/// The server's tools, followed by our tools for its resources.
pub(crate) async fn tools(
    link: &Link,
    connection: &Connection,
) -> Result<Vec<Arc<Listed>>, ToolError> {
    let server = &link.server.name;
    // Some servers declare no capabilities, but have tools.
    let has_tools = link.has("tools") || !(link.has("resources") || link.has("prompts"));
    let listed = if has_tools {
        all_pages(link, connection, "tools/list", "tools").await?
    } else {
        Vec::new()
    };
    let mut tools: Vec<_> =
        listed.iter().filter_map(|tool| Listed::new(server, tool, Action::Call)).collect();
    for (tool, action) in resources::tools(server).into_iter().filter(|_| link.has("resources")) {
        if listed.iter().all(|own| own["name"] != tool["name"]) {
            tools.extend(Listed::new(server, &tool, action));
        }
    }
    Ok(tools)
}
