//! How a step runs an agent under itself.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    agent::{definition::Agent, tool::ToolContext},
    agent_loop::{message, task::Task, turns},
    call::output::ToolError,
    events::{RunError, StepOrigin},
    history::child::ChildState,
    run::{attachments::InputSource, state::Interrupt},
};

/// Why an agent that a step has called has no answer.
#[derive(Debug)]
pub struct AgentFailure {
    /// What the step's caller is told.
    pub error: ToolError,
    /// What that means for the caller's other agents.
    pub kind: AgentFailureKind,
}

/// What an [`AgentFailure`] is due to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentFailureKind {
    /// The model gave no reply to this call, or declined it.
    NoReply,
    /// No call of this agent can work here, say because its key is wrong.
    Unusable,
    /// Anything else, such as an input or an answer that does not suit its schema.
    Other,
}

impl From<ToolError> for AgentFailure {
    fn from(error: ToolError) -> Self {
        Self { error, kind: AgentFailureKind::Other }
    }
}

impl ToolContext {
    /// The runtime's agent of this name, with the model that a call from here would give it.
    ///
    /// # Errors
    ///
    /// There is no such agent, or it cannot run here.
    #[doc(hidden)]
    pub fn agent_named(&self, name: &str) -> Result<Arc<Agent>, ToolError> {
        self.agents.agent(name, &self.emitter)
    }

    /// Runs `agent` under this step, with a fresh history and only its own tools, and returns its
    /// answer. Attachments in `input` are restricted as if a model had named them. A step can do
    /// this once. Use it for an agent that the runtime does not have, and
    /// [`call_agent`](Self::call_agent) for the others.
    ///
    /// # Errors
    ///
    /// The input does not suit the agent, the call would nest too deep, or the agent fails.
    pub async fn run_agent(&self, agent: Arc<Agent>, input: Value) -> Result<String, ToolError> {
        self.try_agent(agent, input).await.map_err(|failure| failure.error)
    }

    /// Like [`run_agent`](Self::run_agent), for a caller that treats failures differently.
    ///
    /// # Errors
    ///
    /// Those of `run_agent`.
    #[doc(hidden)]
    pub async fn try_agent(&self, agent: Arc<Agent>, input: Value) -> Result<String, AgentFailure> {
        let (run, name) = (&self.emitter.run, agent.name().to_owned());
        let max_depth = run.config.settings.limits.max_depth;
        if self.emitter.scope.depth + u32::from(!run.begins_with_code) >= max_depth {
            return Err(ToolError::new(format!(
                "`{name}` was not called: agents are already nested {max_depth} deep, which is max_depth; do the work yourself"
            ))
            .into());
        }
        let stopped = || ToolError::new(format!("the agent `{name}` was stopped"));
        let _slot = run.admit_agent().map_err(|_| stopped())?;
        let record = {
            let mut child_state = self.child_state();
            let ChildState::Untouched(record) = &mut *child_state else {
                return Err(ToolError::new("this step has run an agent already").into());
            };
            let record = std::mem::take(record);
            *child_state = ChildState::Agent;
            record
        };
        let mut message = None;
        if !record.has_begun() {
            let is_trusted = self.origin == StepOrigin::Code && !self.is_from_model;
            let source = if is_trusted { InputSource::Caller } else { InputSource::Model };
            message = Some(
                message::from_input(&self.emitter, &agent, &input, source, Vec::new())
                    .await
                    .map_err(ToolError::new)?,
            );
        }
        let task =
            Task { agents: self.agents.clone(), input, message, record, only_compacts: false };
        // Run the agent in a task that the step waits for. If it were dropped with this future, no
        // event would close its steps.
        let emitter = self.emitter.child(&name, self.step_id, self.ended.child_token());
        let _stop_when_dropped = emitter.stop.clone().drop_guard();
        let state = emitter.agent.clone();
        match self.spawn_under(turns::call(agent, emitter, task)).await? {
            Ok(answer) => Ok(answer),
            Err(Interrupt::Failed(error)) => Err(AgentFailure {
                kind: match error {
                    _ if state.lock().is_model_unusable => AgentFailureKind::Unusable,
                    RunError::Toolset(_) => AgentFailureKind::Unusable,
                    RunError::Model(_) | RunError::Refusal(_) | RunError::ContextOverflow(_) => {
                        AgentFailureKind::NoReply
                    }
                    _ => AgentFailureKind::Other,
                },
                error: ToolError::new(format!("the agent `{name}` failed: {error}")),
            }),
            Err(Interrupt::Stopped) => Err(stopped().into()),
            Err(Interrupt::Paused) => Err(self.pause().into()),
        }
    }
}
