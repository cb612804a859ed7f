//! Code that calls agents: a tool, or a function in place of an agent.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, MutexGuard, PoisonError},
};

use async_trait::async_trait;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    AgentApproval, AgentTool, Deltas, Model, ModelError, ModelRequest, Reply, Tool, ToolContext,
    ToolError,
    agent_loop::Task,
    emitter::Emitter,
    events::{AgentEvent, RunError, StepOrigin, ToolCall},
    resume::{CallRecord, StepRecord},
    run::Interrupt,
    step::{self, Step},
};

/// What runs under one step: an agent, or the calls that its code makes.
pub(crate) enum Underneath {
    /// Nothing yet. This is how far it had come in the runs before.
    Untouched(Box<CallRecord>),
    Agent,
    Calls(Calls),
}

#[derive(Default)]
pub(crate) struct Calls {
    /// By agent and input, since code that runs again need not come to them in the same order.
    recorded: HashMap<(String, String), VecDeque<StepRecord>>,
    made: usize,
    running: usize,
    has_paused: bool,
}

fn key_of(name: &str, input: &Value) -> (String, String) {
    let mut input = input.clone();
    input.sort_all_objects();
    (name.to_owned(), input.to_string())
}

impl Calls {
    fn of(record: &mut CallRecord) -> Self {
        let mut calls = Self::default();
        for step in record.take_steps() {
            calls.made += 1;
            calls
                .recorded
                .entry(key_of(&step.call().name, &step.call().args))
                .or_default()
                .push_back(step);
        }
        calls
    }

    fn begin(&mut self, name: &str, input: Value) -> StepRecord {
        self.running += 1;
        let recorded = self.recorded.get_mut(&key_of(name, &input)).and_then(VecDeque::pop_front);
        recorded.unwrap_or_else(|| {
            self.made += 1;
            StepRecord::new(&ToolCall::new(format!("code_{}", self.made), name, input))
        })
    }
}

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
        let run = &self.emitter.run;
        if !run.config.agents.contains_key(name) {
            let mut names: Vec<_> = run.config.agents.keys().map(String::as_str).collect();
            names.sort_unstable();
            return Err(ToolError(format!(
                "there is no agent named `{name}`; the agents are: {}",
                names.join(", ")
            )));
        }
        let input = match serde_json::to_value(input)? {
            Value::String(text) => json!({ "input": text }),
            other => other,
        };
        let mut input = input;
        self.emitter.secrets().mask_json(&mut input);
        let record = self.with_calls(|calls| calls.begin(name, input))?;
        let tool: Arc<dyn Tool> =
            Arc::new(AgentTool::new(name, "", Some(json!({})), AgentApproval::default()));
        let step = Step::new(record, &[tool], StepOrigin::Code);

        // A task, which this step waits for: were it dropped with this future, its own would stay open.
        let (emitter, context) =
            (self.emitter.within(self.step_id, self.over.child_token()), self.clone());
        let _stop_when_dropped = emitter.stop.clone().drop_guard();
        let ended = self.spawn_under(async move {
            let ended = step::run_all(&emitter, vec![step], None).await;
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
                self.over.cancelled().await;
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

    pub(crate) fn underneath(&self) -> MutexGuard<'_, Underneath> {
        self.underneath.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_calls<T>(&self, work: impl FnOnce(&mut Calls) -> T) -> Result<T, ToolError> {
        let mut underneath = self.underneath();
        if let Underneath::Untouched(record) = &mut *underneath {
            *underneath = Underneath::Calls(Calls::of(record));
        }
        match &mut *underneath {
            Underneath::Calls(calls) => Ok(work(calls)),
            _ => Err(ToolError::new("this step has run an agent already")),
        }
    }
}

/// The call of an agent that is code: one step, whose result is the answer.
pub(crate) async fn call(
    function: &Arc<dyn Tool>,
    emitter: &Emitter,
    mut task: Task,
) -> Result<String, Interrupt> {
    if let Some(message) = task.message.map(Arc::new) {
        emitter.emit(AgentEvent::UserMessage(message.clone())).await;
        task.record.hear(message, None);
    }
    let mut record =
        task.record.take_step(&ToolCall::new("entry", function.spec().name(), task.input));
    record.reopen_if_failed();
    let step = Step::new(record, std::slice::from_ref(function), StepOrigin::Entry);
    match step::run_all(emitter, vec![step], None).await?.pop() {
        Some(result) if result.is_error => {
            Err(Interrupt::Failed(RunError::Code(result.text().into_owned())))
        }
        Some(result) if !result.content.is_null() => Ok(result.text().into_owned()),
        _ => Ok(String::new()),
    }
}

/// What an agent that is code has in place of a model.
pub(crate) struct NoModel;

#[async_trait]
impl Model for NoModel {
    fn id(&self) -> &str {
        "code"
    }

    async fn reply(&self, _: &ModelRequest<'_>, _: &Deltas) -> Result<Reply, ModelError> {
        Err(ModelError::fatal("this agent is code, and has no model"))
    }
}
