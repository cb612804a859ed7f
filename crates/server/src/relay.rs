//! Carries a run's events to its client.

use std::{sync::Arc, time::Duration};

use axum::body::Bytes;
use llm_do_project::{
    CancelHandle, EventCallback, Outcome, RuntimeEvent,
    events::{AgentEvent, CancelReason, EventKind, RunError, RunId},
    journal::Claim,
    runtime::CallbackError,
};
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot},
    time::timeout,
};

use crate::{
    api::{Response, StreamEvent},
    error::ApiError,
    serve::State,
    translate::Translator,
    wire::Wire,
};

/// Each is what a run said between two flushes. Past this many, a slow client holds its run back.
const CHUNKS_IN_FLIGHT: usize = 4;
/// A client that reads nothing for this long, or for the run's own time limit, counts as gone.
const STALL_TIME: Duration = Duration::from_secs(75);

/// What a request hears of its run.
pub(crate) struct Heard {
    /// The response as it was created, or why the input was not taken.
    pub(crate) verdict: oneshot::Receiver<(RunId, Result<Response, ApiError>)>,
    pub(crate) chunks: mpsc::Receiver<Bytes>,
    pub(crate) ended: oneshot::Receiver<(Response, Outcome)>,
}

/// The callback that stands for the client. It comes after the journal, so whatever a client has
/// been told can be built on at once.
pub(crate) struct Relay {
    state: Arc<State>,
    cancel: CancelHandle,
    translator: Option<Translator>,
    created: Option<(RunId, Response)>,
    /// The entry agent has taken the input.
    has_begun: bool,
    outcome: Option<Outcome>,
    events: Vec<StreamEvent>,
    wire: Option<Wire>,
    bytes: Vec<u8>,
    send: mpsc::Sender<Bytes>,
    stall_time: Duration,
    accept: Option<oneshot::Sender<(RunId, Result<Response, ApiError>)>>,
    end: Option<oneshot::Sender<(Response, Outcome)>>,
    slot: Option<OwnedSemaphorePermit>,
    /// For a run with no journal. It is used only once the input has been taken.
    off_record: Option<Claim>,
}

impl Relay {
    pub(crate) fn new(
        state: Arc<State>,
        cancel: CancelHandle,
        wire: Option<Wire>,
        slot: OwnedSemaphorePermit,
        off_record: Option<Claim>,
    ) -> (Self, Heard) {
        let ((accept, verdict), (end, ended)) = (oneshot::channel(), oneshot::channel());
        let (send, chunks) = mpsc::channel(CHUNKS_IN_FLIGHT);
        let relay = Self {
            state,
            cancel,
            translator: None,
            created: None,
            has_begun: false,
            outcome: None,
            events: Vec::new(),
            wire,
            bytes: Vec::new(),
            send,
            stall_time: STALL_TIME,
            accept: Some(accept),
            end: Some(end),
            slot: Some(slot),
            off_record,
        };
        (relay, Heard { verdict, chunks, ended })
    }
}

impl EventCallback for Relay {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        self.state.metrics.count_event(event);
        let translator = self.translator.get_or_insert_with(|| {
            let translator = Translator::new(event);
            self.state.live().insert(event.run_id.clone(), self.cancel.clone());
            self.created = Some((event.run_id.clone(), translator.response()));
            translator
        });
        translator.push(event, &mut self.events);
        match &event.kind {
            EventKind::RunStarted { settings, .. } => {
                let limit = settings.limits.timeout_ms.map_or(STALL_TIME, Duration::from_millis);
                self.stall_time = limit.min(STALL_TIME);
            }
            EventKind::Agent { event: AgentEvent::Started { .. }, .. } => {
                if let Some(claim) = self.off_record.take() {
                    tokio::task::spawn_blocking(|| claim.use_off_record()).await??;
                }
                self.has_begun = true;
            }
            EventKind::RunFinished { outcome, .. } => {
                self.state.live().remove(&event.run_id);
                self.outcome = Some(outcome.clone());
                // A client that asks again as soon as it has its answer must find a place.
                self.slot = None;
            }
            _ => {}
        }
        for event in self.events.drain(..) {
            if self.wire.as_mut().is_some_and(|wire| !wire.write(&event, &mut self.bytes)) {
                self.cancel.cancel();
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), CallbackError> {
        if !self.has_begun && self.outcome.is_none() {
            return Ok(());
        }
        if let Some((accept, (run, created))) = self.accept.take().zip(self.created.take()) {
            self.off_record = None;
            let verdict = match &self.outcome {
                Some(Outcome::Failed(
                    error @ (RunError::InvalidInput(_) | RunError::Callback(_)),
                )) if !self.has_begun => Err(refusal(error)),
                _ => Ok(created),
            };
            // If the client has gone, its run is being cancelled.
            let _ = accept.send((run, verdict));
        }
        if let Some((outcome, translator)) = self.outcome.take().zip(self.translator.as_ref())
            && let Some(end) = self.end.take()
        {
            let _ = end.send((translator.response(), outcome));
        }
        if !self.bytes.is_empty() {
            let sending = self.send.send(std::mem::take(&mut self.bytes).into());
            let is_sent = tokio::select! {
                biased;
                sent = timeout(self.stall_time, sending) => sent.is_ok(),
                _ = self.cancel.cancelled() => false,
            };
            if !is_sent {
                // The stream would have a gap, so it ends here. The journal goes on to the end.
                self.wire = None;
                self.cancel.cancel_because(CancelReason::ReaderGone);
            }
        }
        Ok(())
    }
}

fn refusal(error: &RunError) -> ApiError {
    let RunError::InvalidInput(message) = error else { return ApiError::internal(error) };
    let named = message.strip_prefix('`').and_then(|rest| rest.split_once("`: "));
    named.map_or_else(
        || ApiError::invalid("input", message),
        |(param, why)| ApiError::invalid(param, why),
    )
}
