//! Connects a worker to Temporal, and serves its queue until it is shut down.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use llm_do_host::{
    Host, Runs,
    project::{ProjectBuilder, providers::RateShare},
};
use temporalio_sdk::{
    Runtime, WorkerOptions,
    runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder},
};
use tokio::{net::TcpListener, sync::Mutex, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    activity::Activity,
    error::{WorkerError, stopped},
    health::Health,
    presence::{Presence, RENEW_EVERY},
    shared::Shared,
};
use crate::{
    ObjectLog, Variant, Warn,
    temporal::Temporal,
    workflow::{Activities, TaskWorkflow},
};

/// Temporal tells a worker of a cancel only in its reply to a heartbeat.
const LONGEST_HEARTBEAT_PAUSE: Duration = Duration::from_secs(5);

const WORKFLOW_SLOTS: usize = 100;

/// Serves one project from a task queue.
pub struct Worker {
    shared: Arc<Shared>,
    temporal: Temporal,
}

impl Worker {
    /// Connects to Temporal. `builder` creates the project's builder for a task's variant.
    ///
    /// # Errors
    ///
    /// Temporal cannot be reached.
    pub async fn connect(
        mut log: ObjectLog,
        builder: impl Fn(&Variant) -> ProjectBuilder + Send + Sync + 'static,
        warn: Warn,
    ) -> Result<Self, WorkerError> {
        log.shows_answered = true;
        let shared = Shared {
            runs: Runs::new(log.clone()),
            log,
            builder: Box::new(builder),
            hosts: Mutex::default(),
            rate_share: RateShare::default(),
            workers: AtomicUsize::new(1),
            metrics: Arc::default(),
            warn,
        };
        Ok(Self { shared: shared.into(), temporal: Temporal::connect().await? })
    }

    /// The host for the tasks that choose no model.
    ///
    /// # Errors
    ///
    /// The project does not load.
    pub async fn usual_host(&self) -> Result<Host, WorkerError> {
        self.shared.host(&Variant::default()).await
    }

    /// The task queue.
    pub fn queue(&self) -> &str {
        &self.temporal.queue
    }

    /// Does up to `max_runs` tasks at once, and answers health checks on `listener`. Once `shutdown` is ready it takes
    /// no more, and after `drain` it hands those that are unfinished to other workers.
    ///
    /// # Errors
    ///
    /// Temporal has refused the worker.
    pub async fn serve(
        self,
        listener: TcpListener,
        max_runs: usize,
        drain: Duration,
        shutdown: impl Future,
    ) -> Result<(), WorkerError> {
        let Self { shared, temporal } = self;
        let runtime = Runtime::from_current_tokio(Default::default()).map_err(stopped)?;
        let slots = TunerHolder::builder()
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(WORKFLOW_SLOTS))
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(max_runs))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
        let options = WorkerOptions::new(temporal.queue.clone())
            .register_workflow::<TaskWorkflow>()
            .map_err(stopped)?;
        let activity = Arc::new(Activity {
            shared: shared.clone(),
            temporal: temporal.clone(),
            presence: Presence::new(shared.log.bucket.clone(), &temporal.queue),
            drained: CancellationToken::new(),
        });
        let registered = activity.clone();
        let activities = Activities(Box::new(move |context, ticket| {
            Box::pin(registered.clone().run(context, ticket))
        }));
        let options = options
            .register_activities(activities)
            .tuner(slots.build())
            // Cache no workflows. Their histories are only a few events, and a cached one would
            // wait for a worker that has died.
            .max_cached_workflows(0)
            .max_heartbeat_throttle_interval(LONGEST_HEARTBEAT_PAUSE)
            .graceful_shutdown_period(drain);
        let mut worker =
            temporalio_sdk::Worker::new(&runtime, temporal.client.clone(), options.build())
                .map_err(stopped)?;

        let presence = &activity.presence;
        shared.share_with(presence.renew().await?);
        let stay_present = async {
            loop {
                sleep(RENEW_EVERY).await;
                match presence.renew().await {
                    Ok(workers) => shared.share_with(workers),
                    Err(error) => (shared.warn)(&error.to_string()),
                }
            }
        };
        let stop_polling = worker.shutdown_handle();
        let drain = async {
            shutdown.await;
            shared.metrics.is_draining.store(true, Relaxed);
            stop_polling();
            sleep(drain).await;
            activity.drained.cancel();
            std::future::pending().await
        };
        let health = Health {
            metrics: shared.metrics.clone(),
            bucket: shared.log.bucket.for_probing(),
            temporal,
            max_runs,
        };
        let served = tokio::select! {
            served = worker.run() => served.map_err(stopped),
            error = health.serve(listener) => Err(stopped(error)),
            never = stay_present => never,
            never = drain => never,
        };
        presence.withdraw().await;
        for host in shared.hosts.lock().await.values() {
            host.shutdown(Duration::ZERO).await;
        }
        served
    }
}
