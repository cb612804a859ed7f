//! The hooks of a step: those before its tool has reviewed the call, those after that, and those on
//! its result.

use std::sync::Arc;

use super::definition::Step;
use crate::{
    agent::tool::Tool,
    agent_loop::{hooks::Verdict, permission::Permission, unchecked},
    call::hook::{HookEvent, ReviewedCall},
    events::{AgentEvent, HookDecision, HookPoint, StepFailure, StepId, StepOrigin, ToolResult},
    run::{emitter::Emitter, step_error::StepError},
};

/// When in a step hooks run.
#[derive(Clone, Copy)]
pub(super) enum Moment<'a> {
    BeforeReview,
    AfterReview(&'a ReviewedCall),
    AfterCall(&'a ToolResult),
}

impl Step {
    /// Runs the hooks that come after the call, and returns the result as they leave it.
    pub(super) async fn check_result(
        &mut self,
        emitter: &Emitter,
        step_id: StepId,
        tool: &dyn Tool,
        result: ToolResult,
    ) -> Result<ToolResult, StepError> {
        let after = self.run_hooks(emitter, step_id, tool, Moment::AfterCall(&result)).await?;
        if after.blocks() {
            self.verdict.context.push(after.reason);
        }
        self.verdict.context.extend(after.context);
        let mut result = after.result.unwrap_or(result);
        // Code would take the notice for the result.
        result.is_error |= after.is_withheld && self.origin == StepOrigin::Code;
        Ok(result)
    }

    /// Runs the hooks that need the call's review. They can block it or have it asked about.
    pub(super) async fn check_reviewed(
        &mut self,
        emitter: &Emitter,
        step_id: StepId,
        tool: &dyn Tool,
        permission: &Permission,
        read_only: bool,
    ) -> Result<(), StepError> {
        let reviewed =
            &permission.for_hooks(&emitter.run, self.call(), self.verdict.decision, read_only);
        let verdict = self.run_hooks(emitter, step_id, tool, Moment::AfterReview(reviewed)).await?;
        if verdict.blocks() {
            return Err(blocked(&verdict));
        }
        if verdict.decision == Some(HookDecision::Ask) {
            self.verdict.decision = verdict.decision;
            self.verdict.reason = verdict.reason;
        }
        self.verdict.context.extend(verdict.context);
        Ok(())
    }

    pub(super) async fn run_hooks(
        &mut self,
        emitter: &Emitter,
        step_id: StepId,
        tool: &dyn Tool,
        moment: Moment<'_>,
    ) -> Result<Verdict, StepError> {
        if emitter.run.config.hooks.is_empty() {
            return Ok(Verdict::default());
        }
        let mut record = std::mem::take(&mut self.record.hooks);
        let (point, reviewed, result) = match moment {
            Moment::BeforeReview => (HookPoint::PreToolUse, None, None),
            Moment::AfterReview(reviewed) => (HookPoint::PreToolUse, Some(reviewed), None),
            Moment::AfterCall(result) => (HookPoint::PostToolUse, None, Some(result)),
        };
        let event = HookEvent {
            call: Some((tool.spec(), self.call())),
            result,
            reviewed,
            ..emitter.hook_event(point)
        };
        if let Some(result) = result.filter(|_| emitter.has_hooks_for(&event)) {
            // A run that is stopped during a slow hook must not lose the result.
            let result = Arc::new(unchecked::seal(self.record.call(), result));
            Box::pin(emitter.emit(AgentEvent::ToolReturned { step_id, result })).await;
        }
        let verdict = Box::pin(emitter.run_hooks(event, Some(step_id), &mut record)).await;
        self.record.hooks = record;
        verdict.map_err(|_| StepError::stopped(&emitter.run, step_id))
    }
}

pub(super) fn blocked(verdict: &Verdict) -> StepError {
    let message = format!("a hook has blocked this call: {}", verdict.reason);
    StepError { failure: StepFailure::Denied, message }
}
