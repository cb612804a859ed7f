//! How a step calls agents: a model through an `AgentTool`, and code through `call_agent`.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    agent::{
        agent_tool::{AgentApproval, AgentTool},
        definition::Agent,
        tool::{AgentDirectory, Tool, ToolContext},
    },
    agent_loop::{
        message,
        step::{self, Step},
        task::Task,
        turns,
    },
    call::output::ToolError,
    events::StepOrigin,
    history::child::{ChildState, CodeCalls},
    run::{attachments::InputSource, state::Interrupt},
};

impl ToolContext {
    /// Calls the agent of this name, as a step within this one, and returns its answer. `input` is
    /// text, or an object that suits the agent. The files that it names may be anywhere.
    ///
    /// Calls may run at the same time, and need no approval. If the run is resumed, the tool runs
    /// again from its start, and each call that had finished returns its answer at once.
    ///
    /// # Errors
    ///
    /// There is no such agent, the input does not suit it, or it fails.
    pub async fn call_agent(&self, name: &str, input: impl Serialize) -> Result<String, ToolError> {
        self.agents.check(name)?;
        let mut input = match serde_json::to_value(input)? {
            Value::String(text) => json!({ "input": text }),
            other => other,
        };
        self.emitter.secrets().mask_json(&mut input);
        let record = self.with_calls(|calls| calls.begin(name, input))?;
        let tool: Arc<dyn Tool> =
            Arc::new(AgentTool::new(name, "", Some(json!({})), AgentApproval::default()));
        let step = Step::new(record, &[tool], StepOrigin::Code);

        // A task, which this step waits for: were it dropped with this future, its own would stay open.
        let (emitter, context) =
            (self.emitter.within(self.step_id, self.ended.child_token()), self.clone());
        let _stop_when_dropped = emitter.stop.clone().drop_guard();
        let ended = self.spawn_under(async move {
            let ended = step::run_all(&emitter, &context.agents, vec![step], None).await;
            let must_pause = context.with_calls(|calls| {
                calls.running -= 1;
                calls.has_paused |= matches!(ended, Err(Interrupt::Paused));
                calls.has_paused && calls.running == 0
            });
            if must_pause.unwrap_or(false) {
                context.pause();
            }
            ended
        });
        match ended.await?.map(|mut results| results.pop()) {
            Ok(Some(result)) if result.is_error => Err(ToolError::new(result.text())),
            Ok(Some(result)) => Ok(result.text().into_owned()),
            // The code is not told, or it would give up the calls beside this one. It is dropped once they have ended.
            Err(Interrupt::Paused) => {
                self.ended.cancelled().await;
                Err(ToolError::new("the run is paused"))
            }
            _ => Err(ToolError(format!("the agent `{name}` was stopped"))),
        }
    }

    /// [`call_agent`](Self::call_agent), for an agent whose `output_schema` describes a `T`.
    ///
    /// # Errors
    ///
    /// Those of `call_agent`, or the answer is no `T`.
    pub async fn call_agent_as<T: DeserializeOwned>(
        &self,
        name: &str,
        input: impl Serialize,
    ) -> Result<T, ToolError> {
        let answer = self.call_agent(name, input).await?;
        serde_json::from_str(&answer).map_err(|error| {
            ToolError(format!("the answer of `{name}` is not what was expected: {error}"))
        })
    }

    fn with_calls<T>(&self, work: impl FnOnce(&mut CodeCalls) -> T) -> Result<T, ToolError> {
        let mut child_state = self.child_state();
        if let ChildState::Untouched(record) = &mut *child_state {
            *child_state = ChildState::CodeCalls(CodeCalls::of(record));
        }
        match &mut *child_state {
            ChildState::CodeCalls(calls) => Ok(work(calls)),
            _ => Err(ToolError::new("this step has run an agent already")),
        }
    }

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
        let stopped = || ToolError(format!("the agent `{name}` was stopped"));
        let _slot = run.admit_agent().map_err(|_| stopped())?;
        let record = {
            let mut child_state = self.child_state();
            let ChildState::Untouched(record) = &mut *child_state else {
                return Err(ToolError::new("this step has run an agent already"));
            };
            let record = std::mem::take(&mut **record);
            *child_state = ChildState::Agent;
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
                message::from_input(&self.emitter, &agent, &input, source, Vec::new())
                    .await
                    .map_err(ToolError)?,
            );
        }
        let task =
            Task { agents: self.agents.clone(), input, message, record, only_compacts: false };
        // A task, which the step waits for: were it dropped with this future, its steps would stay open.
        let emitter = self.emitter.child(&name, self.step_id, self.ended.child_token());
        let _stop_when_dropped = emitter.stop.clone().drop_guard();
        match self.spawn_under(turns::call(agent, emitter, task)).await? {
            Ok(answer) => Ok(answer),
            Err(Interrupt::Failed(error)) => {
                Err(ToolError(format!("the agent `{name}` failed: {error}")))
            }
            Err(Interrupt::Stopped) => Err(stopped()),
            Err(Interrupt::Paused) => Err(self.pause()),
        }
    }
}

/// The agents of a runtime, by name. The entry agent is one of them.
#[derive(Default)]
pub(crate) struct Agents {
    pub(crate) by_name: HashMap<String, Arc<Agent>>,
    /// The names of those that cannot run here, and why.
    pub(crate) unavailable: Vec<(String, String)>,
}

impl Agents {
    fn get(&self, name: &str) -> Result<&Arc<Agent>, ToolError> {
        self.by_name.get(name).ok_or_else(|| {
            if let Some((_, why)) = self.unavailable.iter().find(|(other, _)| other == name) {
                return ToolError(format!("the agent `{name}` cannot run here: {why}"));
            }
            let mut names: Vec<_> = self.by_name.keys().map(String::as_str).collect();
            names.sort_unstable();
            let names = names.join(", ");
            ToolError(format!("there is no agent named `{name}`; the agents are: {names}"))
        })
    }
}

#[async_trait]
impl AgentDirectory for Agents {
    fn check(&self, name: &str) -> Result<(), ToolError> {
        self.get(name).map(drop)
    }

    async fn call(
        &self,
        name: &str,
        input: Value,
        context: &ToolContext,
    ) -> Result<String, ToolError> {
        context.run_agent(self.get(name)?.clone(), input).await
    }
}
