//! How a model streams its reply to the run.

use std::{
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use serde_json::Value;

use crate::{
    events::{AgentEvent, MessageId, Usage},
    repair::{Pieces, TextFilter},
    run::{emitter::Emitter, stamps::millis},
};

/// Receives a reply piece by piece. Its methods wait while the run's callback is behind.
pub struct Deltas {
    pub(crate) emitter: Emitter,
    model: String,
    pub(crate) message_id: MessageId,
    /// `None` for a compaction's summary, which is not streamed to the user.
    filter: Option<Mutex<TextFilter>>,
    has_streamed: AtomicBool,
    /// The text so far, kept only for the entry agent, whose reply the user is reading.
    shown: Mutex<String>,
    billed: Mutex<Option<Usage>>,
    wire: Mutex<Option<Value>>,
}

impl Deltas {
    pub(crate) fn new(
        emitter: &Emitter,
        model: &str,
        message_id: MessageId,
        filter: Option<TextFilter>,
    ) -> Self {
        Self {
            emitter: emitter.clone(),
            model: model.into(),
            message_id,
            filter: filter.map(Mutex::new),
            has_streamed: AtomicBool::new(false),
            shown: Mutex::default(),
            billed: Mutex::default(),
            wire: Mutex::default(),
        }
    }

    /// Reports more text.
    pub async fn text(&self, delta: impl Into<String>) {
        let pieces = self.filter().map(|mut filter| filter.push(delta.into()));
        self.show(pieces.unwrap_or_default()).await;
    }

    /// Emits a warning for the user.
    pub async fn warn(&self, message: impl Into<String>) {
        self.emitter.warn(message.into()).await;
    }

    /// Reports more reasoning.
    pub async fn reasoning(&self, delta: impl Into<String>) {
        let (message_id, delta) = (self.message_id, delta.into());
        if self.filter.is_some() && !delta.is_empty() {
            self.has_streamed.store(true, Relaxed);
            self.emitter.emit(AgentEvent::ReasoningDelta { message_id, delta }).await;
        }
    }

    /// Reports all that the request has been billed so far. It counts if the reply breaks off or
    /// the run is stopped; otherwise the reply's own usage does.
    pub fn billed(&self, usage: Usage) {
        *self.billed.lock().unwrap_or_else(PoisonError::into_inner) = Some(usage);
    }

    pub(crate) fn billed_so_far(&self) -> Option<Usage> {
        *self.billed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records what the provider needs to encode the request again as it is about to send it.
    #[doc(hidden)]
    pub fn sending(&self, wire: Value) {
        *self.wire.lock().unwrap_or_else(PoisonError::into_inner) = Some(wire);
    }

    pub(crate) fn take_wire(&self) -> Option<Value> {
        self.wire.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Reports that a rate limit holds the request back for about this long.
    pub async fn throttled(&self, delay: Duration) {
        let (model, message_id) = (self.model.clone(), self.message_id);
        self.emitter
            .emit(AgentEvent::Throttled { model, message_id, delay_ms: millis(delay) })
            .await;
    }

    /// Masks a credential that was not known when the run began, such as a fresh token.
    #[doc(hidden)]
    pub fn keep_secret(&self, secret: &str) {
        self.emitter.secrets().add(secret);
    }

    /// Whether any part of the reply has been emitted.
    pub(crate) fn has_streamed(&self) -> bool {
        self.has_streamed.load(Relaxed)
    }

    /// Emits the text that the filter has held back, unless it turned out to be a tool call.
    pub(crate) async fn finish(&self, was_a_call: bool) {
        let pieces = self.filter().filter(|_| !was_a_call).map(|mut filter| filter.finish());
        self.show(pieces.unwrap_or_default()).await;
    }

    /// Records the text that was shown of a reply, when the run is stopped before the reply ends.
    pub(crate) async fn interrupt(&self) {
        let text = std::mem::take(&mut *self.shown.lock().unwrap_or_else(PoisonError::into_inner));
        if !text.trim().is_empty() {
            let message_id = self.message_id;
            self.emitter.emit(AgentEvent::ReplyInterrupted { message_id, text }).await;
        }
    }

    fn filter(&self) -> Option<MutexGuard<'_, TextFilter>> {
        Some(self.filter.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    async fn show(&self, Pieces { reasoning, text }: Pieces) {
        self.reasoning(reasoning).await;
        if !text.is_empty() {
            let message_id = self.message_id;
            self.has_streamed.store(true, Relaxed);
            if self.emitter.scope.depth == 0 {
                self.shown.lock().unwrap_or_else(PoisonError::into_inner).push_str(&text);
            }
            self.emitter.emit(AgentEvent::TextDelta { message_id, delta: text }).await;
        }
    }
}
