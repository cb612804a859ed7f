//! A tool that a server has listed.

use std::sync::Arc;

use llm_do_runtime::{ToolSpec, events::ToolKind};
use serde_json::{Value, json};

use crate::names;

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
    pub(crate) has_output_schema: bool,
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
        let output_schema = tool.get("outputSchema").filter(|schema| schema.is_object());
        let has_output_schema = output_schema.is_some();
        let spec = spec
            .returning(output_schema.cloned().unwrap_or_else(|| json!({ "type": "string" })))
            .with_kind(ToolKind::Mcp)
            .with_alias(format!("mcp__{}__{}", names::legal(server), names::legal(name)))
            .needs_approval();
        // Trust the server's `readOnlyHint` for repeating a call, but never for skipping its
        // approval.
        let spec =
            if tool["annotations"]["readOnlyHint"] == true { spec.read_only() } else { spec };
        Some(Arc::new(Self { name: name.into(), spec: Arc::new(spec), action, has_output_schema }))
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
