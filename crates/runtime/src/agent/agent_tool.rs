//! Lets one agent call another as a tool.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    agent::{
        input::{self, PromptPart, Prompter},
        tool::{Tool, ToolContext},
        toolset_context::ToolsetContext,
    },
    call::{
        output::{ToolError, ToolOutput},
        review::Review,
        spec::ToolSpec,
    },
    exact_json,
};

/// When a model's call of an agent needs approval. A script's call counts as a model's. Calls from
/// `before` steps and other code never do.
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
        self.review_attaching(agent, input, &input::attachment_paths(input))
    }

    fn review_attaching(self, agent: &str, input: &Value, attached: &[&str]) -> Review {
        let review = Review::new(self.calls || (self.attachments && !attached.is_empty()))
            .only_from_a_model();
        match attached {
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
    prompter: Option<Arc<dyn Prompter>>,
    /// Code gets the text of the answer, even if that is JSON of the agent's output schema.
    gives_text: bool,
}

impl AgentTool {
    /// Hooks that were written for Claude Code know every call of an agent by this name.
    #[doc(hidden)]
    pub const ALIAS: &str = "Task";

    /// The tool for the agent `name`. Without an `input_schema` it takes the default input.
    pub fn new(
        name: &str,
        description: &str,
        input_schema: Option<Value>,
        approval: AgentApproval,
    ) -> Self {
        let parameters = input_schema.unwrap_or_else(input::default_schema);
        let spec =
            ToolSpec::new(name, description, parameters).with_alias(Self::ALIAS.into()).read_only();
        let spec = Arc::new(spec.returning(json!({ "type": "string" })));
        Self { spec, approval, prompter: None, gives_text: false }
    }

    /// The tool of [`ToolContext::call_agent`].
    pub(crate) fn for_text(name: &str) -> Self {
        Self { gives_text: true, ..Self::new(name, "", Some(json!({})), AgentApproval::default()) }
    }

    /// Names the agent's output schema, so that a script knows the type of its answer.
    #[doc(hidden)]
    #[must_use]
    pub fn answering(self, schema: Value) -> Self {
        Self { spec: Arc::new(Arc::unwrap_or_clone(self.spec).returning(schema)), ..self }
    }

    /// Names the agent's prompter, so that the files which that attaches need approval as those of
    /// the input do.
    #[must_use]
    pub fn with_prompter(self, prompter: Option<Arc<dyn Prompter>>) -> Self {
        Self { prompter, ..self }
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

    async fn review_in(&self, args: &Value, run: &ToolsetContext) -> Result<Review, ToolError> {
        let Some(prompter) = self.prompter.as_ref().filter(|_| self.approval.attachments) else {
            return self.review(args).await;
        };
        let name = self.spec.name();
        let parts =
            prompter.prompt(args, run).await.map_err(|error| input::unsuited(name, &error))?;
        let attached = parts.iter().filter_map(|part| match part {
            PromptPart::File(path) => Some(path.as_str()),
            PromptPart::Text(_) => None,
        });
        Ok(self.approval.review_attaching(name, args, &attached.collect::<Vec<_>>()))
    }

    async fn call(&self, args: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let agent = context.agents.agent(self.spec.name(), &context.emitter)?;
        let gives_json = agent.answers_in_json() && !self.gives_text && !context.is_for_a_model();
        let answer = context.agents.run(agent, args, &context).await?;
        if gives_json {
            return Ok(ToolOutput::new(exact_json::from_str::<Value>(&answer)?));
        }
        Ok(ToolOutput::new(answer))
    }
}
