use std::sync::{Arc, atomic::Ordering};

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    events::{
        AgentEvent, AgentScope, EventKind, StepHeading, StepId, StepOrigin, ToolCall, ToolKind,
    },
    history::{checkpoint::MASKING_NOTE, unclaimed::Doubt},
    run::{
        agent_state::SharedAgentState,
        outlet::Outlet,
        queue::Tail,
        secrets::Secrets,
        state::{Interrupt, Run},
        steering::SteerHandle,
    },
};

/// Emits the events of one agent call.
#[derive(Clone)]
pub(crate) struct Emitter {
    pub(crate) run: Arc<Run>,
    pub(crate) scope: Arc<AgentScope>,
    pub(crate) agent: Arc<SharedAgentState>,
    /// Each agent above this one, from the entry agent down, and its step that leads here.
    pub(crate) ancestors: Arc<[(String, StepId)]>,
    /// The steps whose code made this call, outermost first.
    pub(crate) within: Arc<[StepId]>,
    /// The last step of `within`, if it belongs to this same agent.
    pub(crate) own_within: Option<StepId>,
    /// The effects of earlier runs that the calls of `within` may repeat.
    pub(crate) doubts: Arc<[Doubt]>,
    /// Cancelled when this call must end: with the run, or with the step that made it.
    pub(crate) stop: CancellationToken,
    /// For a tool's context: its step, if that very call has been approved.
    pub(crate) approved_step: Option<StepId>,
}

impl Emitter {
    pub(crate) fn entry(run: &Arc<Run>, agent: &str) -> Self {
        let scope = Arc::new(AgentScope::entry(agent));
        Self {
            run: run.clone(),
            scope,
            agent: Arc::default(),
            ancestors: [].into(),
            within: [].into(),
            own_within: None,
            doubts: [].into(),
            stop: run.stop.clone(),
            approved_step: None,
        }
    }

    pub(crate) fn child(&self, agent: &str, step_id: StepId, stop: CancellationToken) -> Self {
        let ancestors =
            self.ancestors.iter().cloned().chain([(self.scope.agent.clone(), step_id)]).collect();
        Self {
            run: self.run.clone(),
            scope: Arc::new(self.scope.child(agent, step_id)),
            agent: Arc::default(),
            ancestors,
            within: self.within.clone(),
            own_within: None,
            doubts: self.doubts.clone(),
            stop,
            approved_step: None,
        }
    }

    /// An emitter for the steps that the code of `step_id` starts.
    pub(crate) fn within(
        &self,
        step_id: StepId,
        stop: CancellationToken,
        doubt: Option<Doubt>,
    ) -> Self {
        let within = self.within.iter().copied().chain([step_id]).collect();
        let doubts = self.doubts.iter().cloned().chain(doubt).collect();
        Self { within, own_within: Some(step_id), doubts, stop, ..self.clone() }
    }

    /// Whether a call of `tool` may be one that has had its effect in an earlier run.
    pub(crate) fn may_repeat(&self, tool: &str) -> bool {
        self.doubts.iter().any(|doubt| doubt.covers(tool))
    }

    /// Checks the run's token too, since a cancellation takes a moment to reach the tokens below
    /// it.
    pub(crate) fn is_stopped(&self) -> bool {
        self.run.stop.is_cancelled() || self.stop.is_cancelled()
    }

    /// Waits for `work`, or drops it when this call must end.
    pub(crate) async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, Interrupt> {
        if self.is_stopped() {
            return Err(Interrupt::Stopped);
        }
        self.stop.run_until_cancelled(work).await.ok_or(Interrupt::Stopped)
    }

    pub(crate) fn scoped(&self, event: AgentEvent) -> EventKind {
        EventKind::Agent { scope: self.scope.clone(), event }
    }

    /// Gives a step its id, and emits `StepStarted`.
    pub(crate) fn open_step(
        &self,
        tail: &mut Tail<'_>,
        call: &ToolCall,
        kind: ToolKind,
        origin: StepOrigin,
        heading: Option<Box<StepHeading>>,
    ) -> StepId {
        tail.counters().steps += 1;
        let step_id = StepId::new(tail.counters().steps);
        if let Some(reuse) = &self.run.config.reuse {
            reuse.open_step(step_id, self.own_within.or(self.scope.parent_step_id), call);
        }
        let (call, within) = (call.clone(), self.own_within);
        tail.push(self.scoped(AgentEvent::StepStarted {
            step_id,
            call,
            kind,
            origin,
            within,
            heading,
        }));
        step_id
    }

    /// Only the entry agent is steered: it is the one that the user talks with.
    pub(crate) fn steering(&self) -> Option<&SteerHandle> {
        (self.scope.depth == 0).then_some(&self.run.steering)
    }

    /// In a rerun, sends the entry agent the messages that steered it at this point before.
    /// `has_replied` says that its model has just replied.
    pub(crate) fn steer_as_before(&self, has_replied: bool) {
        if let Some((reuse, steering)) = self.run.config.reuse.as_ref().zip(self.steering()) {
            for message in reuse.due_steering(has_replied) {
                steering.steer_again(message);
            }
        }
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.run.config.secrets
    }

    /// Lets `write` add events with no others in between, then waits for room in the queue. A run
    /// that is stopping does not wait, since it only has to close what is open.
    pub(crate) async fn emit_with<T>(&self, write: impl FnOnce(&mut Tail<'_>) -> T) -> T {
        let (value, full) = {
            let mut tail = self.run.queue.tail();
            (write(&mut tail), tail.is_full())
        };
        if full {
            self.stop.run_until_cancelled(self.run.queue.room()).await;
            // Yield now and then, so that a model that never waits can still be cancelled.
            tokio::task::yield_now().await;
        }
        value
    }

    pub(crate) async fn emit(&self, event: AgentEvent) {
        self.emit_with(|tail| tail.push(self.scoped(event))).await;
    }

    /// Emits an event unless the step has `ended`. A tool may have passed its context to a task
    /// that outlives the step.
    pub(crate) async fn emit_unless(&self, ended: &CancellationToken, event: AgentEvent) {
        self.emit_with(|tail| {
            if !ended.is_cancelled() {
                tail.push(self.scoped(event));
            }
        })
        .await;
    }

    /// Emits, and waits until the callback has accepted the event.
    pub(crate) async fn emit_and_confirm(&self, event: AgentEvent) -> Result<(), Interrupt> {
        let (receipt, accepted) = oneshot::channel();
        self.run.queue.tail().push_with_receipt(self.scoped(event), Some(receipt));
        self.unless_stopped(accepted).await?.map_err(|_| Interrupt::Stopped)
    }

    /// Records, for later runs of the conversation, that the model has seen a masked key.
    pub(crate) async fn note_masking(&self) {
        if self.secrets().has_masked() && !self.run.has_noted_masking.swap(true, Ordering::Relaxed)
        {
            self.emit(AgentEvent::Noted { key: MASKING_NOTE.into(), value: true.into() }).await;
        }
    }

    pub(crate) fn warning(&self, message: String) -> AgentEvent {
        AgentEvent::Warning(self.secrets().masked(message))
    }

    pub(crate) async fn warn(&self, message: String) {
        self.emit(self.warning(message)).await;
    }
}

impl Outlet for Emitter {
    fn tail(&self) -> Tail<'_> {
        self.run.queue.tail()
    }

    fn secrets(&self) -> &Secrets {
        Self::secrets(self)
    }

    fn scoped(&self, event: AgentEvent) -> EventKind {
        Self::scoped(self, event)
    }
}
