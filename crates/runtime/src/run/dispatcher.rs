//! Hands a run's events to its callback.

use std::{
    pin::{Pin, pin},
    time::Duration,
};

use crate::{
    events::{RunError, RuntimeEvent},
    run::{
        callback::{CallbackError, EventCallback},
        panics::contain,
        queue::Queued,
        state::Run,
    },
};

/// After a cancel, how long a callback may take over one event before the run ends without it.
const CANCEL_GRACE: Duration = Duration::from_secs(1);

pub(crate) struct Dispatcher<'a, C> {
    run: &'a Run,
    callback: C,
    health: Health,
}

/// The callback's worst failure so far.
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
            let (mut receipts, count) = (Vec::new(), batch.len());
            for Queued { event, receipt } in batch.drain(..) {
                self.deliver(&event).await;
                receipts.extend(receipt);
            }
            // Thousands of runs may be idle at once, so free the capacity that this batch did not
            // need.
            batch.shrink_to(count);
            self.flush().await;
            if self.health == Health::Healthy {
                for receipt in receipts {
                    // The receiver is gone if the run has been stopped.
                    let _ = receipt.send(());
                }
            }
        }
    }

    /// Delivers the last event, and says whether the callback has accepted them all.
    pub(crate) async fn finish(&mut self, last: &RuntimeEvent) -> bool {
        self.deliver(last).await;
        self.flush().await;
        self.health == Health::Healthy
    }

    async fn deliver(&mut self, event: &RuntimeEvent) {
        if self.health != Health::Hung {
            self.health =
                self.health.max(watch(self.run, pin!(self.callback.on_event(event))).await);
        }
    }

    async fn flush(&mut self) {
        if self.health != Health::Hung {
            self.health = self.health.max(watch(self.run, pin!(self.callback.flush())).await);
        }
    }
}

/// Waits for one call of the callback, and stops the run if it fails.
async fn watch(
    run: &Run,
    call: Pin<&mut impl Future<Output = Result<(), CallbackError>>>,
) -> Health {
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
