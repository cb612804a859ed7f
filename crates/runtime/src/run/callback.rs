use crate::events::RuntimeEvent;

/// Why a callback could not take an event.
pub type CallbackError = Box<dyn std::error::Error + Send + Sync>;

/// Receives every event of a run, once and in order.
///
/// A closure that takes a `&RuntimeEvent` is one, and so is a pair of callbacks. Implement the
/// trait to wait without blocking a thread.
///
/// - A slow callback slows the run; the queue behind it is bounded.
/// - An error stops the run. The callback is still offered the events that close it.
/// - Neither delays a cancellation. Models and tools stop at once. If the callback then takes more
///   than a second for one event, the run ends without waiting for it.
pub trait EventCallback: Send {
    /// Takes the next event.
    fn on_event(
        &mut self,
        event: &RuntimeEvent,
    ) -> impl Future<Output = Result<(), CallbackError>> + Send;

    /// Called whenever the callback has caught up, and before a tool executes. A callback that
    /// buffers writes them out here.
    fn flush(&mut self) -> impl Future<Output = Result<(), CallbackError>> + Send {
        async { Ok(()) }
    }
}

/// What a closure may return to be an [`EventCallback`]: nothing, or a `Result`.
pub trait CallbackReturn {
    /// The return value as a `Result`.
    fn into_result(self) -> Result<(), CallbackError>;
}

impl CallbackReturn for () {
    fn into_result(self) -> Result<(), CallbackError> {
        Ok(())
    }
}

impl<E: Into<CallbackError>> CallbackReturn for Result<(), E> {
    fn into_result(self) -> Result<(), CallbackError> {
        self.map_err(Into::into)
    }
}

impl<F, R> EventCallback for F
where
    F: FnMut(&RuntimeEvent) -> R + Send,
    R: CallbackReturn,
{
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        self(event).into_result()
    }
}

/// Both get every event, also when the other fails.
impl<A: EventCallback, B: EventCallback> EventCallback for (A, B) {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        let first = self.0.on_event(event).await;
        first.and(self.1.on_event(event).await)
    }

    async fn flush(&mut self) -> Result<(), CallbackError> {
        let first = self.0.flush().await;
        first.and(self.1.flush().await)
    }
}

/// `None` takes every event, and does nothing.
impl<C: EventCallback> EventCallback for Option<C> {
    async fn on_event(&mut self, event: &RuntimeEvent) -> Result<(), CallbackError> {
        let Some(callback) = self else { return Ok(()) };
        callback.on_event(event).await
    }

    async fn flush(&mut self) -> Result<(), CallbackError> {
        let Some(callback) = self else { return Ok(()) };
        callback.flush().await
    }
}
