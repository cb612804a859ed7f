//! The activity: what Temporal hears of an attempt at a task.

#![expect(unreachable_pub, reason = "the SDK's macros write public items")]

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, UNIX_EPOCH},
};

use llm_do_host::project::{CancelHandle, events::CancelReason};
use temporalio_macros::activities;
use temporalio_sdk::{
    ApplicationFailure,
    activities::{ActivityContext, ActivityError},
};

use super::{
    Shared,
    attempt::{Failure, REFUSED},
};
use crate::{task::Mark, temporal::Ticket};

/// How many times a refused task is retried. During an upgrade, old and new workers share a
/// queue, so a retry may reach the right one.
const MAX_REFUSALS: u32 = 10;
const HEARTBEAT_EVERY: Duration = Duration::from_millis(500);

pub struct Activities(pub(in crate::worker) Arc<Shared>);

#[activities]
impl Activities {
    #[activity(name = "llm-do-run")]
    pub async fn run(
        self: Arc<Self>,
        context: ActivityContext,
        ticket: Ticket,
    ) -> Result<(), ActivityError> {
        let (shared, cancel, info) = (&self.0, CancelHandle::new(), context.info());
        let handed_out = info.started_time.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let mark = Mark {
            task: ticket.task.clone(),
            attempt_ms: handed_out.unwrap_or_default().as_millis() as u64,
        };
        let heartbeats = async {
            loop {
                let _ = context.record_heartbeat(()).await;
                tokio::time::sleep(HEARTBEAT_EVERY).await;
            }
        };
        // Whether the task then goes on is up to Temporal: it retries after a shutdown or a timeout, and not after a cancel.
        let pass_on_cancel = async {
            context.cancelled().await;
            cancel.cancel_because(CancelReason::Terminated);
            std::future::pending().await
        };
        shared.metrics.running.fetch_add(1, Relaxed);
        let attempted = tokio::select! {
            attempted = shared.attempt(mark, cancel.clone()) => attempted,
            never = heartbeats => never,
            never = pass_on_cancel => never,
        };
        shared.metrics.running.fetch_sub(1, Relaxed);
        let (message, is_final) = match attempted {
            Ok(()) => return Ok(()),
            Err(Failure::CutOff(why)) => (why, false),
            Err(Failure::Refused(why)) => {
                shared.metrics.refusals.fetch_add(1, Relaxed);
                (format!("{REFUSED}{why}"), info.attempt >= MAX_REFUSALS)
            }
        };
        (shared.warn)(&format!("task {}: {message}", ticket.task));
        let pause = message.starts_with(REFUSED).then_some(Duration::from_millis(200));
        Err(ActivityError::application(
            ApplicationFailure::builder(message)
                .non_retryable(is_final)
                .maybe_next_retry_delay(pause)
                .build(),
        ))
    }
}
