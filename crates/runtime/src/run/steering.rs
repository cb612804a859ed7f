//! Messages that the user sends while a run is under way.

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::{
    events::{AgentEvent, Attachment, Part, UserMessage},
    run::outlet::Outlet,
};

/// Sending cannot block, so a message is refused when this many are waiting.
const MAX_WAITING: usize = 1000;

/// Sends messages to the entry agent of one run. Its model gets them ahead of its next request, and
/// the tools that are running go on. Clones steer the same run, from any thread.
#[derive(Clone, Default)]
pub struct SteerHandle(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    waiting: Vec<Arc<UserMessage>>,
    /// `None` until the entry agent has its input.
    emitter: Option<Arc<dyn Outlet>>,
    is_closed: bool,
}

pub(crate) enum Waiting {
    Next(Arc<UserMessage>),
    Delivered(Vec<Arc<UserMessage>>),
}

impl State {
    /// The event is added under this state's lock, so events and messages are in the same order.
    fn queue(&mut self, mut message: Arc<UserMessage>) {
        if let Some(emitter) = &self.emitter {
            for part in &mut Arc::make_mut(&mut message).parts {
                match part {
                    Part::Text(text) => emitter.secrets().mask(text),
                    Part::Attachment(file) => {
                        emitter.secrets().mask_files(std::slice::from_mut(file));
                    }
                }
            }
            emitter.tail().push(emitter.scoped(AgentEvent::SteeringQueued(message.clone())));
        }
        self.waiting.push(message);
    }
}

impl SteerHandle {
    /// A handle to give to [`RunRequest::with_steering`](crate::RunRequest::with_steering).
    pub fn new() -> Self {
        Self::default()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends a message. False if it is blank, if the run has its answer or has ended, or if the run
    /// begins with code, which has no model to read it.
    #[must_use = "the message may have come too late"]
    pub fn steer(&self, text: impl Into<String>, files: Vec<Attachment>) -> bool {
        let (text, mut state) = (text.into(), self.state());
        if state.is_closed || state.waiting.len() >= MAX_WAITING || text.trim().is_empty() {
            return false;
        }
        let parts = [Part::Text(text)].into_iter().chain(files.into_iter().map(Part::Attachment));
        state.queue(Arc::new(UserMessage::new(parts.collect())));
        true
    }

    /// Sends a message that steered the task which this one reruns.
    pub(crate) fn steer_again(&self, message: Arc<UserMessage>) {
        self.state().queue(message);
    }

    /// Starts emitting events for messages. `earlier` are those that were still waiting when the
    /// previous run ended.
    pub(crate) fn open(
        &self,
        emitter: &(impl Outlet + Clone + 'static),
        earlier: Vec<Arc<UserMessage>>,
    ) {
        let mut state = self.state();
        if !state.is_closed {
            state.emitter = Some(Arc::new(emitter.clone()));
            for message in std::mem::replace(&mut state.waiting, earlier) {
                state.queue(message);
            }
        }
    }

    /// Returns the waiting message at `position`. If there is none, removes and returns all the
    /// waiting messages, for the history.
    pub(crate) fn peek_or_deliver(&self, position: usize) -> Waiting {
        let mut state = self.state();
        if let Some(message) = state.waiting.get(position) {
            return Waiting::Next(message.clone());
        }
        if let Some(emitter) = state.emitter.as_ref().filter(|_| !state.waiting.is_empty()) {
            emitter.tail().push(emitter.scoped(AgentEvent::SteeringDelivered));
        }
        Waiting::Delivered(std::mem::take(&mut state.waiting))
    }

    /// Replaces the message that waits at `position`.
    pub(crate) fn revise(&self, position: usize, message: Arc<UserMessage>) {
        let State { waiting, emitter, .. } = &mut *self.state();
        if let (Some(earlier), Some(emitter)) = (waiting.get_mut(position), emitter) {
            *earlier = message.clone();
            let revised = AgentEvent::SteeringRevised { position, message };
            emitter.tail().push(emitter.scoped(revised));
        }
    }

    /// Closes the handle if no message is waiting. The agent answers only after this succeeds, so
    /// no accepted message goes unread.
    pub(crate) fn close_if_empty(&self) -> bool {
        let mut state = self.state();
        state.is_closed = state.waiting.is_empty();
        state.is_closed
    }

    /// Closes the handle, and returns how many messages never got an event.
    pub(crate) fn close(&self) -> usize {
        let mut state = self.state();
        let closed = State { is_closed: true, ..State::default() };
        let State { waiting, emitter, .. } = std::mem::replace(&mut *state, closed);
        if emitter.is_some() { 0 } else { waiting.len() }
    }
}

impl fmt::Debug for SteerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SteerHandle").finish_non_exhaustive()
    }
}

/// Closes the handle however the run ends, also when its future is dropped.
pub(crate) struct CloseOnDrop(pub(crate) SteerHandle);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}
