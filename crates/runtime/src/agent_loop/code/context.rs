//! The calls of code that runs freely: a Rust tool, or Python through its host.

use std::{sync::Arc, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    call::{Claimed, CodeCall, Ended},
    once::Once,
};
use crate::{
    agent::{agent_tool::AgentTool, tool::ToolContext},
    call::output::ToolError,
    events::ToolResult,
};

/// How long resumed code may take to come to its next recorded call. After that it is taken to have
/// left the path that it took before.
const REPLAY_WAIT: Duration = Duration::from_secs(1);
/// The same, where a new call that may repeat an effect would otherwise have to ask a person.
const DOUBT_WAIT: Duration = Duration::from_secs(5);
/// How long code that has several calls may take to make its next one, before a call that waits for
/// a person pauses it.
const PAUSE_WAIT: Duration = Duration::from_millis(50);

tokio::task_local! {
    /// Set while the function of a `step` runs.
    static IN_STEP: ();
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
        self.agent_named(name)?;
        let input = match serde_json::to_value(input)? {
            Value::String(text) => json!({ "input": text }),
            Value::Null => json!({}),
            other => other,
        };
        let call = CodeCall::new(Arc::new(AgentTool::for_text(name)), input);
        Ok(self.call(call).await?.text().into_owned())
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

    /// Calls one of the project's tools under the usual rules, as a step within this one, and returns
    /// its result. On a resume, a call that had finished returns its recorded result.
    ///
    /// # Errors
    ///
    /// There is no such tool, the call [is refused](ToolError::is_refusal) or fails, or
    /// [nobody knows](ToolError::has_unknown_outcome) whether it took effect.
    pub async fn call_tool(&self, name: &str, args: impl Serialize) -> Result<Value, ToolError> {
        let args = Some(serde_json::to_value(args)?).filter(|args| !args.is_null());
        let call = CodeCall::by_name(name, args.unwrap_or_else(|| json!({})));
        Ok(self.call(call).await?.content.clone())
    }

    /// Asks a person whether the code may go on. The run can wait for the answer with no process
    /// alive, and a resume does not ask again.
    ///
    /// # Errors
    ///
    /// A [refusal](ToolError::is_refusal), if the answer is no.
    pub async fn approve(&self, reason: &str) -> Result<(), ToolError> {
        self.call(CodeCall::approval(reason)).await.map(drop)
    }

    /// Runs `function` as a step within this one. When the code runs again, it gets the recorded
    /// result instead. Steps of one name are told apart by their order. The function cannot make calls
    /// through this context.
    ///
    /// # Errors
    ///
    /// The function's error, now or as it was recorded. If an earlier run ended while the function ran,
    /// the error has an [unknown outcome](ToolError::has_unknown_outcome).
    pub async fn step<T, Work>(
        &self,
        name: &str,
        function: impl FnOnce() -> Work,
    ) -> Result<T, ToolError>
    where
        T: Serialize + DeserializeOwned,
        Work: Future<Output = Result<T, ToolError>>,
    {
        let (tool, go) = Once::new();
        let call = self.call(CodeCall::new(Arc::new(tool), json!({ "name": name })));
        let work = async {
            if let Ok(reply) = go.await {
                let result = IN_STEP.scope((), async { function().await }).await;
                let _ = reply.send(result.and_then(|value| Ok(serde_json::to_value(value)?)));
            }
            std::future::pending().await
        };
        let result = tokio::select! {
            biased;
            result = call => result?,
            never = work => never,
        };
        T::deserialize(&result.content).map_err(|error| {
            ToolError::new(format!("the result of the step `{name}` has another type: {error}"))
        })
    }

    async fn call(&self, call: CodeCall) -> Result<Arc<ToolResult>, ToolError> {
        if IN_STEP.try_with(|()| ()).is_ok() {
            return Err(ToolError::new(
                "a step's function cannot call an agent or a tool; make that call before or after the step",
            ));
        }
        let call = self.claim(call)?;
        let result = match (call.record.result.clone(), call.record.taken) {
            (Some(result), Some(taken)) => {
                self.wait_for_turn(taken.turn).await;
                result
            }
            (recorded, _) => {
                let result = match recorded {
                    Some(result) => result,
                    None => self.execute(call).await?,
                };
                self.note_taken(&result).await;
                result
            }
        };
        if result.is_error { Err(ToolError::of_result(&result)) } else { Ok(result) }
    }

    /// Hands recorded results over in the order that they came in before, so that the code takes the
    /// same path.
    async fn wait_for_turn(&self, turn: usize) {
        let code = self.code();
        let is_next = || code.calls().recorded.due_turns.range(..turn).next().is_none();
        self.wait_for_replay(REPLAY_WAIT, is_next).await;
        let due_turns = &mut code.calls().recorded.due_turns;
        *due_turns = due_turns.split_off(&(turn + 1));
        code.changed.notify_waiters();
    }

    /// Waits until `is_done`, or until the code has stopped coming to its recorded calls.
    async fn wait_for_replay(&self, patience: Duration, is_done: impl Fn() -> bool) {
        loop {
            let changed = self.code().changed.notified();
            if is_done() || tokio::time::timeout(patience, changed).await.is_err() {
                return;
            }
        }
    }

    async fn execute(&self, call: Claimed) -> Result<Arc<ToolResult>, ToolError> {
        let name = call.record.call().name.clone();
        if let Some(doubt) = self.doubt_about(&call.record).filter(|_| !call.record.was_executing) {
            self.wait_for_replay(DOUBT_WAIT, || !doubt.covers(&name)).await;
        }
        let stop = self.ended.child_token();
        let _stop_when_dropped = stop.clone().drop_guard();
        {
            let mut calls = self.code().calls();
            calls.begun += 1;
            calls.running += 1;
        }
        let (making, context) = (self.make(call, stop, None), self.clone());
        let ended = self.spawn_under(async move {
            let mut ended = making.await;
            if let Ended::Result(_, place) = &mut ended {
                // Such code does not say when it has looked at the error.
                *place = None;
            }
            context.pause_if_only_waiting(matches!(ended, Ended::Paused));
            ended
        });
        match ended.await? {
            Ended::Result(result, _) => Ok(result),
            Ended::Unmade(error) => Err(error),
            // Do not return the pause as an error, or the calling code would abandon its other
            // calls. The code is dropped once those have ended.
            Ended::Paused => {
                self.ended.cancelled().await;
                Err(ToolError::new("the run is paused"))
            }
            Ended::Stopped => Err(ToolError::new(format!("the call of `{name}` was stopped"))),
        }
    }

    /// Notes the end of a call, and pauses the step if all that is left of its calls waits.
    fn pause_if_only_waiting(&self, is_paused: bool) {
        let mut calls = self.code().calls();
        calls.running -= 1;
        calls.has_paused |= is_paused;
        if !calls.has_paused || calls.running > 0 {
            return;
        }
        let (context, begun) = (self.clone(), calls.begun);
        self.children.spawn(async move {
            context.ended.run_until_cancelled(tokio::time::sleep(PAUSE_WAIT)).await;
            // Code that has ended meanwhile has left a call waiting, and so is unfinished too.
            if context.code().calls().begun == begun {
                context.pause();
            }
        });
    }
}
