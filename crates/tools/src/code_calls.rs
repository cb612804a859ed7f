//! What code in another process asks of its run. For Python, the other side is `_calls/context.py`.

use std::{collections::HashMap, sync::Mutex};

use llm_do_runtime::{ToolContext, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::lock::lock;

/// What a function asks of its run.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "fields are described with their variant")]
pub enum CodeRequest {
    /// Calls an agent. The result is its answer, as text.
    Agent { name: String, input: Value },
    /// Calls a tool under the usual rules. The result is the tool's.
    Tool { name: String, args: Value },
    /// Asks a person. The result is true, and a no is an error.
    Approval { reason: String },
    /// Begins work that is done once in a task. The result has its recorded `value`, or a `ticket` if
    /// the work is to be done now.
    Step { name: String },
    /// Says what came of that work. The result has its `value`, once that is on record.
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
pub struct CodeCalls<'a, Reply> {
    context: &'a ToolContext,
    reply: Reply,
    /// The steps whose functions are running, by ticket.
    running: Mutex<HashMap<u64, oneshot::Sender<FunctionEnd>>>,
}

impl<'a, Reply: Fn(u64, Result<Value, ToolError>)> CodeCalls<'a, Reply> {
    /// `reply` gets the id of a request, and its answer.
    pub fn new(context: &'a ToolContext, reply: Reply) -> Self {
        Self { context, reply, running: Mutex::default() }
    }

    /// Carries out the request `id`. Dropping the future gives it up.
    pub async fn answer(&self, id: u64, request: CodeRequest) {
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
