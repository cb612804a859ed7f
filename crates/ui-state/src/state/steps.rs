//! Follows each step from its start to its end, with its place among the calls of a script.

use std::collections::VecDeque;

use llm_do_ui_adapter::{AgentUpdate, StepFailure, StepId, StepStatus, UiAgentEvent, subject_of};
use serde_json::Value;

use super::{Calls, LastStep, NAME_COLUMNS, PREVIEW_COLUMNS, RunUiState, RunningStep};
use crate::{
    code::{heading, log_lines},
    preview::one_line,
    timeline::Ending,
};

impl RunUiState {
    pub(super) fn apply_step(&mut self, update: &AgentUpdate, timestamp: u64) -> Option<()> {
        match &update.event {
            UiAgentEvent::StepStart {
                step_id,
                step_number,
                within_step_id,
                phase,
                label,
                is_entry,
                ..
            } => {
                let parent = within_step_id.or(update.scope.parent_step_id);
                let above = parent.and_then(|parent| self.running.get(&parent));
                let step = RunningStep {
                    step_id: *step_id,
                    tool: None,
                    step_number: *step_number,
                    started_at_ms: timestamp,
                    args_preview: String::new(),
                    agent: self.agent_name(&update.scope),
                    parent,
                    awaiting_approval: false,
                    output: VecDeque::new(),
                    progress: None,
                    phase: heading(phase.as_deref()).filter(|_| within_step_id.is_some()),
                    label: heading(label.as_deref()),
                    is_entry: *is_entry,
                    level: above.map_or(0, |above| above.level + u32::from(!above.is_entry)),
                    calls: Calls::default(),
                    is_folded: false,
                    code_step: *within_step_id,
                    has_log: *is_entry,
                    source: None,
                    replies: 0,
                    reused_replies: 0,
                };
                if let Some((phase, code)) = step.phase.as_ref().zip(self.code_of(&step)) {
                    code.calls.join_phase(phase, *step_id);
                }
                self.running.insert(*step_id, step);
                self.tree.insert((parent, *step_id));
            }
            UiAgentEvent::ToolCall { step_id, tool, args, .. } => {
                self.begin_call(*step_id, one_line(tool, NAME_COLUMNS), args)?;
            }
            UiAgentEvent::ToolProgress { step_id, message, progress, total, .. } => {
                let step = self.running.get_mut(step_id)?;
                let is_redrawn = message.contains('\r') && !message.contains('\n');
                if step.has_log && progress.is_none() && !is_redrawn {
                    self.logged = log_lines(message);
                } else {
                    step.progress =
                        progress.zip(total.filter(|&total| total > 0.0)).or(step.progress);
                    step.add_output(message);
                }
            }
            UiAgentEvent::ToolResult { step_id, tool, is_error, failed_command, .. } => {
                let step = self.running.get(step_id).filter(|step| step.is_folded)?;
                let duration_ms = timestamp.saturating_sub(step.started_at_ms);
                let has_failed = *is_error || failed_command.is_some();
                let code_step = step.code_step?;
                let calls = &mut self.running.get_mut(&code_step)?.calls;
                let is_folded =
                    calls.end_folded(&one_line(tool, NAME_COLUMNS), has_failed, duration_ms);
                self.running.get_mut(step_id)?.is_folded = is_folded;
            }
            UiAgentEvent::StepComplete {
                step_id,
                tool,
                status,
                duration_ms,
                failed_command,
                reason,
            } => {
                let step = self.running.remove(step_id);
                self.last_step = Some(LastStep {
                    tool: one_line(tool, NAME_COLUMNS),
                    status: if failed_command.is_some() { StepStatus::Error } else { *status },
                    is_waiting: reason.is_some_and(StepFailure::is_waiting),
                    duration_ms: *duration_ms,
                    is_folded: step.as_ref().is_some_and(|step| step.is_folded),
                });
                let step = step?;
                self.tree.remove(&(step.parent, *step_id));
                let ending = Ending::of_step(*reason, failed_command.is_some());
                self.code_of(&step)?.calls.leave_phase(step.phase.as_ref()?, *step_id, ending);
            }
            _ => {}
        }
        Some(())
    }

    fn code_of(&mut self, step: &RunningStep) -> Option<&mut RunningStep> {
        self.running.get_mut(&step.code_step?)
    }

    fn begin_call(&mut self, step_id: StepId, tool: String, args: &Value) -> Option<()> {
        let code_step = self.running.get(&step_id)?.code_step;
        let code = code_step.and_then(|code| self.running.get_mut(&code));
        let is_folded = code.is_some_and(|code| code.calls.begin(&tool));
        let step = self.running.get_mut(&step_id)?;
        step.is_folded = is_folded && step.label.is_none();
        step.tool = Some(tool);
        step.args_preview = one_line(&subject_of(args), PREVIEW_COLUMNS);
        self.begin_nested_log(code_step?)
    }

    /// A workflow that another has called looks like any tool until it makes a call itself. What it
    /// has written by then becomes the start of its log.
    fn begin_nested_log(&mut self, step_id: StepId) -> Option<()> {
        let caller = self.running.get(&step_id)?.code_step?;
        if self.running.get(&caller)?.has_log {
            let step = self.running.get_mut(&step_id).filter(|step| !step.has_log)?;
            step.has_log = true;
            self.logged = step.output.drain(..).collect();
        }
        Some(())
    }

    /// A call that turns out to run an agent or to ask a person is worth its lines.
    pub(super) fn unfold(&mut self, step_id: StepId) {
        if let Some(step) = self.running.get_mut(&step_id).filter(|step| step.is_folded) {
            step.is_folded = false;
            self.unfolded = Some(step_id);
        }
    }
}
