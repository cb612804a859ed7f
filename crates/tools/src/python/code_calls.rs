//! What Python's code asks of its run through its `CallContext`. The other side is `_host/context.py`.

use std::{collections::HashMap, sync::Mutex};

use llm_do_runtime::{ToolContext, ToolError};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::lock::lock;

/// A request of the code.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CodeRequest {
    Agent {
        name: String,
        input: Value,
    },
    Tool {
        name: String,
        args: Value,
    },
    Approval {
        reason: String,
    },
    /// It is answered with the step's recorded `value`, or with a `ticket` if the function is to run.
    Step {
        name: String,
    },
    /// What came of that function. It is answered with the step's `value`, once that is on record.
    StepEnd {
        ticket: u64,
        #[serde(default)]
        value: Value,
        error: Option<String>,
    },
}

/// The id of a `StepEnd`, and the function's result.
type FunctionEnd = (u64, Result<Value, ToolError>);

/// Answers the requests that the code of one step makes.
pub(super) struct CodeCalls<'a, Reply> {
    context: &'a ToolContext,
    reply: Reply,
    /// The steps whose functions are running, by ticket.
    running: Mutex<HashMap<u64, oneshot::Sender<FunctionEnd>>>,
}

impl<'a, Reply: Fn(u64, Result<Value, ToolError>)> CodeCalls<'a, Reply> {
    pub(super) fn new(context: &'a ToolContext, reply: Reply) -> Self {
        Self { context, reply, running: Mutex::default() }
    }

    pub(super) async fn answer(&self, id: u64, request: CodeRequest) {
        let context = self.context;
        let answer = match request {
            CodeRequest::Agent { name, input } => {
                context.call_agent(&name, input).await.map(Value::from)
            }
            CodeRequest::Tool { name, args } => context.call_tool(&name, args).await,
            CodeRequest::Approval { reason } => {
                context.approve(&reason).await.map(|()| true.into())
            }
            CodeRequest::Step { name } => return self.step(id, &name).await,
            CodeRequest::StepEnd { ticket, value, error } => {
                let result = error.map_or(Ok(value), |error| Err(ToolError::new(error)));
                let step = lock(&self.running).remove(&ticket);
                if step.is_some_and(|step| step.send((id, result)).is_ok()) {
                    return;
                }
                Err(ToolError::unknown_outcome("the step was stopped while its function ran"))
            }
        };
        (self.reply)(id, answer);
    }

    async fn step(&self, id: u64, name: &str) {
        let mut open_request = Some(id);
        let run_function = async {
            let (end, ended) = oneshot::channel();
            lock(&self.running).insert(id, end);
            open_request = None;
            (self.reply)(id, Ok(json!({ "ticket": id })));
            let (end_id, result) = ended.await?;
            open_request = Some(end_id);
            result
        };
        let result = self.context.step::<Value, _>(name, || run_function).await;
        if let Some(id) = open_request {
            (self.reply)(id, result.map(|value| json!({ "value": value })));
        }
    }
}
