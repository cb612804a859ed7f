//! What the host of a run offers to its tools, such as the record of changes that an undo needs.

use std::{any::Any, sync::Arc};

use serde_json::Value;

use crate::{
    agent::{tool::ToolContext, toolset_context::ToolsetContext},
    events::{AgentEvent, StepId},
};

impl ToolsetContext {
    /// The `S` that the run was [started with](crate::RunRequest::with_service), if any.
    #[doc(hidden)]
    pub fn service<S: Any + Send + Sync>(&self) -> Option<Arc<S>> {
        self.emitter.run.config.services.iter().find_map(|service| service.clone().downcast().ok())
    }

    /// Like [`ToolContext::note`], for a call that has not begun to execute.
    #[doc(hidden)]
    pub async fn note(&self, key: &str, value: Value) {
        self.emitter.emit(AgentEvent::Noted { key: key.into(), value }).await;
    }
}

impl ToolContext {
    /// The call's link to its run, as its review had it.
    #[doc(hidden)]
    pub fn run(&self) -> ToolsetContext {
        ToolsetContext { emitter: self.emitter.clone() }
    }

    /// The call's step.
    #[doc(hidden)]
    pub fn step_id(&self) -> StepId {
        self.step_id
    }
}
