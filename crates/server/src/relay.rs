//! Carries a run's events to its client.

use std::sync::Arc;

use axum::body::Bytes;
use llm_do_project::{
    CancelHandle, EventCallback, Outcome, RuntimeEvent,
    events::{AgentEvent, CancelReason, EventKind, RunError, RunId},
    runtime::CallbackError,
};
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot},
    time::timeout,
};

use crate::{
    api::Response, error::ApiError, request_digest::Digest, state::State, translate::Translator,
    wire::Wire,
};

/// A chunk holds a run's events between two flushes. With this many unsent, a slow client slows its
/// run.
const CHUNKS_IN_FLIGHT: usize = 4;

/// The response as it was created, or why the input was not taken.
type Accepted = (RunId, Result<Box<Response>, ApiError>);

/// How a request learns what its run does.
pub(crate) struct Receivers {
    pub(crate) accepted: oneshot::Receiver<Accepted>,
    pub(crate) chunks: mpsc::Receiver<Bytes>,
    pub(crate) ended: oneshot::Receiver<(Box<Response>, Outcome)>,
}

/// The callback that sends events to the client. It runs after the journal's, so the journal always
/// has whatever a client has seen.
pub(crate) struct Relay {
    state: Arc<State>,
    cancel: CancelHandle,
    // Boxed, since each future that the relay is moved through would hold its memory.
    translator: Option<Box<Translator>>,
    created: Option<(RunId, Box<Response>)>,
    /// The entry agent has taken the input.
    has_begun: bool,
    outcome: Option<Outcome>,
    wire: Option<Wire>,
    bytes: Vec<u8>,
    send: mpsc::Sender<Bytes>,
    accept: Option<oneshot::Sender<Accepted>>,
    end: Option<oneshot::Sender<(Box<Response>, Outcome)>>,
    slot: Option<OwnedSemaphorePermit>,
    /// The digest of a request that may be retried, until it has been recorded in the store. Only a
    /// client that waits for the whole response retries.
    retryable: Option<Digest>,
}

impl Relay {
    pub(crate) fn new(
        state: Arc<State>,
        cancel: CancelHandle,
        wire: Option<Wire>,
        slot: OwnedSemaphorePermit,
        retryable: Option<Digest>,
    ) -> (Self, Receivers) {
        let ((accept, accepted), (end, ended)) = (oneshot::channel(), oneshot::channel());
        let (send, chunks) = mpsc::channel(CHUNKS_IN_FLIGHT);
        let relay = Self {
            state,
            cancel,
            translator: None,
            created: None,
            has_begun: false,
            outcome: None,

            wire,
            bytes: Vec::new(),
            send,
            accept: Some(accept),
            end: Some(end),
            slot: Some(slot),
            retryable,
        };
        (relay, Receivers { accepted, chunks, ended })
    }
}

impl EventCallback for Relay {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        self.state.metrics.count_event(event);
        let translator = self.translator.get_or_insert_with(|| {
            let translator = Box::new(Translator::new(event));
            self.created = Some((event.run_id.clone(), translator.response().into()));
            translator
        });
        let mut events = Vec::new();
        translator.push(event, &mut events);
        match &event.kind {
            EventKind::Agent { event: AgentEvent::Started { .. }, .. } => self.has_begun = true,
            EventKind::Agent { event: step, .. } if step.starts_side_effect() => {
                if let Some(request) = self.retryable.take() {
                    let (state, run) = (self.state.clone(), event.run_id.clone());
                    let noted = tokio::task::spawn_blocking(move || {
                        state.unanswered.write_note(&request, &run)
                    });
                    noted.await?.map_err(|error| {
                        format!("cannot note the request in the store: {error}")
                    })?;
                }
            }
            EventKind::RunFinished { outcome, .. } => {
                self.outcome = Some(outcome.clone());
                // Free the slot now, so that a client that asks again at once finds it free.
                self.slot = None;
            }
            _ => {}
        }
        for event in events {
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
            let accepted = match &self.outcome {
                Some(Outcome::Failed(
                    error @ (RunError::InvalidInput(_) | RunError::Callback(_)),
                )) if !self.has_begun => Err(refusal(error)),
                _ => Ok(created),
            };
            // If the client has gone, its run is being cancelled.
            let _ = accept.send((run, accepted));
        }
        if let Some((outcome, translator)) = self.outcome.take().zip(self.translator.as_ref())
            && let Some(end) = self.end.take()
        {
            let _ = end.send((translator.response().into(), outcome));
        }
        if !self.bytes.is_empty() {
            let sending = self.send.send(std::mem::take(&mut self.bytes).into());
            let is_sent = tokio::select! {
                biased;
                sent = timeout(self.state.stall_time, sending) => sent.is_ok(),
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
