//! Runs a function of the code as a step, so that it runs once however often the code does.

use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::{
    agent::tool::{Tool, ToolContext},
    call::{
        output::{ToolError, ToolOutput},
        spec::ToolSpec,
    },
    events::STEP_TOOL,
};

pub(super) type Reply = oneshot::Sender<Result<Value, ToolError>>;

/// The tool of such a step. The function stays with the code, since it may borrow from it, so this
/// tells the code to run it and waits for the result.
pub(super) struct Once {
    spec: Arc<ToolSpec>,
    go: Mutex<Option<oneshot::Sender<Reply>>>,
}

impl Once {
    /// The receiver gets nothing if the function must not run.
    pub(super) fn new() -> (Self, oneshot::Receiver<Reply>) {
        let (go, receiver) = oneshot::channel();
        let spec = Arc::new(ToolSpec::new(STEP_TOOL, "", json!({})));
        (Self { spec, go: Mutex::new(Some(go)) }, receiver)
    }
}

#[async_trait]
impl Tool for Once {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn call(&self, _: Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        let (reply, result) = oneshot::channel();
        let go = self.go.lock().unwrap_or_else(PoisonError::into_inner).take();
        if go.is_none_or(|go| go.send(reply).is_err()) {
            return Err(ToolError::new("the step's function was not run"));
        }
        let given_up = |_| ToolError::unknown_outcome("the step's function was given up");
        result.await.map_err(given_up)?.map(ToolOutput::new)
    }
}
