//! How a step calls agents: a model through an `AgentTool`, and code through `call_agent`.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    agent::{
        agent_tool::{AgentApproval, AgentTool},
        definition::Agent,
        tool::{AgentDirectory, Tool, ToolContext},
        toolset::ToolSource,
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

        // Run the call in a task that this step waits for. If it were dropped with this future, no
        // event would close its step.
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
            // Do not return the pause as an error, or the calling code would abandon its other
            // calls. The code is dropped once those have ended.
            Err(Interrupt::Paused) => {
                self.ended.cancelled().await;
                Err(ToolError::new("the run is paused"))
            }
            _ => Err(ToolError::new(format!("the agent `{name}` was stopped"))),
        }
    }

    /// Like [`call_agent`](Self::call_agent), for an agent whose `output_schema` describes a `T`.
    ///
    /// # Errors
    ///
    /// The errors of `call_agent`, or the answer cannot be parsed as a `T`.
    pub async fn call_agent_as<T: DeserializeOwned>(
        &self,
        name: &str,
        input: impl Serialize,
    ) -> Result<T, ToolError> {
        let answer = self.call_agent(name, input).await?;
        serde_json::from_str(&answer).map_err(|error| {
            ToolError::new(format!("the answer of `{name}` is not what was expected: {error}"))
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
    /// answer. Attachments in `input` are restricted as if a model had named them. A step can do
    /// this once. Use it for an agent that the runtime does not have, and
    /// [`call_agent`](Self::call_agent) for the others.
    ///
    /// # Errors
    ///
    /// The input does not suit the agent, the call would nest too deep, or the agent fails.
    pub async fn run_agent(&self, agent: Arc<Agent>, input: Value) -> Result<String, ToolError> {
        let (run, name) = (&self.emitter.run, agent.name().to_owned());
        let max_depth = run.config.settings.limits.max_depth;
        if self.emitter.scope.depth + u32::from(!run.begins_with_code) >= max_depth {
            return Err(ToolError::new(format!(
                "`{name}` was not called: agents are already nested {max_depth} deep, which is max_depth; do the work yourself"
            )));
        }
        let stopped = || ToolError::new(format!("the agent `{name}` was stopped"));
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
                    .map_err(ToolError::new)?,
            );
        }
        let task = Task {
            agents: self.agents.clone(),
            input,
            message,
            record: record.into(),
            only_compacts: false,
        };
        // Run the agent in a task that the step waits for. If it were dropped with this future, no
        // event would close its steps.
        let emitter = self.emitter.child(&name, self.step_id, self.ended.child_token());
        let _stop_when_dropped = emitter.stop.clone().drop_guard();
        match self.spawn_under(turns::call(agent, emitter, task)).await? {
            Ok(answer) => Ok(answer),
            Err(Interrupt::Failed(error)) => {
                Err(ToolError::new(format!("the agent `{name}` failed: {error}")))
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
    /// The agents that cannot run here, each with the reason.
    pub(crate) unavailable: Vec<(String, String)>,
}

impl Agents {
    /// The variables of all agents that are reachable from `entry`. A variable that is required
    /// maps to the name of an agent that has no default for it.
    pub(crate) fn variables_from<'a>(
        &'a self,
        entry: &'a Agent,
    ) -> BTreeMap<&'a str, Option<&'a str>> {
        let mut variables = BTreeMap::new();
        if self.by_name.values().all(|agent| agent.variables.is_empty()) {
            return variables;
        }
        let (mut unseen, mut pending): (HashMap<_, _>, _) = (
            self.by_name.iter().map(|(name, agent)| (name.as_str(), &**agent)).collect(),
            vec![entry],
        );
        while let Some(agent) = pending.pop() {
            for (name, default) in &agent.variables {
                let needed_by: &mut Option<_> = variables.entry(name.as_str()).or_default();
                *needed_by = needed_by.or(default.is_none().then(|| agent.name()));
            }
            if agent.code.is_some() {
                // Code can call any agent, so all of them are reachable.
                pending.extend(unseen.drain().map(|(_, agent)| agent));
            }
            for source in agent.tools.iter().chain(agent.before.iter().map(|step| &step.source)) {
                if let ToolSource::Tool(tool) = source {
                    pending.extend(unseen.remove(tool.spec().name()));
                }
            }
        }
        variables
    }

    fn get(&self, name: &str) -> Result<&Arc<Agent>, ToolError> {
        self.by_name.get(name).ok_or_else(|| {
            if let Some((_, why)) = self.unavailable.iter().find(|(other, _)| other == name) {
                return ToolError::new(format!("the agent `{name}` cannot run here: {why}"));
            }
            let mut names: Vec<_> = self.by_name.keys().map(String::as_str).collect();
            names.sort_unstable();
            let names = names.join(", ");
            ToolError::new(format!("there is no agent named `{name}`; the agents are: {names}"))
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
        let (mut agent, emitter) = (self.get(name)?.clone(), &context.emitter);
        if agent.inherits_model {
            let callers =
                emitter.ancestors.iter().map(|(name, _)| name).chain([&emitter.scope.agent]);
            let mut callers = callers.rev().filter_map(|name| self.by_name.get(name));
            if let Some(caller) =
                callers.find(|caller| !caller.inherits_model && caller.code.is_none())
            {
                let agent = Arc::make_mut(&mut agent);
                (agent.model, agent.fallbacks) = (caller.model.clone(), caller.fallbacks.clone());
            }
        }
        context.run_agent(agent, input).await
    }
}
