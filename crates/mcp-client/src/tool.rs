use std::sync::Arc;

use llm_do_runtime::{Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait};
use serde_json::{Value, json};

use crate::{
    connection::Connection,
    failure::Failure,
    listed::{Action, Listed},
    resources, result,
    settings::Settings,
};

pub(crate) struct McpTool {
    listed: Arc<Listed>,
    server: Arc<Settings>,
    /// The connection rather than its current link, since a shared server may have been restarted
    /// by the time of a call.
    connection: Arc<Connection>,
}

impl McpTool {
    pub(crate) fn new(
        listed: &Arc<Listed>,
        server: &Arc<Settings>,
        connection: &Arc<Connection>,
    ) -> Self {
        Self { listed: listed.clone(), server: server.clone(), connection: connection.clone() }
    }

    async fn request(&self, args: Value, step: &ToolContext) -> Result<ToolOutput, ToolError> {
        let link = self.connection.link(&self.server).await?;
        match self.listed.action {
            Action::Call => {
                let params = json!({ "name": self.listed.name, "arguments": args });
                let answer = link.request("tools/call", params, Some(step)).await;
                let answer = answer.map_err(Failure::of_call)?;
                Ok(if step.is_for_a_model() {
                    result::to_output(&answer)
                } else {
                    result::for_code(answer, self.listed.has_output_schema)
                })
            }
            Action::ListResources => resources::list(&link, &self.connection.upkeep).await,
            Action::ReadResource => resources::read(&link, &args, step).await,
        }
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.listed.spec
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let output = self.request(args, &context).await;
        self.connection
            .upkeep
            .tokens
            .secrets()
            .iter()
            .for_each(|secret| context.keep_secret(secret));
        for warning in self.connection.upkeep.take_warnings() {
            context.warn(warning).await;
        }
        output
    }
}
