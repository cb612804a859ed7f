//! An agent as the tool of another.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    Agent, InputSource, Review, Tool, ToolContext, ToolError, ToolOutput, ToolSpec,
    agent_loop::{self, Task},
    code::Underneath,
    events::StepOrigin,
    input,
    run::Interrupt,
};

/// When a model's call of an agent needs approval. Calls from `before` steps and code never do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AgentApproval {
    /// Always.
    pub calls: bool,
    /// When its input has attachments.
    pub attachments: bool,
}

impl AgentApproval {
    /// Approval for every call, for those with attachments, for both or for neither.
    pub fn new(calls: bool, attachments: bool) -> Self {
        Self { calls, attachments }
    }

    /// The review of a call of `agent` with this input.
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

/// Calls the runtime's agent of the same name. It goes by name so that agents can call each other,
/// and themselves.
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
        Self { spec: Arc::new(ToolSpec::new(name, description, parameters).read_only()), approval }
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
        let name = self.spec.name();
        let agent = context.emitter.run.config.agents.get(name).cloned();
        let agent =
            agent.ok_or_else(|| ToolError(format!("this runtime has no agent named `{name}`")))?;
        context.run_agent(agent, args).await.map(ToolOutput::new)
    }
}

impl ToolContext {
    /// Runs `agent` under this step, with a fresh history and only its own tools, and returns its
    /// answer. The attachments in `input` are taken to be named by a model. A step can do this once;
    /// it is for agents that the runtime does not have. For those that it has, see [`call_agent`](Self::call_agent).
    ///
    /// # Errors
    ///
    /// The input does not suit the agent, the call would nest too deep, or the agent fails.
    pub async fn run_agent(&self, agent: Arc<Agent>, input: Value) -> Result<String, ToolError> {
        let (run, name) = (&self.emitter.run, agent.name().to_owned());
        let max_depth = run.config.settings.limits.max_depth;
        if self.emitter.scope.depth + u32::from(!run.begins_with_code) >= max_depth {
            return Err(ToolError(format!(
                "`{name}` was not called: agents are already nested {max_depth} deep, which is max_depth; do the work yourself"
            )));
        }
        let record = {
            let mut underneath = self.underneath();
            let Underneath::Untouched(record) = &mut *underneath else {
                return Err(ToolError::new("this step has run an agent already"));
            };
            let record = std::mem::take(&mut **record);
            *underneath = Underneath::Agent;
            record
        };
        let mut message = None;
        if !record.has_begun() {
            let source = if self.origin == StepOrigin::Code {
                InputSource::Caller
            } else {
                InputSource::Model
            };
            message = Some(
                input::to_message(&self.emitter, &agent, &input, source, Vec::new())
                    .await
                    .map_err(ToolError)?,
            );
        }
        let task = Task { input, message, record, only_compacts: false };
        // A task, which the step waits for: were it dropped with this future, its steps would stay open.
        let emitter = self.emitter.child(&name, self.step_id, self.over.child_token());
        let _stop_when_dropped = emitter.stop.clone().drop_guard();
        let stopped = || ToolError(format!("the agent `{name}` was stopped"));
        match self.spawn_under(agent_loop::call(agent, emitter, task)).await? {
            Ok(answer) => Ok(answer),
            Err(Interrupt::Failed(error)) => {
                Err(ToolError(format!("the agent `{name}` failed: {error}")))
            }
            Err(Interrupt::Stopped) => Err(stopped()),
            Err(Interrupt::Paused) => Err(self.pause()),
        }
    }
}
