//! Tools that a provider runs itself, in the middle of a reply.

use std::sync::Arc;

use serde_json::Value;
use tokio::time::Instant;

use crate::{
    agent::deltas::Deltas,
    events::{AgentEvent, StepFailure, StepId, StepOrigin, ToolCall, ToolKind, ToolResult},
    run::{emitter::Emitter, stamps::millis, step_error::StepError},
};

/// A call that the provider executes, shown as a step. If it is dropped before it finishes, the
/// step fails.
pub struct ServerStep {
    emitter: Emitter,
    step_id: StepId,
    call: ToolCall,
    kind: ToolKind,
    started: Instant,
    result: Option<(Value, bool)>,
}

impl Deltas {
    /// Reports that the provider has begun a call of its own.
    pub fn server_step(&self, call: ToolCall, kind: ToolKind) -> ServerStep {
        let step_id = self.emitter.open_step(
            &mut self.emitter.run.queue.tail(),
            &call,
            kind,
            StepOrigin::Provider,
            None,
        );
        ServerStep {
            emitter: self.emitter.clone(),
            step_id,
            call,
            kind,
            started: Instant::now(),
            result: None,
        }
    }
}

impl ServerStep {
    /// Reports the call's result, and ends the step.
    pub fn finish(mut self, content: Value, is_error: bool) {
        self.result = Some((content, is_error));
    }
}

impl Drop for ServerStep {
    fn drop(&mut self) {
        let (mut content, failure) = match self.result.take() {
            Some((content, is_error)) => (content, is_error.then_some(StepFailure::Failed)),
            None if self.emitter.is_stopped() => {
                let StepError { failure, message } =
                    StepError::stopped(&self.emitter.run, self.step_id);
                (message.into(), Some(failure))
            }
            None => {
                ("the reply ended without this call's result".into(), Some(StepFailure::Failed))
            }
        };
        self.emitter.secrets().mask_json(&mut content);
        let result = Arc::new(ToolResult::new(&self.call, content, failure.is_some()));
        let (step_id, kind, duration_ms) =
            (self.step_id, self.kind, millis(self.started.elapsed()));
        let finished = AgentEvent::StepFinished { step_id, kind, result, failure, duration_ms };
        self.emitter.run.queue.tail().push(self.emitter.scoped(finished));
    }
}
