//! A server's resources, as two tools.

use llm_do_runtime::{ToolContext, ToolError, ToolOutput};
use serde_json::{Value, json};

use crate::{link::Link, listed::Action, listing, result, upkeep::Upkeep};

pub(crate) fn tools(server: &str) -> [(Value, Action); 2] {
    let list = json!({
        "name": "list_resources",
        "description": format!("Lists the documents and data that `{server}` holds, and templates for more addresses."),
        "inputSchema": { "type": "object", "properties": {} },
        "annotations": { "readOnlyHint": true },
    });
    let read = json!({
        "name": "read_resource",
        "description": format!("Reads one of the resources of `{server}`."),
        "inputSchema": { "type": "object", "properties": { "uri": { "type": "string" } }, "required": ["uri"] },
        "annotations": { "readOnlyHint": true },
    });
    [(list, Action::ListResources), (read, Action::ReadResource)]
}

pub(crate) async fn list(link: &Link, upkeep: &Upkeep) -> Result<ToolOutput, ToolError> {
    let resources = listing::all_pages(link, upkeep, "resources/list", "resources").await?;
    // Many servers lack this method.
    let templates =
        listing::all_pages(link, upkeep, "resources/templates/list", "resourceTemplates")
            .await
            .unwrap_or_default();
    let line = |item: &Value| {
        let parts = ["uri", "uriTemplate", "name", "mimeType", "description"]
            .into_iter()
            .filter_map(|key| item[key].as_str());
        parts.collect::<Vec<_>>().join(" | ").replace('\n', " ")
    };
    let lines: Vec<_> = resources.iter().chain(&templates).map(line).collect();
    Ok(ToolOutput::new(if lines.is_empty() {
        "It has no resources.".into()
    } else {
        lines.join("\n")
    }))
}

pub(crate) async fn read(
    link: &Link,
    args: &Value,
    step: &ToolContext,
) -> Result<ToolOutput, ToolError> {
    let read = link.request("resources/read", json!({ "uri": args["uri"] }), Some(step)).await?;
    let blocks = read["contents"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|content| json!({ "type": "resource", "resource": content }));
    Ok(result::to_output(&json!({ "content": blocks.collect::<Value>() })))
}
