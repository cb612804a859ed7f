//! What a dry run calls in place of a tool that it must not execute.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use serde_json::Value;

use crate::{
    agent::tool::{Tool, ToolContext},
    call::{
        output::{ToolError, ToolOutput},
        spec::ToolSpec,
    },
    events::{APPROVE_TOOL, AgentEvent, Reason, STEP_TOOL},
    reuse::state::EarlierCodeCall,
};

/// Makes the calls that a tool's code has made, and gives the result that it gave.
pub(super) struct Rehearsal {
    pub(super) spec: Arc<ToolSpec>,
    pub(super) code_calls: Vec<EarlierCodeCall>,
    pub(super) output: ToolOutput,
}

#[async_trait]
impl Tool for Rehearsal {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    async fn call(&self, _: Value, context: ToolContext) -> Result<ToolOutput, ToolError> {
        // A call that would ask a model pauses this step. One that fails has failed before.
        let changed = join_all(self.code_calls.iter().map(|call| changed_tool(call, &context)));
        let Some(tool) = changed.await.into_iter().flatten().next() else {
            return Ok(self.output.clone());
        };
        // Only the code itself can tell what follows from another result.
        let reason = Reason::Result(tool.into());
        context
            .emitter
            .emit(AgentEvent::NotReused { step_id: Some(context.step_id), reason })
            .await;
        Err(context.pause())
    }
}

/// Makes the call as the code did. Returns the name of its tool if that now gives another result.
async fn changed_tool<'a>(earlier: &'a EarlierCodeCall, context: &ToolContext) -> Option<&'a str> {
    let (name, args) = (earlier.call.name.as_str(), &earlier.call.args);
    let text = |key: &str| args[key].as_str();
    if earlier.is_agent {
        let _ = context.call_agent(name, args).await;
    } else if let (STEP_TOOL, Some(step)) = (name, text("name")) {
        // A step has side effects, so a dry run never runs its function.
        let _ = context.step(step, || async { Ok(Value::Null) }).await;
    } else if let (APPROVE_TOOL, Some(reason)) = (name, text("reason")) {
        let _ = context.approve(reason).await;
    } else {
        let now = context.call_tool(name, args).await.ok();
        let before = earlier.result.as_ref().filter(|result| !result.is_error);
        return (now.as_ref() != before.map(|result| &result.content)).then_some(name);
    }
    None
}
