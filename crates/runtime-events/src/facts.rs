//! What an event means for a task: what it bills, whether it begins a side effect, whether it is a
//! person's no, and how safely it must be stored. Every reader asks here.

use std::collections::HashSet;

use crate::{AgentEvent, EventKind, RunNote, Saving, StepId, Usage};

impl AgentEvent {
    /// What this event bills. The sum over a run's events is the run's usage, so this is `None` for
    /// the events that only repeat a sum.
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::ModelReplied { usage, .. } | Self::Spent { usage, .. } => Some(*usage),
            _ => None,
        }
    }

    /// What this event's reply would have billed, if it is reused.
    pub fn saving(&self) -> Option<Saving> {
        match self {
            Self::ModelReplied { details, .. } | Self::Spent { details, .. } => {
                details.as_ref()?.reused
            }
            _ => None,
        }
    }

    /// Whether a call that may change something executes after this event, or code has an effect of
    /// its own.
    pub fn starts_side_effect(&self) -> bool {
        matches!(self, Self::ToolExecuting { read_only: false, .. })
            || matches!(self.run_note(), Some(RunNote::OwnEffect { .. }))
    }

    /// Whether somebody has said no. A request that went unanswered is no denial, and neither is a
    /// call that a rule or a hook has refused.
    ///
    /// A no that a run was started with shows twice: in `DecisionGiven`, and in `ApprovalResolved`
    /// if the run reaches that step.
    pub fn is_denial(&self) -> bool {
        matches!(
            self,
            Self::ApprovalResolved { approved: false, answered_by: Some(_), .. }
                | Self::DecisionGiven { approved: false, .. }
        )
    }
}

/// What an event must be able to survive before its run goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// Nothing: a resume does the same without it.
    None,
    /// The end of the process. Losing it would cost money, or a person's time.
    Process,
    /// A crash of the machine. Losing it could repeat a side effect, or undo a no.
    Machine,
}

impl RunNote {
    fn durability(&self) -> Durability {
        match self {
            // Whatever follows from the result comes later in the journal, and takes this along.
            Self::ResultTaken { .. } => Durability::None,
            // Without it, the code is only asked about once too often.
            Self::Watched(_) => Durability::None,
            Self::OwnEffect { .. } => Durability::Machine,
            Self::ForgotAllowed
            | Self::NoticeQueued(_)
            | Self::NoticesDelivered
            | Self::NotExecuted(_)
            | Self::EstimatedTokens(_)
            | Self::RequestFailed { .. } => Durability::Process,
        }
    }
}

/// Says how durable each event of one run must be. Give it all of them, in order.
#[derive(Debug, Default)]
pub struct DurabilityTracker {
    /// The open steps whose tools have side effects.
    with_effects: HashSet<StepId>,
}

impl DurabilityTracker {
    /// How durable the run's next event must be.
    pub fn durability(&mut self, kind: &EventKind) -> Durability {
        match kind {
            EventKind::Agent { event, .. } => self.of_agent_event(event),
            EventKind::RunFinished { .. } => Durability::Process,
            // The first event is stored when the run's log is created.
            EventKind::RunStarted { .. }
            | EventKind::StateChanged(_)
            | EventKind::ContextMeasured { .. } => Durability::None,
        }
    }

    fn of_agent_event(&mut self, event: &AgentEvent) -> Durability {
        match event {
            AgentEvent::ToolExecuting { step_id, .. } if event.starts_side_effect() => {
                self.with_effects.insert(*step_id);
                Durability::Machine
            }
            AgentEvent::ToolReturned { step_id, .. } if self.with_effects.contains(step_id) => {
                Durability::Machine
            }
            AgentEvent::StepFinished { step_id, .. } if self.with_effects.contains(step_id) => {
                self.with_effects.remove(step_id);
                Durability::Machine
            }
            // A hook may have done anything, so it counts as a call with effects.
            AgentEvent::HookFinished { .. } => Durability::Machine,
            _ if event.is_denial() => Durability::Machine,
            AgentEvent::Noted { .. } if let Some(note) = event.run_note() => note.durability(),
            // A reused reply can be had again for nothing.
            _ if event.saving().is_some() => Durability::None,
            AgentEvent::ModelReplied { .. }
            | AgentEvent::Spent { .. }
            | AgentEvent::ApprovalRequested(_)
            | AgentEvent::ApprovalResolved { .. }
            | AgentEvent::DecisionGiven { .. } => Durability::Process,
            AgentEvent::Started { .. }
            | AgentEvent::UserMessage(_)
            | AgentEvent::Equipped { .. }
            | AgentEvent::ModelLoading { .. }
            | AgentEvent::ModelRequested { .. }
            | AgentEvent::TextDelta { .. }
            | AgentEvent::ReasoningDelta { .. }
            | AgentEvent::Retrying { .. }
            | AgentEvent::StepStarted { .. }
            | AgentEvent::ApprovalDeferred { .. }
            | AgentEvent::TaskResumed { .. }
            | AgentEvent::BeforeStepsChanged { .. }
            | AgentEvent::ToolExecuting { .. }
            | AgentEvent::ToolProgress { .. }
            | AgentEvent::Noted { .. }
            | AgentEvent::StepFinished { .. }
            | AgentEvent::CompactionStarted
            | AgentEvent::CompactionFinished { .. }
            | AgentEvent::Warning(_)
            | AgentEvent::Finished { .. }
            | AgentEvent::Throttled { .. }
            | AgentEvent::FellBack { .. }
            | AgentEvent::Repaired { .. }
            | AgentEvent::SteeringQueued(_)
            | AgentEvent::SteeringDelivered
            | AgentEvent::ReplyInterrupted { .. }
            | AgentEvent::FileTargeted { .. }
            | AgentEvent::Background(_)
            | AgentEvent::ModelUnusable { .. }
            | AgentEvent::Instructed { .. }
            | AgentEvent::HookStarted(_)
            | AgentEvent::ToolReturned { .. }
            | AgentEvent::CallReused { .. }
            | AgentEvent::NotReused { .. }
            | AgentEvent::SteeringRevised { .. } => Durability::None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{AgentStatus, Answerer, ApprovalId, RunNote, ToolCall, ToolKind, ToolResult};

    fn executing(read_only: bool) -> AgentEvent {
        let kind = ToolKind::Function;
        AgentEvent::ToolExecuting {
            step_id: StepId::new(1),
            tool: "t".into(),
            kind,
            read_only,
            stays_in_folder: false,
        }
    }

    fn finished() -> AgentEvent {
        let call = ToolCall::new("1", "t", serde_json::json!({}));
        AgentEvent::StepFinished {
            step_id: StepId::new(1),
            kind: ToolKind::Function,
            result: Arc::new(ToolResult::new(&call, "done".into(), false)),
            failure: None,
            duration_ms: 0,
        }
    }

    fn resolved(approved: bool, answered_by: Option<Answerer>) -> AgentEvent {
        AgentEvent::ApprovalResolved {
            step_id: StepId::new(1),
            approval_id: ApprovalId::new(1),
            tool: "t".into(),
            approved,
            remembered: None,
            answered_by,
        }
    }

    fn spent(usage: Usage) -> AgentEvent {
        AgentEvent::Spent { model: "m".into(), usage, duration_ms: 0, details: None }
    }

    fn durabilities<const N: usize>(events: [AgentEvent; N]) -> [Durability; N] {
        let mut tracker = DurabilityTracker::default();
        events.map(|event| tracker.of_agent_event(&event))
    }

    #[test]
    fn a_request_is_billed_and_a_sum_is_not() {
        let usage = Usage::new(1, 2);
        let status = AgentStatus::Completed;
        let sum = AgentEvent::Finished { model: "m".into(), status, usage, duration_ms: 0 };
        assert_eq!(spent(usage).usage(), Some(usage));
        assert_eq!(sum.usage(), None);
        assert_eq!(AgentEvent::TaskResumed { earlier_usage: usage }.usage(), None);
    }

    #[test]
    fn a_read_only_call_starts_no_side_effect() {
        assert!(executing(false).starts_side_effect());
        assert!(!executing(true).starts_side_effect());
    }

    #[test]
    fn only_a_no_that_somebody_gave_is_a_denial() {
        assert!(resolved(false, Some(Answerer::default())).is_denial());
        assert!(!resolved(false, None).is_denial());
        assert!(!resolved(true, Some(Answerer::default())).is_denial());
    }

    #[test]
    fn both_ends_of_a_side_effect_survive_the_machine() {
        assert_eq!(durabilities([executing(false), finished()]), [Durability::Machine; 2]);
    }

    #[test]
    fn nobody_waits_for_a_read_only_call_to_be_stored() {
        assert_eq!(durabilities([executing(true), finished()]), [Durability::None; 2]);
    }

    #[test]
    fn an_effect_of_the_code_itself_is_a_side_effect_that_survives_the_machine() {
        let note = RunNote::OwnEffect { step_id: StepId::new(1), what: "a mail".into() };
        let event = AgentEvent::from(note);
        assert!(event.starts_side_effect());
        assert_eq!(durabilities([event]), [Durability::Machine]);
    }

    #[test]
    fn a_no_survives_the_machine() {
        let no = resolved(false, Some(Answerer::default()));
        assert_eq!(durabilities([no]), [Durability::Machine]);
    }

    #[test]
    fn what_was_paid_answered_or_noted_survives_the_process() {
        let events = [spent(Usage::new(1, 2)), resolved(true, None), RunNote::ForgotAllowed.into()];
        assert_eq!(durabilities(events), [Durability::Process; 3]);
    }
}
