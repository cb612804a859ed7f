//! The callback of a hosted run. It stores each event before the caller's reader gets it, so the
//! log always has whatever a reader has seen.

use std::sync::Arc;

use llm_do_project::{
    EventCallback, Outcome, RuntimeEvent,
    events::{AgentEvent, EventKind, RunError},
    journal::{JournalError, Origin},
    runtime::CallbackError,
};

use crate::{
    changes::ChangeRecording,
    handle::RunHandle,
    log::{LogClaim, LogWriter, RunLog},
};

/// A run that is not in the log yet.
pub(crate) struct Unstored {
    /// `None` for a run that keeps no journal.
    pub(crate) log: Option<Arc<dyn RunLog>>,
    pub(crate) origin: Origin,
    pub(crate) claim: Option<Box<dyn LogClaim>>,
    /// Nothing is stored, and the claim is not used, until the agent has accepted the input.
    pub(crate) waits_for_agent: bool,
}

enum State {
    /// The run is not in the log yet. This holds its events so far.
    Unstored(Box<Unstored>, Vec<RuntimeEvent>),
    Writing(Box<dyn LogWriter>),
    /// It could not be stored, and is being stopped.
    Failed,
    /// Nothing, or nothing more, is to be stored.
    Off,
}

pub(crate) struct Recording<R> {
    handle: RunHandle,
    state: State,
    has_finished: bool,
    /// Added to the log's errors.
    hint: Arc<str>,
    changes: Option<ChangeRecording>,
    reader: R,
}

impl Unstored {
    async fn store(self, events: &[RuntimeEvent]) -> Result<State, JournalError> {
        let Some((first, later)) = events.split_first() else { return Ok(State::Off) };
        let mut writer = match (self.log, self.claim) {
            (Some(_), Some(claim)) => claim.create(first, self.origin).await?,
            (Some(log), None) => log.create(first, self.origin).await?,
            (None, Some(claim)) => return claim.use_off_record().await.map(|()| State::Off),
            (None, None) => return Ok(State::Off),
        };
        later.iter().try_for_each(|event| writer.append(event))?;
        Ok(State::Writing(writer))
    }
}

impl<R> Recording<R> {
    pub(crate) fn new(
        handle: RunHandle,
        run: Unstored,
        hint: Arc<str>,
        changes: Option<ChangeRecording>,
        reader: R,
    ) -> Self {
        Self {
            handle,
            state: State::Unstored(Box::new(run), Vec::new()),
            has_finished: false,
            hint,
            changes,
            reader,
        }
    }

    async fn record(&mut self, event: &RuntimeEvent) -> Result<(), JournalError> {
        let (run, events) = match &mut self.state {
            State::Writing(writer) => return writer.append(event),
            State::Unstored(run, events) => (run, events),
            State::Failed | State::Off => return Ok(()),
        };
        events.push(event.clone());
        match &event.kind {
            EventKind::RunFinished { outcome, .. }
                if run.log.is_none()
                    || matches!(outcome, Outcome::Failed(RunError::InvalidInput(_))) =>
            {
                self.state = State::Off;
                return Ok(());
            }
            EventKind::RunFinished { .. }
            | EventKind::Agent { event: AgentEvent::Started { .. }, .. } => {}
            _ if run.waits_for_agent => return Ok(()),
            _ => {}
        }
        if let State::Unstored(run, events) = std::mem::replace(&mut self.state, State::Failed) {
            self.state = Box::pin(run.store(&events)).await?;
        }
        Ok(())
    }

    fn explain(&self, error: JournalError) -> CallbackError {
        format!("{error}{}", self.hint).into()
    }
}

impl<R: EventCallback> EventCallback for Recording<R> {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        self.handle.observe(event);
        self.has_finished = matches!(event.kind, EventKind::RunFinished { .. });
        let recorded = self.record(event).await.map_err(|error| self.explain(error));
        // If the run cannot be stored, its reader gets no agent events, as if it had never begun.
        if matches!(self.state, State::Failed) && event.agent_event().is_some() {
            return recorded;
        }
        if let Some(changes) = &mut self.changes {
            changes.observe(event).await;
        }
        recorded.and(self.reader.on_event(event).await)
    }

    async fn flush(&mut self) -> Result<(), CallbackError> {
        let flushed = match &mut self.state {
            State::Writing(writer) => writer.flush().await.map_err(|error| self.explain(error)),
            _ => Ok(()),
        };
        if !matches!(self.state, State::Unstored(..)) {
            self.handle.settle(matches!(self.state, State::Writing(_)) && flushed.is_ok());
        }
        if self.has_finished {
            // Release the journal first, so that the run no longer counts as running when its
            // reader reports the end.
            self.state = State::Off;
        }
        flushed.and(self.reader.flush().await)
    }
}
