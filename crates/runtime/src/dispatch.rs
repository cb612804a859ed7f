//! Hands a run's events to its callback.

use std::time::Duration;

use crate::{
    CallbackError, EventCallback, RuntimeEvent,
    events::RunError,
    queue::Queued,
    run::{Run, contain},
};

/// After a cancel, how long a callback may take over one event before the run ends without it.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Dispatcher<'a, C> {
    run: &'a Run,
    callback: C,
    health: Health,
}

/// The worst that the callback has done so far.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    Sound,
    Failed,
    /// It hung after a cancel, and is offered nothing more.
    Hung,
}

impl<'a, C: EventCallback> Dispatcher<'a, C> {
    pub(crate) fn new(run: &'a Run, callback: C) -> Self {
        Self { run, callback, health: Health::Sound }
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
            if self.health == Health::Sound {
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
        self.health == Health::Sound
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
    let out_of_patience = async {
        run.cancel.token.cancelled().await;
        tokio::time::sleep(PATIENCE).await;
    };
    let error = tokio::select! {
        biased;
        result = contain(call) => match result {
            Ok(Ok(())) => return Health::Sound,
            Ok(Err(error)) => error.to_string(),
            Err(panic) => format!("the event callback panicked: {panic}"),
        },
        () = out_of_patience => return Health::Hung,
    };
    run.halt(RunError::Callback(error));
    Health::Failed
}
