//! Lets one agent call another as a tool.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    agent::{
        input,
        tool::{Tool, ToolContext},
    },
    call::{
        output::{ToolError, ToolOutput},
        review::Review,
        spec::ToolSpec,
    },
};

/// When a model's call of an agent needs approval. Calls from `before` steps and code never do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AgentApproval {
    /// Every call needs approval.
    pub calls: bool,
    /// A call needs approval if its input has attachments.
    pub attachments: bool,
}

impl AgentApproval {
    /// Approval for every call, for those with attachments, for both or for neither.
    pub fn new(calls: bool, attachments: bool) -> Self {
        Self { calls, attachments }
    }

    /// Decides whether a call of `agent` with this input needs approval.
    pub fn review(self, agent: &str, input: &Value) -> Review {
        let attached = input::attachment_paths(input);
        let review = Review::new(self.calls || (self.attachments && !attached.is_empty()))
            .only_from_a_model();
        match attached[..] {
            [] => review.with_description(format!("call the agent {agent} with {input}")),
            _ => review.with_description(format!(
                "send {} to the agent {agent}, in {input}",
                attached.join(", ")
            )),
        }
    }
}

/// A tool that calls one of the runtime's agents. It looks the agent up by name when it is called,
/// so agents can call each other, and themselves.
pub struct AgentTool {
    spec: Arc<ToolSpec>,
    approval: AgentApproval,
}

impl AgentTool {
    /// The tool for the agent `name`. Without an `input_schema` it takes the default input.
    pub fn new(
        name: &str,
        description: &str,
        input_schema: Option<Value>,
        approval: AgentApproval,
    ) -> Self {
        let parameters = input_schema.unwrap_or_else(input::default_schema);
        // Hooks that were written for Claude Code know every call of an agent by this name.
        let spec =
            ToolSpec::new(name, description, parameters).with_alias("Task".into()).read_only();
        Self { spec: Arc::new(spec), approval }
    }
}

#[async_trait]
impl Tool for AgentTool {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn review(&self, args: &Value) -> Result<Review, ToolError> {
        Ok(self.approval.review(self.spec.name(), args))
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        context.agents.call(self.spec.name(), args, &context).await.map(ToolOutput::new)
    }
}
