//! The activity: when an attempt at a task begins and is cut off, and what Temporal hears of it.
//!
//! Temporal cannot tell a dead worker from its own outage. Once it is back, it takes every task away
//! and hands it out again. So the store decides: a worker that is still heard there keeps its task,
//! and the next attempt waits for it. This only spares calls from being cut off. What keeps them
//! from running twice is the seal.

use std::{
    future::pending,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, UNIX_EPOCH},
};

use llm_do_host::project::{CancelHandle, events::CancelReason, journal::FleetMark};
use temporalio_sdk::{
    ApplicationFailure,
    activities::{ActivityContext, ActivityError},
};
use tokio_util::sync::CancellationToken;

use super::{
    attempt::Failure,
    presence::{Presence, RENEW_EVERY},
    shared::Shared,
};
use crate::{
    temporal::Temporal,
    workflow::{REFUSED, Ticket},
};

/// How many times a refused task is retried. During an upgrade, old and new workers share a
/// queue, so a retry may reach the right one.
const MAX_REFUSALS: u32 = 10;
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(200);
const HEARTBEAT_EVERY: Duration = Duration::from_millis(500);

pub(super) struct Activity {
    pub(super) shared: Arc<Shared>,
    pub(super) temporal: Temporal,
    pub(super) presence: Presence,
    /// The worker is shutting down, and its runs have had their time.
    pub(super) drained: CancellationToken,
}

/// A worker that the store has not heard for this long has lost the task.
fn silence_limit(ticket: &Ticket) -> Duration {
    Duration::from_secs(ticket.timeout_s).max(2 * RENEW_EVERY)
}

impl Activity {
    pub(super) async fn run(
        self: Arc<Self>,
        context: ActivityContext,
        ticket: Ticket,
    ) -> Result<(), ActivityError> {
        let heartbeats = async {
            loop {
                // Only encoding can fail here, and there is nothing to encode.
                let _ = context.record_heartbeat(()).await;
                tokio::time::sleep(HEARTBEAT_EVERY).await;
            }
        };
        let metrics = &self.shared.metrics;
        metrics.running.fetch_add(1, Relaxed);
        let attempted = tokio::select! {
            attempted = self.attempt(&context, &ticket) => attempted,
            never = heartbeats => never,
        };
        metrics.running.fetch_sub(1, Relaxed);
        let warn = |message: &str| (self.shared.warn)(&format!("task {}: {message}", ticket.task));
        let failure = match attempted {
            Ok(()) => return Ok(()),
            Err(Failure::CutOff(why)) => {
                warn(&why);
                ApplicationFailure::builder(why).build()
            }
            Err(Failure::Refused(why)) => {
                metrics.refusals.fetch_add(1, Relaxed);
                warn(&format!("refused: {why}"));
                ApplicationFailure::builder(why)
                    .type_name(REFUSED.to_owned())
                    .non_retryable(context.info().attempt >= MAX_REFUSALS)
                    .next_retry_delay(PAUSE_AFTER_REFUSAL)
                    .build()
            }
        };
        Err(ActivityError::application(failure))
    }

    async fn attempt(&self, context: &ActivityContext, ticket: &Ticket) -> Result<(), Failure> {
        let info = context.info();
        if info.attempt > 1 {
            tokio::select! {
                released = self.presence.released(&ticket.task, silence_limit(ticket)) => released?,
                () = context.cancelled() => {
                    return Err(Failure::CutOff("an earlier attempt still has it".into()));
                }
            }
        }
        let _holding = self.presence.hold(&ticket.task);
        let handed_out = info.started_time.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let mark = FleetMark {
            submission: ticket.task.clone(),
            attempt_ms: handed_out.unwrap_or_default().as_millis() as u64,
        };
        let cancel = CancelHandle::new();
        // Whether the task then goes on is up to Temporal: it retries after a shutdown or a
        // timeout, and not after a cancel.
        let cut_off = async {
            self.must_stop(context, ticket).await;
            cancel.cancel_because(CancelReason::Terminated);
            pending().await
        };
        tokio::select! {
            attempted = self.shared.attempt(mark, cancel.clone()) => attempted,
            never = cut_off => never,
        }
    }

    /// The SDK does not say why it cancels an activity, and does so also when Temporal is down. So
    /// a cancel counts only together with a reason.
    async fn must_stop(&self, context: &ActivityContext, ticket: &Ticket) {
        let workflow_has_closed = async {
            context.cancelled().await;
            self.temporal.clone().closed(ticket.task.clone()).await;
        };
        let task_is_lost = async {
            self.presence.lapsed(silence_limit(ticket)).await;
            context.cancelled().await;
        };
        tokio::select! {
            () = self.drained.cancelled() => {}
            () = workflow_has_closed => {}
            () = task_is_lost => {}
        }
    }
}
