//! The steps of a rerun that end without executing their tools.

use std::sync::Arc;

use super::{definition::Step, rehearsal::Rehearsal};
use crate::{
    agent_loop::unchecked,
    call::{output::ToolOutput, review::Review, spec::ToolSpec},
    events::{AgentEvent, EffectOutcome, Reason, ResultSource, StepId, StepOrigin, ToolResult},
    reuse::calls::{CallPlan, Reach},
    run::emitter::Emitter,
};

impl Step {
    pub(super) fn reach(&self, emitter: &Emitter, spec: &ToolSpec, review: &Review) -> Reach {
        let mut callers = emitter.run.options.caller_tools.iter();
        if emitter.scope.depth == 0 && callers.any(|tool| tool.name == spec.name()) {
            Reach::Outside
        } else if spec.read_only || review.read_only {
            Reach::Nowhere
        } else if self.origin == StepOrigin::Entry {
            Reach::EntryCode
        } else if review.stays_in_folder {
            Reach::Folder
        } else {
            Reach::Outside
        }
    }

    /// What the rerun, if this is one, does with the call.
    pub(super) fn plan(
        &self,
        emitter: &Emitter,
        step_id: StepId,
        spec: &ToolSpec,
        reach: Reach,
    ) -> CallPlan {
        let config = &emitter.run.config;
        match &config.reuse {
            Some(reuse) if !self.record.was_executing => {
                let made = reuse.made(&emitter.scope.agent, step_id, self.record.call());
                reuse.plan_call(&made, spec, reach, config.repeats_effects)
            }
            _ => CallPlan::Execute,
        }
    }

    pub(super) async fn report_reuse(
        &self,
        emitter: &Emitter,
        step_id: StepId,
        source: ResultSource,
    ) {
        let tool = self.call().name.clone();
        let reuse = emitter.run.config.reuse.as_ref();
        if source == ResultSource::Recorded
            && reuse.is_some_and(|reuse| reuse.record.changed_tools.contains(&tool))
        {
            let message = format!(
                "`{tool}` has changed, but a call that was made before keeps its old result, since it may have had a side effect; if it has none, mark it as read-only"
            );
            emitter.emit(AgentEvent::Warning(message)).await;
        }
        emitter.emit(AgentEvent::CallReused { step_id, tool, source }).await;
    }

    /// The recorded result as the tool's output.
    pub(super) fn output_of(&mut self, outcome: &EffectOutcome) -> Option<ToolOutput> {
        let result = match outcome {
            EffectOutcome::Returned(sealed) => unchecked::open(sealed),
            EffectOutcome::Finished(result) => {
                // What the hooks had to say before the call is in this result already.
                self.verdict.context.clear();
                ToolResult::clone(result)
            }
            EffectOutcome::CalledAgents | EffectOutcome::Denied => return None,
        };
        let is_outcome_unknown = result.has_unknown_outcome();
        let ToolResult {
            content, prose, attachments, is_error, is_lasting, found_tools, kept, ..
        } = result;
        Some(ToolOutput {
            content,
            prose,
            attachments,
            is_error,
            is_lasting,
            is_outcome_unknown,
            found_tools,
            whole_text: None,
            kept,
        })
    }

    /// For a dry run: reports a call that it must not execute. If the earlier task made the same
    /// call, this returns a tool that acts as that did, so that the run can look further.
    pub(super) async fn rehearsal(
        &mut self,
        emitter: &Emitter,
        step_id: StepId,
        spec: &Arc<ToolSpec>,
        reason: Option<Reason>,
    ) -> Option<Rehearsal> {
        let reason = reason.unwrap_or_else(|| Reason::Executes(spec.name().into()));
        emitter.emit(AgentEvent::NotReused { step_id: Some(step_id), reason }).await;
        let stand_in = emitter.run.config.reuse.as_ref()?.stand_in(step_id)?;
        let output = self.output_of(&stand_in.outcome)?;
        Some(Rehearsal { spec: spec.clone(), code_calls: stand_in.code_calls, output })
    }
}
