//! Hands a run's events to its callback.

use std::time::Duration;

use crate::{
    events::{RunError, RuntimeEvent},
    run::{
        callback::{CallbackError, EventCallback},
        queue::Queued,
        state::Run,
    },
    support::contain,
};

/// After a cancel, how long a callback may take over one event before the run ends without it.
const CANCEL_GRACE: Duration = Duration::from_secs(1);

pub(crate) struct Dispatcher<'a, C> {
    run: &'a Run,
    callback: C,
    health: Health,
}

/// The worst that the callback has done so far.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    Healthy,
    Failed,
    /// It hung after a cancel, and is offered nothing more.
    Hung,
}

impl<'a, C: EventCallback> Dispatcher<'a, C> {
    pub(crate) fn new(run: &'a Run, callback: C) -> Self {
        Self { run, callback, health: Health::Healthy }
    }

    /// Delivers events until the queue is closed and empty.
    pub(crate) async fn drain(&mut self) {
        let mut batch = Vec::new();
        while self.run.queue.take(&mut batch).await {
            let mut receipts = Vec::new();
            for Queued { event, receipt } in batch.drain(..) {
                self.deliver(&event).await;
                receipts.extend(receipt);
            }
            self.flush().await;
            if self.health == Health::Healthy {
                for receipt in receipts {
                    // Nothing waits for this if the run has been stopped.
                    let _ = receipt.send(());
                }
            }
        }
    }

    /// Delivers the last event, and says whether the callback has accepted them all.
    pub(crate) async fn finish(mut self, last: &RuntimeEvent) -> bool {
        self.deliver(last).await;
        self.flush().await;
        self.health == Health::Healthy
    }

    async fn deliver(&mut self, event: &RuntimeEvent) {
        if self.health != Health::Hung {
            self.health = self.health.max(watch(self.run, self.callback.on_event(event)).await);
        }
    }

    async fn flush(&mut self) {
        if self.health != Health::Hung {
            self.health = self.health.max(watch(self.run, self.callback.flush()).await);
        }
    }
}

/// Waits for one call of the callback, and stops the run if it fails.
async fn watch(run: &Run, call: impl Future<Output = Result<(), CallbackError>>) -> Health {
    let grace_expired = async {
        run.cancel.token.cancelled().await;
        tokio::time::sleep(CANCEL_GRACE).await;
    };
    let error = tokio::select! {
        biased;
        result = contain(call) => match result {
            Ok(Ok(())) => return Health::Healthy,
            Ok(Err(error)) => error.to_string(),
            Err(panic) => format!("the event callback panicked: {panic}"),
        },
        () = grace_expired => return Health::Hung,
    };
    run.halt(RunError::Callback(error));
    Health::Failed
}
